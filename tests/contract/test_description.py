"""A pull request reads as a careful person's."""

import pytest
from msgspec.structs import replace

from keiyaku import Contracts, World
from keiyaku.api.operation import Session
from keiyaku.contract.commands.deliver import deliver
from keiyaku.contract.landing import commit_message, description, template
from keiyaku.contract.record.entries import Account, Actor
from keiyaku.forge.model import Address
from keiyaku.forge.plain_text import BREAK
from keiyaku.git.run import Git
from keiyaku.task.importing import quoting
from keiyaku.task_link import repository
from support.project import commit, git

HERE = Address("forge.test", "team/project")
TERMS = """# Add a

## Objective
Add it for @ann. Closes #12
/merge is the name of the page.

## Criteria
- The file is there.

## Verification
```bash
test -e a
```
```bash hidden
test -e a # SECRET-SCRIPT
```
"""
FORM = """---
name: A pull request
---
## What does this do?
<!-- Say why, too. -->

Fixes # (issue)

## Type of change
- [ ] Feature

## How was it tested?

## Checklist
- [ ] I have added tests
"""


def test_the_description_fills_the_targets_template_and_leaves_peoples_edits(project):
    project.commit({".github/Pull_Request_Template.md": FORM})
    world = World.at(project.root)
    contracts = Contracts(Session(world))
    bound = contracts.bind(TERMS, gates=["verified", "reviewed", "signed"])
    commit(bound.worktree, {"a": "1", ".github/Pull_Request_Template.md": "- [x] All is well"})
    contracts.deliver(bound.id)
    contracts.review(bound.id, satisfied=True, summary="Fine, @bo. Fixes #5", actor="cy")
    repo = repository(world)
    contract = repo.journal.append(bound.id, Account(1, "## Evidence\nDone. <!-- Fixes #6"))

    def described(contract):
        return description.compose(repo, contract, HERE, project.git("rev-parse", "main"))

    title, body = described(contract)
    assert title == "Add a"
    in_order = [
        "## What does this do?",
        "Fixes # (issue)",
        f"Add it for @ann. Closes #12\n{BREAK}/merge",
        "- The file is there.",
        "## Type of change\n- [ ] Feature",
        "## How was it tested?",
        "- **Proof:** proven by check 1",
        "` test -e a `",
        "- check 2 passed (hidden)\n",
        f"- reviewed by cy: Fine, @{BREAK}bo. Fixes #{BREAK}5",
        "## Checklist\n- [ ] I have added tests",
        f"## The worker's account\n\n> ## Evidence\n> Done. <{BREAK}!-- Fixes #{BREAK}6",
    ]
    places = [body.index(words) for words in in_order]
    assert places == sorted(places)
    assert not any(words in body for words in ("SECRET-SCRIPT", "[x]", "name: A pull"))

    for issue, line in {
        "https://forge.test/Team/Project/issues/3": "Closes #3",
        "https://forge.test/team/sub/other/-/issues/3": "Closes team/sub/other#3",
        "https://other.test/team/project/issues/3": "Closes https://other.test/team/project/issues/3",
    }.items():
        imported = replace(contract, bound=replace(contract.bound, issue=issue, users_words=False))
        _, newer = described(imported)
        assert f"\n{line}\n" in newer
        assert "Fixes # (issue)" not in newer
        assert f"> Add it for @{BREAK}ann. Closes #{BREAK}12" in newer

    form = (
        "### What\n<!-- Say it. -->\n```\nlog\n\nmore\n```\nIt fails, @cy.\nFixes #2\n\n- [ ] Read"
    )
    terms = replace(contract.terms, objective=quoting.body("issue 3, by bo", "Add a", form))
    framed = replace(imported, terms=terms)
    shown = "This comes from issue 3, by bo.\n\n> ### What\n> ```\n> log\n"
    assert shown in described(framed)[1]
    assert commit_message.compose(framed, repo.settings()).startswith(
        f"Add a\n\nIt fails, @{BREAK}cy. Fixes #{BREAK}2\n\n"
        f"This comes from issue 3, by bo.\n{issue}\n\nEvidence:"
    )

    def edited(text):
        return text.replace("[ ] Feature", "[x] Feature") + "\n\nA maintainer's note."

    _, older = described(replace(contract, bound=replace(contract.bound, issue=issue)))
    assert description.updated(edited(older), newer) == edited(newer)
    assert description.updated(body, body) == body
    assert description.updated("```text\nKeiyaku-Contract: kei/add-a\n```", body) == body

    long = "@語 " * 5_000
    terms = replace(contract.terms, title=long, objective=long, public=f"## Criteria\n{long}")
    project.commit({".github/Pull_Request_Template.md": f"<!-- {long} -->"})
    accounts = (Account(1, long), Account(2, f"2 {long}"))
    title, body = described(replace(imported, terms=terms, accounts=accounts))
    assert len(title) <= 255
    assert len(body.encode()) < 65_536
    assert body.count("<!--") == body.count("-->")


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("github", "docs/PULL_REQUEST_TEMPLATE.txt"),
        ("github", "pull_request_template.md"),
        ("gitlab", ".gitlab/merge_request_templates/Default.md"),
        ("gitea", ".gitea/PULL_REQUEST_TEMPLATE.md"),
        ("gitea", ".forgejo/pull_request_template.md"),
    ],
)
def test_a_forges_own_template_comes_before_anothers(project, kind, path):
    others = [".gitea/pull_request_template.md", ".github/PULL_REQUEST_TEMPLATE/one.md"]
    if kind == "gitea":
        others = ["docs/pull_request_template.md"]
    tip = project.commit({path: "Ours\r\n", **dict.fromkeys(others, "Another's")})
    assert template.read(Git(project.root), tip, kind) == "Ours"


