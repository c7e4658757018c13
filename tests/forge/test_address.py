"""Which forge an address means, and where its token may go."""

import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from keiyaku import settings
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.forge import registry
from keiyaku.forge.address import of_git_remote, of_link, of_remote
from keiyaku.forge.gitea import Gitea
from keiyaku.forge.model import Address, Unavailable
from keiyaku.git.run import Git
from keiyaku.upkeep import doctor
from keiyaku.world import World
from support.contracts import verified
from support.project import write

TOKEN = "made-up-0123456789abcdef"
FORGES = {
    "tea.example:3000": {"kind": "gitea", "tokenEnv": "TEA", "poll": "2m"},
    "Lab.example/gitlab": {"kind": "gitlab"},
}


@pytest.fixture(autouse=True)
def _settings(environment):
    write(os.environ["HOME"], {".keiyaku/settings.json": json.dumps({"forges": FORGES})})


def test_remotes_and_links_lead_to_their_repositories():
    hub = Address("github.com", "o/r")
    for url, expected in {
        "https://me:p@ss@GitHub.com:443/o/r.git/": hub,
        "http://github.com/o/r": hub,
        "git@github.com:o/r.git": hub,
        "ssh://git@ssh.github.com:443/o/r.git": hub,
        "ssh://git@altssh.gitlab.com:443/g/sub/r": Address("gitlab.com", "g/sub/r"),
        "ssh://git@tea.example:2222/o/r.git": Address("tea.example:3000", "o/r"),
        "http://tea.example:3000/git/o/r.git": Address("tea.example:3000/git", "o/r", "http"),
        "https://lab.example/gitlab/g/sub/r.git": Address("lab.example/gitlab", "g/sub/r"),
        "lab.example:g/r": Address("lab.example/gitlab", "g/r"),
        "http://[::1]:3000/o/r": Address("[::1]:3000", "o/r", "http"),
    }.items():
        assert of_remote(url) == expected, url
    assert of_link("https://github.com/o/r/issues/12#issuecomment-3") == (hub, 12)
    assert of_link("https://github.com/o/r/issues?q=is:open") == (hub, None)
    assert of_link("git@github.com:o/r.git") == (hub, None)
    assert of_link("https://github.com/o/issues") == (Address("github.com", "o/issues"), None)
    assert of_link("https://gitlab.com/g/s/r/-/issues/7") == (Address("gitlab.com", "g/s/r"), 7)


def test_what_is_no_repository_is_refused_without_its_login():
    for url in [
        "/srv/git/r.git",
        "../o/r",
        "file:///o/r",
        "ext::sh -c o/r",
        "-oProxyCommand=x:o/r",
        "https://me:hunter2@github.com/o",
        "https://me:hunter2@github.com:port/o/r",
        "https://github.com/o/../r",
        "https://github.com/o/r/pull/3",
        "https://gitlab.com/o/r/-/merge_requests/3",
        "http://tea.example:3000/o/r/pulls/3",
    ]:
        with pytest.raises(Refused, match="is not the address") as caught:
            of_link(url)
        assert "hunter2" not in str(caught.value)


def test_a_remote_that_could_mean_two_servers_is_refused_for_that_reason(project):
    forges = {"tea.example:3000": {"kind": "gitea"}, "tea.example:4000": {"kind": "gitea"}}
    write(os.environ["HOME"], {".keiyaku/settings.json": json.dumps({"forges": forges})})
    project.git("remote", "add", "origin", "git@tea.example:o/r.git")
    with pytest.raises(Refused, match="could mean any of"):
        of_git_remote(Git(project.root), "origin")


