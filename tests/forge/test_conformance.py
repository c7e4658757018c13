"""The whole protocol, on a real Gitea."""

import pytest

from keiyaku.errors import Refused
from keiyaku.forge import address, registry
from keiyaku.forge.gitea import Gitea
from keiyaku.forge.model import Head
from keiyaku.git.run import Git
from keiyaku.world import World
from support.gitea import PAGE_LIMIT
from support.project import wait_until

pytestmark = pytest.mark.needs("gitea")
WORKFLOW = "on: push\njobs:\n  tests:\n    runs-on: here\n    steps:\n      - run: 'false'\n"


def refusal(call, *arguments):
    with pytest.raises(Refused) as caught:
        call(*arguments)
    return caught.value.code


def test_a_pull_request_is_opened_judged_discussed_and_merged(project, gitea):
    gitea.connect(project)
    here = address.of_git_remote(Git(project.root), "origin")
    assert here == gitea.address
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
    forked = Head(gitea.fork(), "work/one")
    from_fork = forge.open_pull_request(forked, "other", "From a fork", "")
    assert [each.number for each in forge.pull_requests(forked)] == [from_fork.number]
    found = [(each.number, each.state) for each in forge.pull_requests(head)]
    assert found == [(pull.number, "open"), (first.number, "closed")]

    assert forge.jobs(pull) == []
    gitea.status(commit, "failure", "tests", "2 failed", "http://127.0.0.1:1/log")
    (failed,) = forge.jobs(pull)
    assert (failed.name, failed.state, failed.summary) == ("tests", "failed", "2 failed")
    assert forge.end_of_log(failed) == ""
    for state in ("pending", "error", "pending", "success", "pending", "skipped"):
        gitea.status(commit, state, "lint")
    gitea.status(commit, "pending", "tests")
    jobs = {job.name: job for job in forge.jobs(pull)}
    assert {name: job.state for name, job in jobs.items()} == {"tests": "pending", "lint": "passed"}
    assert jobs["tests"].id != failed.id

    gitea.comment(pull.number, "Me too", by="stranger")
    forge.comment(pull.number, "A reply")
    gitea.review(pull.number, "Why two?", path="a.txt", line=2)
    for count in range(PAGE_LIMIT):
        gitea.review(pull.number, f"Note {count}")
    gitea.review(pull.number, "Fine", event="APPROVED", by="stranger")
    gitea.review(pull.number, "A draft", event="PENDING", by="bot")
    remarks = forge.remarks(pull.number)
    notes = [f"Note {count}" for count in range(PAGE_LIMIT)]
    assert [each.text for each in remarks] == ["Me too", "A reply", "Why two?", *notes, "Fine"]
    assert len({each.id for each in remarks}) == len(remarks)
    assert [each.text for each in remarks if each.asks_nothing] == ["Fine"]
    on_a_line = remarks[2]
    assert (on_a_line.author, on_a_line.path, on_a_line.line) == ("maintainer", "a.txt", 2)
    assert "+two" in on_a_line.lines

    merge_commit = gitea.merge(pull.number)
    gitea.api("DELETE", "branches/work/one")
    merged = forge.pull_requests(head)[0]
    assert (merged.state, merged.merge_commit) == ("merged", merge_commit)
    assert not merged.may_conflict
    assert refusal(forge.issue, pull.number) == "forge-not-found"

    wait_until(lambda: not forge.pull_request(from_fork.number).may_conflict)
    gitea.commit({"a.txt": "three\n"}, branch="other")
    wait_until(lambda: forge.pull_request(from_fork.number).may_conflict)


def test_the_end_of_an_actions_log_is_read(project, gitea):
    gitea.connect(project)
    forge = Gitea(gitea.address, gitea.token)
    project.git("switch", "-qc", "work")
    project.commit({".gitea/workflows/ci.yml": WORKFLOW})
    project.git("push", "-q", "origin", "work")
    pull = forge.open_pull_request(Head(gitea.address, "work"), "main", "Work", "")
    gitea.fail_actions_job(["The start", *["." * 1000] * 100, "FAILED test_it"])
    (job,) = wait_until(lambda: [job for job in forge.jobs(pull) if job.state == "failed"])
    assert job.url.startswith(f"{gitea.url}/actions/runs/")
    assert forge.end_of_log(job) == ""  # Gitea lists runs only for the repository's owner.
    log = Gitea(gitea.address, gitea.server.tokens["maintainer"]).end_of_log(job)
    assert log.endswith("FAILED test_it\n")
    assert "The start" not in log


def test_issues_are_listed_whole_and_only_by_their_label(gitea):
    forge = Gitea(gitea.address, gitea.token)
    numbers = [gitea.open_issue(f"Do {n}", "Body", ["agent"]) for n in range(PAGE_LIMIT + 2)]
    gitea.open_issue("Not for an agent", by="stranger")
    forge.close_issue(numbers[0])
    assert [issue.number for issue in forge.open_issues("agent")] == numbers[1:]
    assert forge.open_issues("no such label") == []
    issue = forge.issue(numbers[0])
    assert (issue.state, issue.title, issue.body) == ("closed", "Do 0", "Body")
    assert (issue.author, issue.labels) == ("maintainer", ("agent",))
    assert issue.url == gitea.issue_url(issue.number)

    # Requests to the old name are redirected, and a post must stay a post.
    gitea.api("PATCH", "", name=f"{gitea.name}-renamed")
    texts = [f"Word {count}" for count in range(PAGE_LIMIT + 1)]
    for text in texts:
        forge.comment_on_issue(issue.number, text)
    assert [remark.text for remark in forge.issue_remarks(issue.number)] == texts

    assert refusal(forge.issue, 999) == "forge-not-found"
    assert refusal(Gitea(gitea.address, "0" * 40).own_account) == "forge-login"
    assert Gitea(gitea.address, "").issue(issue.number).title == "Do 0"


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