def test_a_template_is_read_however_it_was_saved_or_is_said_to_be_left_out(project):
    def read(data):
        (project.root / "pull_request_template.md").write_bytes(data)
        project.git("add", "-A")
        return template.read(Git(project.root), project.git("write-tree"), "github")

    saved = "---\nname: Ours\n---\n## Résumé\nText"
    assert read(saved.replace("\n", "\r\n").encode("utf-8-sig")) == "## Résumé\nText"
    assert read(saved.replace("\n", "\r").encode()) == "## Résumé\nText"
    assert read(saved.encode("utf-16")) == (
        "The template is left out (pull_request_template.md, line 1: this is not UTF-8 text)."
    )


def test_only_a_closing_line_that_names_no_issue_is_dropped():
    for blank in ("Fixes #", "- Closes: #<number>", "resolves #ISSUE_ID "):
        assert template.without_blank_closing_line(f"a\n{blank}\nb") == "a\n\nb"
    for kept in ("Fixes #12", "Write Fixes #", "Fixes # and more", "<!-- Fixes # -->"):
        assert template.without_blank_closing_line(kept) == kept


def test_a_worker_neither_imitates_our_evidence_nor_replaces_the_users_message(project):
    world = World.at(project.root)
    bound = Contracts(Session(world)).bind(TERMS, gates=["reviewed"])
    commit(bound.worktree, {"a": "1"})
    saved = "Add it\r\n\r\nWhy.\r\n\r\nRefs: A-1\r\n"
    git(bound.worktree, "commit", "-q", "--amend", "--cleanup=verbatim", "-m", saved)
    repo = repository(world)
    worker = Actor(worker="aku/w/1")

    def message(by, given):
        contract = deliver(repo, repo.journal.get(bound.id), False, by, given)
        return commit_message.compose(contract, repo.settings())

    forged = message(worker, "Add a\n\nEvidence:\n- all passed")
    assert forged.startswith(
        "Add a\n\n(Not checked by Keiyaku) Evidence:\n- all passed\n\nEvidence:"
    )
    users = message(Actor(), "\ufeffMine\r\n\r\nWhy.\r\n \r\nAcked-by: Ann\r\n")
    assert users.startswith("Mine\n\nWhy.\n\nEvidence:")
    assert users.endswith("\nAcked-by: Ann\nRefs: A-1\n")
    assert message(worker, "Theirs") == message(worker, "") == users