@pytest.mark.needs("ssh")
def test_ssh_aliases_and_gits_rewritings_are_followed(project, tmp_path, monkeypatch):
    # ssh finds its settings by the account's home, and not by $HOME.
    wrapper = f'#!/bin/sh\nexec {shutil.which("ssh")} -F {tmp_path}/config "$@"\n'
    write(tmp_path, {"bin/ssh": wrapper, "config": "Host Hub-work\nHostName ssh.github.com\n"})
    (tmp_path / "bin/ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    project.git("config", "url.https://github.com/.insteadOf", "hub:")
    project.git("config", "url.https://mirror.example/.insteadOf", "https://github.com/")
    for name, url in enumerate(["git@Hub-work:o/r", "hub:o/r", "https://github.com/o/r"]):
        project.git("remote", "add", str(name), url)
        assert of_git_remote(Git(project.root), str(name)) == Address("github.com", "o/r"), url


def test_a_token_belongs_to_one_host_and_only_the_user_says_which(project, monkeypatch):
    project.settings(forges={"other.example": {"kind": "gitea", "tokenEnv": "TEA"}})
    world = World.at(project.root)
    assert settings.load(world).forges.keys() == FORGES.keys()

    def variable(host):
        return registry.token_variable(world, Address(host, "o/r"))

    assert variable("tea.example:3000") == "TEA"
    assert variable("gitlab.com") == "GITLAB_TOKEN"
    for host in ("tea.example", "tea.example:3001", "other.example", "lab.example/gitlab"):
        assert variable(host) is None
    tea = Address("tea.example:3000", "o/r")
    assert registry.poll_seconds(world, tea) == 120
    with pytest.raises(Refused, match=r"\$TEA, which is not set"):
        registry.connect(world, tea)

    def said():
        return [(each.status, each.message) for each in doctor._forges(world)]

    project.git("remote", "add", "origin", "git@tea.example:o/r")
    start = "origin is https://tea.example:3000/o/r (Gitea or Forgejo); $TEA is"
    assert said() == [("note", f"{start} not set")]
    monkeypatch.setenv("TEA", TOKEN)
    assert said() == [("ok", f"{start} set")]

    project.user_settings(forges={"lab.example": {"kind": "gitlab", "tokenEnv": "GITLAB_TOKEN"}})
    assert variable("gitlab.com") is None
    project.user_settings(forges={"https://lab.example": {"kind": "gitlab"}})
    with pytest.raises(Refused, match="`forges` is like"):
        settings.load(world)


def test_no_check_or_worker_gets_a_token_and_no_delivery_holds_one(project, monkeypatch):
    monkeypatch.setenv("TEA", TOKEN)
    project.user_settings(forges=FORGES, sandbox={"variables": ["TEA"]})
    contract = verified(project, 'echo "token: ${TEA-none}"; false')
    assert contract.commit({"a": ""}).deliver(exit=1)["checks"][0]["tail"] == ["token: none"]
    assert "$TEA" in contract.commit({"a": TOKEN}).deliver(exit=1)["error"]["message"]
    project.user_settings(forges=FORGES, sandbox="off")
    project.archetype("it", provider="command", command=["sh", "-c", "echo ${TEA-none}"])
    assert project.json("ask", project.json("call", "it")["id"], "Go.")["answer"] == "none"


def test_outages_limits_and_redirects_are_told_apart():
    answers = []
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            status, headers = answers.pop()
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps({"message": f"about {TOKEN}"}).encode())

    def failure(kind, status, headers):
        answers.append((status, headers))
        with pytest.raises(kind) as caught:
            forge.own_account()
        assert TOKEN not in str(caught.value)
        return caught.value

    write(os.environ["HOME"], {".netrc": "default login me password other\n"})
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        forge = Gitea(Address(f"127.0.0.1:{server.server_port}/git", "o/r", "http"), TOKEN)
        assert failure(Unavailable, 429, {"Retry-After": "7"}).retry_seconds == 7
        far = {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}
        assert failure(Unavailable, 503, far).retry_seconds == 3600
        assert failure(Unavailable, 502, {"Retry-After": "soon"}).retry_seconds == 0
        assert failure(Refused, 401, {}).code == "forge-login"
        assert "does not answer as Gitea" in failure(Refused, 200, {}).message
        other_name = {"Location": f"http://localhost:{server.server_port}/git/api/v1/user"}
        assert "redirects" in failure(Refused, 302, other_name).message
        server.shutdown()
    assert asked == [("/git/api/v1/user", f"token {TOKEN}")] * 6
    with pytest.raises(Unavailable, match="no answer"):
        forge.own_account()


def test_a_host_that_is_only_guessed_to_be_github_names_the_setting(project, monkeypatch):
    forge = registry.connect(World.at(project.root), Address("unknown.example", "o/r"))
    monkeypatch.setenv("PATH", "/nonexistent")  # With no gh, it fails and asks nobody.
    with pytest.raises(KeiyakuError) as caught:
        forge.own_account()
    assert "set `forges`" in caught.value.hint
