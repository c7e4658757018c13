"""The whole protocol, on a real Gitea, and on mocks of GitHub and GitLab."""

import pytest

from keiyaku.errors import Refused
from keiyaku.forge import address, registry
from keiyaku.forge.gitea import Gitea
from keiyaku.forge.model import Head
from keiyaku.git.run import Git
from keiyaku.world import World
from support.gitea import PAGE_LIMIT
from support.project import wait_until

SITES = [
    pytest.param("gitea", marks=pytest.mark.needs("gitea")),
    pytest.param("github", marks=pytest.mark.needs("gh")),
    "gitlab",
]


@pytest.fixture(params=SITES)
def site(request):
    return request.getfixturevalue(request.param)


WORKFLOW = "on: push\njobs:\n  tests:\n    runs-on: here\n    steps:\n      - run: 'false'\n"


def refusal(call, *arguments):
    with pytest.raises(Refused) as caught:
        call(*arguments)
    return caught.value.code


def test_a_pull_request_is_opened_judged_discussed_and_merged(project, site):
    site.connect(project)
    here = address.of_git_remote(Git(project.root), "origin")
    assert here == site.address
    forge = registry.connect(World.at(project.root), here)
    assert forge.own_account() == "bot"

    project.git("switch", "-qc", "work/one")
    commit = project.commit({"a.txt": "one\ntwo\n"})
    project.git("push", "-q", "origin", "work/one", "main:other")
    head = Head(here, "work/one")
    assert forge.pull_requests(head) == []
    first = forge.open_pull_request(head, "main", "First", "")
    assert refusal(forge.open_pull_request, head, "main", "Again", "") == "forge"
    forge.close_pull_request(first.number)
    pull = forge.open_pull_request(head, "other", "Second", "Old")
    forge.update_pull_request(pull.number, "main", "Add a", "Nëw")
    pull = forge.pull_request(pull.number)
    assert (pull.base, pull.title, pull.body, pull.head_commit) == ("main", "Add a", "Nëw", commit)

    # A fork's branch of the same name is another head.
    forked = Head(site.fork(), "work/one")
    from_fork = forge.open_pull_request(forked, "other", "From a fork", "")
    assert [each.number for each in forge.pull_requests(forked)] == [from_fork.number]
    found = [(each.number, each.state) for each in forge.pull_requests(head)]
    assert found == [(pull.number, "open"), (first.number, "closed")]

    assert forge.jobs(pull) == []
    site.status(commit, "failure", "tests", "2 failed", "http://127.0.0.1:1/log")
    (failed,) = forge.jobs(pull)
    assert (failed.name, failed.state, failed.summary) == ("tests", "failed", "2 failed")
    assert forge.end_of_log(failed) == ""
    for state in ("pending", "error", "pending", "failure", "pending", "success"):
        site.status(commit, state, "lint")
    if site.kind == "gitea":
        site.status(commit, "skipped", "lint")
    site.status(commit, "pending", "tests")
    jobs = {job.name: job for job in forge.jobs(pull)}
    assert {name: job.state for name, job in jobs.items()} == {"tests": "pending", "lint": "passed"}
    assert jobs["tests"].id != failed.id

    site.comment(pull.number, "Me too", by="stranger")
    forge.comment(pull.number, "A reply")
    site.review(pull.number, "Why two?", path="a.txt", line=2)
    for count in range(PAGE_LIMIT):
        site.review(pull.number, f"Note {count}")
    site.review(pull.number, "Fine", event="APPROVED", by="stranger")
    site.review(pull.number, "A draft", event="PENDING", by="bot")
    remarks = forge.remarks(pull.number)
    notes = [f"Note {count}" for count in range(PAGE_LIMIT)]
    assert [each.text for each in remarks] == ["Me too", "A reply", "Why two?", *notes, "Fine"]
    assert len({each.id for each in remarks}) == len(remarks)
    on_a_line = remarks[2]
    assert (on_a_line.author, on_a_line.path, on_a_line.line) == ("maintainer", "a.txt", 2)
    if site.kind != "gitlab":  # It gives no piece of the diff, and its approvals have no text.
        assert [each.text for each in remarks if each.asks_nothing] == ["Fine"]
        assert "+two" in on_a_line.lines

    merge_commit = site.merge(pull.number)
    project.git("push", "-q", "origin", ":work/one")
    merged = forge.pull_requests(head)[0]
    assert (merged.state, merged.merge_commit) == ("merged", merge_commit)
    assert not merged.may_conflict
    assert refusal(forge.issue, pull.number) == "forge-not-found"

    wait_until(lambda: not forge.pull_request(from_fork.number).may_conflict)
    site.commit({"a.txt": "three\n"}, branch="other")
    wait_until(lambda: forge.pull_request(from_fork.number).may_conflict)


