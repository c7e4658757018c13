"""What is GitHub's own, through the real `gh` against a mock of the published API."""

import pytest
from msgspec.structs import replace

from keiyaku.errors import Fault, Refused
from keiyaku.forge import job_logs
from keiyaku.forge.github import GitHub
from keiyaku.forge.github_api import Api
from keiyaku.forge.model import Address, Head, Unavailable
from support.github import LOG_HOST

pytestmark = pytest.mark.needs("gh")


@pytest.fixture
def forge(github):
    return GitHub(github.address, github.token)


@pytest.fixture
def head(project, github):
    github.connect(project)
    project.git("switch", "-qc", "work")
    project.commit({"a": "ours"})
    project.git("push", "-q", "origin", "work")
    return Head(github.address, "work")


def test_a_pull_request_is_told_from_those_of_forks_and_followed_to_its_merge(github, forge, head):
    text = '@/etc/passwd {owner} :repo "é"\n--flag'
    ours = forge.open_pull_request(head, "main", "true", text)
    assert (ours.title, ours.body, ours.merge_commit) == ("true", text, "")
    with pytest.raises(Refused, match="already exists for team:work"):
        forge.open_pull_request(head, "main", "Again", "")
    fork = Head(github.fork(), "work")
    forked = forge.open_pull_request(fork, "main", "From a fork", "")
    github.open_pull("work", "stranger/project")
    github.open_pull("work", "team/second-fork")
    assert forge.pull_requests(head) == [ours]
    assert forge.pull_requests(fork) == [forked]

    moved = replace(github.address, path="team/old-name")
    by_old_name = GitHub(moved, github.token)
    by_old_name.update_pull_request(ours.number, "main", "New", "Body")
    made = github.merge(ours.number)
    (merged,) = by_old_name.pull_requests(Head(moved, "work"))
    assert (merged.state, merged.title, merged.merge_commit) == ("merged", "New", made)

    github.commit({"a": "theirs"})
    assert forge.pull_requests(fork)[0].may_conflict
    forge.close_pull_request(forked.number)
    assert forge.pull_request(forked.number) == replace(forked, state="closed")


def test_jobs_are_the_latest_checks_and_statuses_with_the_ends_of_their_logs(github, forge, head):
    pull = forge.pull_request(github.open_pull("work"))
    commit = pull.head_commit
    log = "early\n" + "filler\n" * 50_000 + "\x1b[31mFAILED\x1b[0m test_a\n##[error]Exit code 1."
    github.job(commit, "test", "failure", f"{log}\nPost job cleanup.\ngit version")
    github.job(commit, "test", "success", suite=2, workflow=2)
    github.job(commit, "run again", "failure")
    github.job(commit, "run again", "in_progress", suite=3)
    for outcome in ("skipped", "neutral", "cancelled", "action_required", "timed_out"):
        github.job(commit, outcome, outcome)
    note = {"path": "a", "start_line": 3, "message": "unused"}
    output = {"title": "1 fault"}
    github.job(commit, "lint", "failure", app="lint", suite=4, output=output, annotations=[note])
    github.status(commit, "success", "outside")
    github.status(commit, "error", "outside", "It broke")
    jobs = forge.jobs(pull)
    assert [(job.name, job.state) for job in jobs] == [
        ("test", "failed"),
        ("test", "passed"),
        ("run again", "pending"),
        ("skipped", "passed"),
        ("neutral", "passed"),
        ("cancelled", "idle"),
        ("action_required", "idle"),
        ("timed_out", "failed"),
        ("lint", "failed"),
        ("outside", "failed"),
    ]
    end = forge.end_of_log(jobs[0])
    assert end.endswith("\nfiller\nFAILED test_a\n##[error]Exit code 1.")
    assert "early" not in end
    assert len(end) <= job_logs.MOST_CHARACTERS
    fetched = github.requests[-1].headers
    assert (fetched["host"], fetched["authorization"]) == (LOG_HOST, None)
    assert [forge.end_of_log(job) for job in jobs[-3:]] == ["", "1 fault\na:3: unused", ""]


