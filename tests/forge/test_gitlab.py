"""What is GitLab's own, through the real python-gitlab against a mock of the published API."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from keiyaku.errors import Refused
from keiyaku.forge import job_logs
from keiyaku.forge.gitlab import GitLab
from keiyaku.forge.model import Address, Head, Unavailable
from support.project import write


@pytest.fixture
def forge(gitlab):
    return GitLab(gitlab.address, gitlab.token)


@pytest.fixture
def head(project, gitlab):
    gitlab.connect(project)
    project.git("switch", "-qc", "work")
    project.commit({"a": "ours"})
    project.git("push", "-q", "origin", "work")
    return Head(gitlab.address, "work")


@pytest.mark.parametrize("how", ["merge", "squash", "fast-forward-only"])
def test_the_merge_commit_is_what_the_target_got(gitlab, forge, head, how):
    pull = forge.open_pull_request(head, "main", "One", "")
    assert pull.merge_commit == ""
    gitlab.merge(pull.number, how)
    assert forge.pull_request(pull.number).merge_commit == gitlab.remote.git("rev-parse", "main")


def test_a_deleted_fork_s_request_is_known_by_its_author(gitlab, forge, head):
    fork = Head(gitlab.fork(), "work")
    ours = forge.open_pull_request(fork, "main", "One", "").number
    theirs = gitlab.open_pull("work", "stranger/project")
    assert [pull.number for pull in forge.pull_requests(fork)] == [ours]
    for number in (ours, theirs):
        gitlab.close(number)
        gitlab.tickets[number].source = ""
    assert [pull.number for pull in forge.pull_requests(fork)] == [ours]
    assert forge.pull_requests(head) == []


def test_jobs_are_those_of_the_head_commit_wherever_they_run(gitlab, forge, head):
    fork = gitlab.fork()
    pull = forge.open_pull_request(Head(fork, "work"), "main", "One", "")
    in_fork = gitlab.project_id(fork.path)

    def states():
        return {job.name: job.state for job in forge.jobs(pull)}

    gitlab.job(gitlab.pipeline("a" * 40, pull.number), "test", "failed")
    assert states() == {}  # The head pipeline is still that of an earlier push.
    gitlab.job(gitlab.pipeline("b" * 40, pull.number, parents=["a" * 40]), "test", "failed")
    assert states() == {}
    gitlab.pipeline(pull.head_commit, pull.number, status="failed", yaml_errors="jobs:a is bad")
    (broken,) = forge.jobs(pull)
    assert (broken.state, broken.summary) == ("failed", "jobs:a is bad")
    assert forge.end_of_log(broken) == ""

    on_branch = gitlab.pipeline(pull.head_commit, pull.number, in_fork)
    gitlab.job(on_branch, "test", "failed", "in the fork")
    assert [forge.end_of_log(job) for job in forge.jobs(pull)] == ["in the fork"]

    merged = gitlab.pipeline("c" * 40, pull.number, parents=["d" * 40, pull.head_commit])
    gitlab.job(merged, "test", "failed")
    gitlab.job(merged, "test", "running")
    gitlab.job(merged, "flaky", "failed", allow_failure=True)
    gitlab.job(merged, "optional", "manual", allow_failure=True)
    for status in ("manual", "canceled", "skipped", "success"):
        gitlab.job(merged, status, status)
    child = gitlab.pipeline("c" * 40)
    log = "early\n" + "filler\n" * 50_000 + "\x1b[0Ksection_end:17:step\r\x1b[0K\x1b[31;1mERROR\n"
    gitlab.job(child, "test", "failed", log)
    gitlab.job(merged, "web", "failed", triggers=child)
    gitlab.status(pull.head_commit, "failure", "outside")
    assert states() == {
        "test": "pending",
        "flaky": "passed",
        "optional": "passed",
        "manual": "idle",
        "canceled": "idle",
        "skipped": "passed",
        "success": "passed",
        "web": "failed",
        "web / test": "failed",
        "outside": "failed",
    }
    logs = {job.name: forge.end_of_log(job) for job in forge.jobs(pull) if job.state == "failed"}
    assert (logs["web"], logs["outside"]) == ("", "")
    assert logs["web / test"].endswith("\nfiller\nERROR")
    assert len(logs["web / test"]) <= job_logs.MOST_CHARACTERS


def test_a_log_loses_its_times_and_its_redrawn_lines():
    at = "2024-05-14T11:19:20.000000Z"
    log = f"{at} 01O 10%\r100%\r\n{at} 01E a long \n{at} 01E+line\n"
    assert job_logs.of_gitlab(log) == "100%\na long line"


def test_remarks_leave_out_system_and_internal_notes_and_say_which_are_resolved(gitlab, forge):
    number = gitlab.open_pull("work")
    first = gitlab.review(number, "resolved", path="a")
    first.resolved = True
    gitlab.note(number, "added 1 commit", system=True)
    gitlab.note(number, "between us", internal=True)
    removed = {"old_path": "b", "new_path": "b", "old_line": 4, "new_line": None}
    gitlab.note(number, "why remove it?", position=removed)
    gitlab.note(number, "from elsewhere", imported=True)
    forge.comment(number, "ours")
    gitlab.note(number, "a late reply", reply_to=first)
    assert [(r.text, r.author, r.line, r.asks_nothing) for r in forge.remarks(number)] == [
        ("resolved", "maintainer", 1, True),
        ("why remove it?", "maintainer", 4, False),
        ("from elsewhere", "", 0, False),
        ("ours", "bot", 0, False),
        ("a late reply", "maintainer", 0, True),
    ]
    assert not forge.can_write("reporter")


def test_limits_and_outages_say_how_long_to_wait_and_nothing_is_sent_twice(gitlab, forge):
    number = gitlab.open_issue("One")

    def wait():
        gitlab.requests.clear()
        with pytest.raises(Unavailable) as outage:
            forge.comment_on_issue(number, "never")
        assert len(gitlab.requests) <= 1
        return outage.value.retry_seconds

    with pytest.raises(Refused) as refusal:
        GitLab(gitlab.address, "wrong").own_account()
    assert refusal.value.code == "forge-login"
    gitlab.losing = "POST"
    with pytest.raises(Unavailable):
        forge.comment_on_issue(number, "once")
    gitlab.losing = ""
    gitlab.limit_rate(900, by_reset=True)
    assert 800 < wait() <= 900
    gitlab.limit_rate(600)
    assert wait() == 600
    gitlab.limit_rate()
    assert wait() == 60
    gitlab.outage = "."
    assert wait() == 0
    with pytest.raises(Unavailable):
        forge.can_write("maintainer")
    gitlab.stop()
    assert wait() == 0
    assert gitlab.comments(number) == ["once"]


def test_a_redirect_keeps_the_token_at_home_and_takes_no_login_from_netrc(project):
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent.append(self.headers["Authorization"])
            if places:
                self.send_response(302)
                self.send_header("Location", places.pop(0))
            else:
                self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"id": 1, "username": "me"}')

    write(os.environ["HOME"], {".netrc": "default login me password other\n"})
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        places = ["/moved", f"http://localhost:{server.server_port}/elsewhere"]
        forge = GitLab(Address(f"127.0.0.1:{server.server_port}", "o/r", "http"), "made-up")
        assert forge.own_account() == "me"
        server.shutdown()
    assert sent == ["Bearer made-up", "Bearer made-up", None]