@pytest.mark.parametrize("site", SITES[:1], indirect=True)
def test_the_end_of_an_actions_log_is_read(project, site):
    site.connect(project)
    site.log_in(project)
    forge = registry.connect(World.at(project.root), site.address)
    project.git("switch", "-qc", "work")
    project.commit({".gitea/workflows/ci.yml": WORKFLOW})
    project.git("push", "-q", "origin", "work")
    pull = forge.open_pull_request(Head(site.address, "work"), "main", "Work", "")
    site.fail_actions_job(["The start", *["." * 1000] * 100, "FAILED test_it"])
    (job,) = wait_until(lambda: [job for job in forge.jobs(pull) if job.state == "failed"])
    assert job.url.startswith(f"{site.url}/actions/runs/")
    log = forge.end_of_log(job)
    assert log.endswith("\nFAILED test_it")
    assert Gitea(site.address, "").end_of_log(job) == log
    site.api("PATCH", "", private=True)
    assert Gitea(site.address, "").end_of_log(job) == ""
    assert Gitea(site.address, site.server.tokens["maintainer"]).end_of_log(job) == log
    assert "The start" not in log


def test_issues_are_listed_whole_and_only_by_their_label(project, site):
    site.log_in(project)
    forge = registry.connect(World.at(project.root), site.address)
    numbers = [site.open_issue(f"Do {n}", "Body", ["agent"]) for n in range(PAGE_LIMIT + 2)]
    site.open_issue("Not for an agent", by="stranger")
    forge.close_issue(numbers[0])
    assert [issue.number for issue in forge.open_issues("agent")] == numbers[1:]
    assert forge.open_issues("no such label") == []
    issue = forge.issue(numbers[0])
    assert (issue.state, issue.title, issue.body) == ("closed", "Do 0", "Body")
    assert (issue.author, issue.labels) == ("maintainer", ("agent",))
    assert issue.url == site.issue_url(issue.number)

    if site.kind == "gitea":
        # Requests to the old name are redirected, and a post must stay a post.
        site.api("PATCH", "", name=f"{site.name}-renamed")
        assert Gitea(site.address, "").issue(issue.number).title == "Do 0"
    texts = [f"Word {count}" for count in range(PAGE_LIMIT + 1)]
    for text in texts:
        forge.comment_on_issue(issue.number, text)
    assert [remark.text for remark in forge.issue_remarks(issue.number)] == texts

    assert refusal(forge.issue, 999) == "forge-not-found"
    assert refusal(type(forge)(site.address, "0" * 40).own_account) == "forge-login"


@pytest.mark.needs("gitea")
def test_only_those_who_may_push_count_as_writers(gitea):
    server = gitea.server
    for name in ("writer", "reader"):
        server.add_account(name)
    gitea.api("PUT", "collaborators/writer", permission="write")
    gitea.api("PUT", "collaborators/reader", permission="read")

    def writers(where, asker):
        forge = Gitea(where, server.tokens[asker])
        everybody = ("maintainer", "bot", "writer", "reader", "stranger", "nobody", "")
        return {name for name in everybody if forge.can_write(name)}

    for asker in ("maintainer", "bot"):
        assert writers(gitea.address, asker) == {"maintainer", "bot", "writer"}

    def add_team(name, units, *members):
        rights = {"permission": "read", "units_map": units, "includes_all_repositories": True}
        team = server.api("POST", "orgs/firm/teams", "maintainer", name=name, **rights)
        for member in members:
            server.api("PUT", f"teams/{team['id']}/members/{member}", "maintainer")

    server.api("POST", "orgs", "maintainer", username="firm")
    server.api("POST", "orgs/firm/repos", "maintainer", name="shared")
    shared = address.of_remote(f"http://{server.host}/firm/shared")
    add_team("developers", {"repo.code": "write", "repo.pulls": "write"}, "bot", "writer")
    assert writers(shared, "bot") == {"maintainer", "bot", "writer"}
    add_team(
        "triage", {"repo.code": "read", "repo.pulls": "read", "repo.issues": "write"}, "reader"
    )
    assert writers(shared, "maintainer") == {"maintainer", "bot", "writer"}
    # For all that the bot is told, the maintainer could now be a mere member of that team.
    assert writers(shared, "bot") == {"bot", "writer"}
