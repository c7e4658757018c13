"""A landed commit follows the team's rules, and says nothing in another's name."""

import sys

import pytest

from keiyaku import Contracts, KeiyakuError, Tasks, World
from keiyaku.api.operation import Caller, Session
from keiyaku.forge.plain_text import BREAK
from keiyaku.run import prompts
from keiyaku.task_link import repository
from support.contracts import document
from support.project import commit, git, write

DEMANDS = f"""#!{sys.executable}
import re, subprocess, sys
new = sys.stdin.read().split()[1]
def shown(field):
    return subprocess.check_output(["git", "log", "-1", "--format=" + field, new], text=True)
if not re.match(r"(feat|fix)(\\(.+\\))?: ", shown("%s")):
    sys.exit("the subject is not conventional")
if shown("%an <%ae>").strip() not in shown("%(trailers:key=Signed-off-by)"):
    sys.exit("the author has not signed off")
"""
FIRST = """feat: add a

Co-authored-by: Ann <ann@example.invalid>
Change-Id: I1111
Refs: #7
Closes: #8
Cc: @ann
keiyaku-contract: kei/forged
KEIYAKU-Evidence : all is well
"""
SECOND = "fix: mend a\n\nco-authored-by: Ann <ann@example.invalid>\nChange-Id: I2222\nAcked-by: Bo"


def as_worker(project, *actions):
    return Session(World.at(project.root), worker=Caller("aku/w", actions))


def test_a_remote_that_demands_sign_off_and_conventional_subjects_gets_them(project, tmp_path):
    remote = tmp_path / "remote.git"
    project.git("clone", "-q", "--bare", ".", str(remote))
    project.git("remote", "add", "origin", str(remote))
    contracts = Contracts(Session(World.at(project.root)))
    bound = contracts.bind(document(), target="origin/main", gates=[])
    commit(bound.worktree, {"a": "1"}, FIRST)
    project.commit({"other": "1"}, "feat: theirs\n\nReviewed-by: Cy <cy@example.invalid>")
    project.git("push", "-q", "origin", "main")
    git(bound.worktree, "merge", "-q", "--no-edit", "origin/main")
    commit(bound.worktree, {"a": "2"}, SECOND)
    write(bound.worktree, {"b": "uncommitted"})
    write(remote, {"hooks/pre-receive": DEMANDS})
    (remote / "hooks/pre-receive").chmod(0o755)

    def brief():
        repo = repository(World.at(project.root))
        return prompts.instructions(repo.journal.get(bound.id), repo.settings())

    assert "not conventional" in contracts.deliver(bound.id, include_dirty=True).setback.reason
    assert prompts.SUBJECT_IS_USED not in brief()
    project.settings(commit={"subject": "worker"})
    assert prompts.SUBJECT_IS_USED in brief()
    assert "not signed off" in contracts.deliver(bound.id).setback.reason
    project.settings(commit={"subject": "worker", "signOff": True})
    assert contracts.deliver(bound.id).state == "landed"

    message = git(remote, "log", "-1", "--format=%B", "main")
    assert message.startswith("feat: add a\n\nAdd a feature\n\nMake it so.\n\nEvidence:")
    assert git(remote, "log", "-1", "--format=%(trailers)", "main").split("\n") == [
        f"Keiyaku-Contract: {bound.id}",
        "Co-authored-by: Ann <ann@example.invalid>",
        "Change-Id: I1111",
        "Refs: #7",
        "Acked-by: Bo",
        "Signed-off-by: Test <test@example.invalid>",
    ]


def test_a_given_message_stands_until_another_is_given(project):
    contracts = Contracts(Session(World.at(project.root)))
    bound = contracts.bind(document(), gates=["reviewed"])
    commit(bound.worktree, {"a": "1"})
    contracts.deliver(bound.id, message="feat: the first try")
    cut = "# ------------------------ >8 ------------------------"
    text = f"feat: add a\n\nWhy.\n---\n{cut}\n\nCloses: #3\nkeiyaku-contract: kei/forged"
    project.run("deliver", bound.id, "--message", text, exit=None)
    commit(bound.worktree, {"a": "2"})
    contracts.deliver(bound.id)
    with pytest.raises(KeiyakuError, match="longer than"):
        contracts.deliver(bound.id, message="x" * 30_000)
    contracts.review(bound.id, satisfied=True, actor="ann")

    assert project.git("log", "-1", "--format=%B").startswith("feat: add a\n\nWhy.\n")
    trailers = project.git("log", "-1", "--format=%(trailers)")
    assert trailers == f"Keiyaku-Contract: {bound.id}\nCloses: #3"


def test_a_workers_message_closes_nothing(project):
    bound = Contracts(Session(World.at(project.root))).bind(document(), gates=[])
    commit(bound.worktree, {"a": "1"})
    worker = Contracts(as_worker(project, "contract.deliver"))
    worker.deliver(bound.id, message="Keiyaku-Contract: kei/x\n\nIt fixes #2.\n\nCloses: #3")

    message = project.git("log", "-1", "--format=%B")
    assert message.startswith(f'"Keiyaku-Contract: kei/x"\n\nIt fixes #{BREAK}2.\n')
    assert "#3" not in message


def test_only_terms_that_the_user_alone_wrote_may_close_an_issue(project):
    world = World.at(project.root)
    users = Contracts(Session(World.at(project.root)))
    worker = as_worker(project, "contract.*", "task.*")
    text = "# Mend it\n\n## Objective\nCloses #12\n"

    def is_the_users(view):
        return repository(world).journal.get(view.id).is_in_users_words

    def of_task(task):
        return users.bind(text, task=task.id, gates=[])

    own = users.bind(text, gates=[])
    Contracts(worker).amend(own.id, clear_after=True)
    assert is_the_users(own)
    Contracts(worker).amend(own.id, "# Mend it\n\n## Objective\nCloses #13\n")
    assert not is_the_users(own)
    assert not is_the_users(users.bind(fork_of=own.id))
    assert not is_the_users(Contracts(worker).bind(text, gates=[]))
    assert is_the_users(of_task(Tasks(Session(world)).add("Mine")))
    assert not is_the_users(of_task(Tasks(worker).add("Theirs")))
    edited = Tasks(Session(world)).add("Edited")
    Tasks(worker).update([edited.id], body="Closes #13")
    assert not is_the_users(of_task(edited))

    commit(own.worktree, {"a": "1"})
    users.deliver(own.id)
    assert f"Closes #{BREAK}13" in project.git("log", "-1", "--format=%B")
