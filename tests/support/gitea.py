"""A real Gitea on loopback: one server for each pytest process, and a repository for each test.

The repository is `maintainer/project-N`. Keiyaku is `bot`, who may write there but is no
administrator. `stranger` may only read. Every helper acts as the maintainer, unless `by` says.
"""

import base64
import itertools
import json
import os
import secrets
import socket
import subprocess

import pytest
import requests

from keiyaku.forge.model import Address
from support.project import PATH, wait_until, write

TOKEN_VARIABLE = "TEAM_FORGE"  # Nothing in this name says that it is a secret.
PASSWORD = "made-up-Passw0rd"
SCOPES = {
    "root": ["all"],
    "maintainer": ["all"],
    "stranger": ["all"],
    "bot": ["write:repository", "write:issue", "read:user", "read:organization"],
}
PAGE_LIMIT = 5  # So that a short list has several pages.
CONFIG = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
RUN_MODE = prod
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = {home}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$2$16
[api]
MAX_RESPONSE_ITEMS = {page_limit}
[repository.pull-request]
DELAY_CHECK_FOR_INACTIVE_DAYS = -1
[repository.signing]
SIGNING_KEY = none
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[oauth2]
ENABLED = false
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[log]
LEVEL = Warn
"""


class Server:
    def __init__(self, home):
        self.home = home
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.host = f"127.0.0.1:{self.port}"
        self.tokens = {}
        self.numbers = itertools.count(1)
        self._process = None
        self._session = requests.Session()
        self._session.trust_env = False
        self._env = {"PATH": PATH, "HOME": str(home), "GIT_CONFIG_NOSYSTEM": "1"}
        self._gitea = ["gitea", "--work-path", str(home), "--config", str(home / "app.ini")]
        config = CONFIG.format(home=home, port=self.port, page_limit=PAGE_LIMIT)
        write(home, {"app.ini": config})

    def start(self):
        with open(self.home / "log", "ab") as log:
            self._process = subprocess.Popen(
                [*self._gitea, "web"],
                cwd=self.home,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_until(self._is_up, timeout=120)

    def _is_up(self):
        assert self._process.poll() is None, (self.home / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self._process.kill()
        self._process.wait()

    def add_accounts(self):
        root = ["--username=root", f"--password={PASSWORD}", "--email=root@example.invalid"]
        argv = [*self._gitea, "admin", "user", "create", "--admin", *root]
        done = subprocess.run(argv, env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        self._add_token("root")
        for name in ("maintainer", "stranger", "bot"):
            self.add_account(name)

    def add_account(self, name):
        if name in self.tokens:
            return
        account = {"username": name, "password": PASSWORD, "email": f"{name}@example.invalid"}
        self.api("POST", "admin/users", "root", must_change_password=False, **account)
        self._add_token(name)

    def _add_token(self, name):
        answer = self._session.post(
            f"http://{self.host}/api/v1/users/{name}/tokens",
            auth=(name, PASSWORD),
            json={"name": secrets.token_hex(4), "scopes": SCOPES.get(name, ["all"])},
        )
        assert answer.ok, answer.text
        self.tokens[name] = answer.json()["sha1"]

    def attempt(self, method, path, by, /, **fields):
        return self._session.request(
            method,
            f"http://{self.host}/api/v1/{path}",
            headers={"Authorization": f"token {self.tokens[by]}", "Connection": "close"},
            json=fields or None,
            timeout=120,
        )

    def api(self, method, path, by, /, **fields):
        answer = self.attempt(method, path, by, **fields)
        assert answer.ok, f"{method} {path}: {answer.status_code} {answer.text}"
        return answer.json() if answer.content else None


class Repository:
    kind = "gitea"

    def __init__(self, server, monkeypatch):
        self.server = server
        self.name = f"project-{next(server.numbers)}"
        self.address = Address(server.host, f"maintainer/{self.name}", "http")
        self.url = self.address.url
        self.token = server.tokens["bot"]
        self._monkeypatch = monkeypatch
        self._labels = {}
        server.api("POST", "user/repos", "maintainer", name=self.name, default_branch="main")
        self.api("PUT", "collaborators/bot", permission="write")
        self._drop_hooks("maintainer", "pre-receive", "update")

    def _drop_hooks(self, owner, *names):
        """Each hook starts all of Gitea. These only guard protected branches, and we have none."""
        bare = self.server.home / "data/gitea-repositories" / owner / f"{self.name}.git"
        for name in names:
            (bare / "hooks" / name).unlink()

    def api(self, method, path, /, by="maintainer", **fields):
        """A request under this repository's own path."""
        path = f"repos/{self.address.path}/{path}".rstrip("/")
        return self.server.api(method, path, by, **fields)

    def listed(self, path):
        """All the pages of a list. `path` ends in its query."""
        found = []
        for page in itertools.count(1):
            items = self.api("GET", f"{path}&page={page}")
            found += items
            if len(items) < PAGE_LIMIT:
                break
        return found

    def forges(self, poll="0.2s"):
        """The `forges` setting, for a test that writes the user's settings anew."""
        return {self.server.host: {"kind": "gitea", "tokenEnv": TOKEN_VARIABLE, "poll": poll}}

    def log_in(self, project, poll="0.2s"):
        """Give the user the setting, the token, and a login for git. This pushes nothing."""
        path = project.home / "settings.json"
        keys = json.loads(path.read_text()) if path.exists() else {}
        write(project.home, {"settings.json": json.dumps(keys | {"forges": self.forges(poll)})})
        self._monkeypatch.setenv(TOKEN_VARIABLE, self.token)
        login = f"http://bot:{self.token}@{self.server.host}\n"
        write(os.environ["HOME"], {".git-credentials": login})
        project.git("config", "--global", "credential.helper", "store")

    def connect(self, project, poll="0.2s"):
        """Make this the project's `origin`, and push main to it."""
        self.log_in(project, poll)
        project.git("remote", "add", "origin", f"{self.url}.git")
        project.git("push", "-qu", "origin", "main")
        wait_until(lambda: not self.api("GET", "")["empty"])

    def fork(self, by="bot"):
        """The address of a new fork. Its `url` will do for a remote."""
        self.api("POST", "forks", by=by, name=self.name)
        self._drop_hooks(by, "pre-receive", "update")
        return Address(self.server.host, f"{by}/{self.name}", "http")

    def commit(self, files, message="change", branch="main"):
        """Somebody else's commit, made on the server."""
        changes = []
        for path, text in files.items():
            change = {"path": path, "content": base64.b64encode(text.encode()).decode()}
            where = f"repos/{self.address.path}/contents/{path}?ref={branch}"
            there = self.server.attempt("GET", where, "maintainer")
            if there.ok:
                changes.append(change | {"operation": "update", "sha": there.json()["sha"]})
            else:
                changes.append(change | {"operation": "create"})
        made = self.api("POST", "contents", files=changes, message=message, branch=branch)
        return made["commit"]["sha"]

    def open_issue(self, title, body="", labels=(), by="maintainer"):
        """Its number. The maintainer puts the labels on."""
        number = self.api("POST", "issues", by=by, title=title, body=body)["number"]
        for label in labels:
            self.label(number, label)
        return number

    def label(self, number, name):
        if name not in self._labels:
            self._labels[name] = self.api("POST", "labels", name=name, color="#00aabb")["id"]
        self.api("POST", f"issues/{number}/labels", labels=[self._labels[name]])

    def issue(self, number):
        return self.api("GET", f"issues/{number}")

    def issue_url(self, number):
        return f"{self.url}/issues/{number}"

    def pull(self, number):
        return self.api("GET", f"pulls/{number}")

    def pulls(self):
        """Open or not, the oldest first."""
        return sorted(self.listed("pulls?state=all"), key=lambda pull: pull["number"])

    def comment(self, number, text, by="maintainer"):
        """On an issue or a pull request."""
        return self.api("POST", f"issues/{number}/comments", by=by, body=text)

    def comments(self, number, by=None):
        """The texts on an issue or a pull request, or only those of one account."""
        posts = self.api("GET", f"issues/{number}/comments")
        return [post["body"] for post in posts if by in (None, post["user"]["login"])]

    def review(self, number, text="", *, path=None, line=1, event="COMMENT", by="maintainer"):
        """With a `path`, the text is on that line. Other events: APPROVED, REQUEST_CHANGES."""
        said = {"body": text}
        if path:
            said = {"comments": [{"path": path, "new_position": line, "body": text}]}
        if path and event == "REQUEST_CHANGES":  # The API wants a body for that.
            said["body"] = "See my comment."
        return self.api("POST", f"pulls/{number}/reviews", by=by, event=event, **said)

    def status(self, commit, state, context="ci", description="", url=""):
        """What a CI service does. The states: pending, success, failure, error."""
        said = {"context": context, "description": description, "target_url": url}
        return self.api("POST", f"statuses/{commit}", state=state, **said)

    def fail_actions_job(self, lines):
        """Act as a runner of Actions: take the job that waits, log these lines, and fail."""
        service = f"http://{self.server.host}/api/actions/runner.v1.RunnerService"
        headers = {}

        def call(method, **fields):
            answer = requests.post(f"{service}/{method}", json=fields, headers=headers, timeout=60)
            assert answer.ok, answer.text
            return answer.json()

        token = self.api("POST", "actions/runners/registration-token")["token"]
        runner = call("Register", name="runner", token=token, labels=["here"])["runner"]
        headers.update({"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]})
        task = wait_until(lambda: call("FetchTask").get("task"))
        when = "2030-01-01T00:00:00Z"
        rows = [{"time": when, "content": line} for line in lines]
        call("UpdateLog", taskId=task["id"], rows=rows, noMore=True)
        call("UpdateTask", state={"id": task["id"], "result": "RESULT_FAILURE", "stoppedAt": when})

    def merge(self, number, how="squash"):
        """The commit that it made. Gitea says 405 while it still looks for conflicts."""

        def is_merged():
            path = f"repos/{self.address.path}/pulls/{number}/merge"
            answer = self.server.attempt("POST", path, "maintainer", Do=how)
            assert answer.ok or "try again later" in answer.text, answer.text
            return answer.ok

        wait_until(lambda: self.pull(number)["mergeable"])
        wait_until(is_merged)
        return self.pull(number)["merge_commit_sha"]

    def close(self, number):
        """An issue or a pull request."""
        self.api("PATCH", f"issues/{number}", state="closed")


@pytest.fixture(scope="session")
def gitea_server(tmp_path_factory):
    """For an outage, `stop()` it and `start()` it again."""
    server = Server(tmp_path_factory.mktemp("gitea"))
    try:
        server.start()
        server.add_accounts()
        yield server
    finally:
        server.stop()


@pytest.fixture
def gitea(gitea_server, environment, monkeypatch):
    return Repository(gitea_server, monkeypatch)