def test_remarks_come_in_order_without_drafts_and_say_which_are_settled(github, forge):
    number = github.open_pull("work")
    github.comment(number, "first", by=None)
    github.review(number, "mend it", event="REQUEST_CHANGES")
    for event in ("APPROVED", "DISMISSED", "PENDING"):
        github.review(number, event, event=event)
    github.review(number, "draft", path="a", event="PENDING")
    github.review(number, "withdrawn", path="a", event="DISMISSED")
    github.review(number, "outdated", path="a", line=7).outdated = True
    for line in (1, 2):
        github.review(number, "open", path="b", line=line)
    resolved = github.review(number, "resolved", path="a")  # It is on the second page of threads.
    resolved.resolved = True
    github.review(number, "reply", path="a").reply_to = resolved
    forge.comment(number, "last")
    remarks = forge.remarks(number)
    asking = [remark.text for remark in remarks if not remark.asks_nothing]
    settled = [remark.text for remark in remarks if remark.asks_nothing]
    assert asking == ["first", "mend it", "outdated", "open", "open", "last"]
    assert settled == ["APPROVED", "DISMISSED", "withdrawn", "resolved", "reply"]
    assert (remarks[5].path, remarks[5].line, remarks[5].lines[:2]) == ("a", 7, "@@")
    assert (remarks[0].author, remarks[-1].author) == ("", forge.own_account())
    authors = ("maintainer", "stranger", "review[bot]", "nobody", "")
    assert [author for author in authors if forge.can_write(author)] == ["maintainer"]
    github.writers.remove("bot")
    assert [author for author in ("maintainer", "team") if forge.can_write(author)] == ["team"]
    github.is_app = True
    assert forge.own_account() == "bot[bot]"


def test_labelled_issues_leave_out_pull_requests(github, forge):
    pull = github.open_pull("work")
    github.label(pull, "to :owner")
    numbers = [github.open_issue("One", labels=["To :owner"]) for _ in range(7)]
    comma = github.open_issue("Other", labels=["a,b"])
    forge.close_issue(numbers.pop())
    assert [issue.number for issue in forge.open_issues("to :owner")] == numbers
    assert forge.open_issues("a,b") == [forge.issue(comma)]
    for number in (pull, 99):
        with pytest.raises(Refused) as refusal:
            forge.issue(number)
        assert refusal.value.code == "forge-not-found"


def test_limits_and_outages_say_how_long_to_wait_and_nothing_is_sent_twice(github, forge):
    number = github.open_issue("One")

    def wait():
        with pytest.raises(Unavailable) as outage:
            forge.can_write("maintainer")
        return outage.value.retry_seconds

    github.losing = "POST"
    with pytest.raises(Unavailable):
        forge.comment_on_issue(number, "once")
    assert [remark.text for remark in forge.issue_remarks(number)] == ["once"]
    github.limit_rate(900, primary=True)
    assert 800 < wait() <= 900
    github.limit_rate(17, status=429)
    assert wait() == 17
    github.limit_rate()
    assert wait() == 60
    github.outage = "."
    assert wait() == 0
    github.stop()
    assert wait() == 0


def test_an_enterprise_token_goes_only_to_the_host_that_it_is_for(github, monkeypatch, tmp_path):
    ours = Address("code.localhost:8443", "team/project")
    number = github.open_issue("One")
    assert GitHub(ours, github.token).issue(number).title == "One"
    assert github.requests[-1].headers["host"] == ours.host
    assert github.requests[-1].path.startswith("/api/v3/")

    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", github.token)
    monkeypatch.setenv("GH_HOST", ours.host)
    assert GitHub(ours, None).issue(number).title == "One"
    github.requests.clear()
    with pytest.raises(Refused, match="no valid login"):
        GitHub(replace(ours, host="other.localhost"), None).issue(number)
    monkeypatch.setenv("GH_TOKEN", github.token)
    with pytest.raises(Refused, match="no valid login"):
        GitHub(replace(ours, host="other.localhost"), None).issue(number)
    assert not any(request.headers["authorization"] for request in github.requests)

    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Fault, match="install it"):
        GitHub(ours, None).issue(number)


@pytest.mark.parametrize("name", ["GH_TOKEN", "GITHUB_TOKEN"])
def test_gh_is_handed_the_usual_token_only_for_the_host_that_it_is_for(monkeypatch, name):
    def hosts_that_get_it(*named):
        hosts = ("github.com", "ours.ghe.com", "theirs.ghe.com", "code.localhost")
        clients = {host: Api(Address(host, "team/project"), None, named) for host in hosts}
        return [host for host, api in clients.items() if name in api._environment()]

    monkeypatch.setenv(name, "made-up")
    monkeypatch.delenv("GH_HOST", raising=False)
    assert hosts_that_get_it() == ["github.com"]
    assert hosts_that_get_it(name) == []
    monkeypatch.setenv("GH_HOST", "Ours.ghe.com")
    assert hosts_that_get_it() == ["ours.ghe.com"]
