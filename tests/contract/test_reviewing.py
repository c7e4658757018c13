"""The review screen, and verdicts that name a change or its lines."""

import os
from pathlib import Path

import psutil
import pytest

from keiyaku import Contracts, KeiyakuError, World
from keiyaku.api.operation import Caller, Session, json_of
from keiyaku.contract.record.entries import Account, Comment
from keiyaku.contract.record.store import Repository
from keiyaku.git import commits
from keiyaku.git.run import Git
from keiyaku.git.staging import LARGE_BYTES
from support.contracts import document
from support.hints import follow, said
from support.project import commit, git, wait_until, write


def bind(project, text=None):
    contracts = Contracts.of(World.at(project.root))
    view = contracts.bind(text or document("It"))
    return contracts, Path(view.worktree)


def refusal(operation, *arguments, **options):
    with pytest.raises(KeiyakuError) as raised:
        operation(*arguments, **options)
    return raised.value.code


def test_the_screen_shows_all_that_a_verdict_rests_on_and_the_verdict_names_that_change(project):
    hidden = "\n```bash hidden\ntrue SECRET\n```\n"
    contracts, worktree = bind(project, document("It", check="test -e a.py") + hidden)
    write(worktree, {"a.py": "def f():\n    raise NotImplementedError\n# \x1b]0;x\x07 \u202e\n"})
    contracts.deliver("it", include_dirty=True)
    world = World.at(project.root)
    Repository(world).journal.append("kei/it", Account(1, "Done.\x1b[2J\nevidence"))

    screen = project.run("diff", "it").stdout
    assert "Make it so." in screen and "proven by check 1" in screen
    assert "a.py:2 leaves work undone: raise NotImplementedError" in screen
    assert "  > Done.\\x1b[2J\n  > evidence\n" in screen
    assert "a.py  +3 -0" in screen and "+# \\x1b]0;x\\x07 \\u202e" in screen
    assert screen.isascii() and "\x1b" not in screen
    stat = contracts.diff("it", stat=True)
    assert (stat.diff, len(stat.files), "SECRET" in stat.terms) == ("", 1, True)
    for_a_worker = Contracts(Session(world, worker=Caller("aku/w/00000000", ()))).diff("it")
    assert "SECRET" not in str(json_of(for_a_worker, None))
    # What `run` delivered was never committed, and can be audited all the same.
    assert "+def f():" in contracts.audit("it", diff=True).diff

    write(worktree, {"a.py": "def f():\n    return 1\n"})
    approve = "cli/diff: keiyaku review {} --change {} --satisfied"
    refused = follow(project, screen, approve, exit=1)
    assert not contracts.diff("it").last_review
    screen = follow(project, refused, "contract/commands/judge: keiyaku diff {}")
    assert "the worktree has changed since the delivery" in screen
    contracts.deliver("it", include_dirty=True)
    assert "landed on main" in follow(project, screen, approve)
    assert "+    return 1" in contracts.diff("it").diff


def test_since_the_last_review_leaves_out_what_was_seen_and_what_the_target_gained(project):
    contracts, worktree = bind(project)
    commit(worktree, {"a": "one\ntwo\n", "b": "seen\n"})
    assert "nobody has reviewed" in contracts.diff("it", since_review=True).notes[0]
    project.run(
        "review", "it", "--unsatisfied", "--comment", "./a:2", "Say 2", "--comment", "b:1", "Fine"
    )
    project.commit({"theirs": "new\n"})
    git(worktree, "merge", "-q", "--no-edit", "main")
    commit(worktree, {"a": "one\n2\n"})

    found = contracts.diff("it", since_review=True)
    assert [(file.path, file.added, file.removed) for file in found.files] == [("a", 1, 1)]
    assert found.last_review.comments == (Comment("a", 2, "Say 2"), Comment("b", 1, "Fine"))
    assert found.digest == contracts.diff("it").digest

    contracts.review("it", satisfied=False, change=found.digest[:6].upper())
    project.commit({"b": "theirs\n"})
    contracts.deliver("it", materialize_conflict=True)
    write(worktree, {"b": "both\n"})
    found = contracts.diff("it", since_review=True)
    assert [file.path for file in found.files] == ["b"] and "+both" in found.diff
    assert "conflicts with main in b" in found.notes[-1]

    def object_with(**options):
        return refusal(contracts.review, "it", satisfied=False, **options)

    assert object_with(change="") == object_with(change="main") == "usage"
    assert object_with(comments=[{"path": "a"}]) == "usage"
    assert object_with(comments=[Comment("a", 3, "No")]) == "bad-comment"
    assert object_with(comments=[{"path": "c", "line": 1, "text": "No"}]) == "bad-comment"
    assert "such as src/parser.py:12" in said(
        project, "review", "it", "--satisfied", "--comment", "a", "x"
    )


def test_the_report_says_why_when_an_objection_has_only_comments(project):
    contracts, worktree = bind(project)
    commit(worktree, {"a b:1": "work\n"})
    contracts.deliver("it")
    contracts.review("it", satisfied=False)
    assert "reviewed: unsatisfied" in project.run("report").stdout
    contracts.review("it", satisfied=False, comments=[Comment("a b:1", 1, "It drops the sign")])
    assert "reviewed: a b:1:1: It drops the sign" in project.run("report").stdout


def test_a_large_stray_file_enters_git_only_when_it_is_delivered(project):
    contracts, worktree = bind(project)
    commit(worktree, {"a": "work\n"})
    (worktree / "dump").write_bytes(b"x" * LARGE_BYTES)
    blob = git(worktree, "hash-object", "dump")

    assert refusal(contracts.deliver, "it") == refusal(contracts.audit, "it") == "dirty"
    seen = contracts.diff("it")
    assert "a large file that is not committed" in seen.diff
    contracts.review("it", satisfied=True, change=seen.digest)
    assert blob not in project.git("cat-file", "--batch-all-objects", "--batch-check")
    project.git("fsck", "--no-dangling")
    assert contracts.deliver("it", include_dirty=True).commit
    assert project.git("rev-parse", "main:dump") == blob


def test_a_signing_program_that_hangs_is_ended(project, tmp_path, monkeypatch):
    signer = tmp_path / "signer"
    signer.write_text(f"#!/bin/sh\necho $$ > {tmp_path}/pid\nexec tail -f /dev/null\n")
    os.chmod(signer, 0o755)
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "gpg.program", str(signer))
    monkeypatch.setattr(commits, "SIGNING_SECONDS", 2)
    with pytest.raises(KeiyakuError, match="the signing program gave no answer in 2 seconds"):
        commits.public_commit(Git(project.root), "main^{tree}", "main", "Signed")

    def has_ended():
        try:
            return psutil.Process(int((tmp_path / "pid").read_text())).status() == "zombie"
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended)
