import pytest

from keiyaku import executor
from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.checks.execute import execute
from keiyaku.checks.fences import FenceRun
from keiyaku.checks.model import Check
from keiyaku.checks.remote import execute_elsewhere
from keiyaku.contract.record.store import Repository
from keiyaku.world import World
from support.contracts import verified

COMPARE = """
git symbolic-ref HEAD
for base in main origin/main "$KEIYAKU_BASE"; do
  test "$(git diff --name-only "$base...HEAD")" = new
  git rev-parse "$base"
done
"""


@pytest.mark.parametrize("elsewhere", [False, True])
def test_the_targets_branches_stand_at_the_base(project, monkeypatch, elsewhere):
    project.git("update-ref", "refs/remotes/origin/main", "main")
    project.commit({"earlier": "1"})
    base = Base(project.git("rev-parse", "main"), "main")
    project.commit({"new": "1"})
    commit = project.git("rev-parse", "main")
    repo = Repository(World.at(project.root))
    context = CheckContext(repo.world, repo.settings())
    check = Check("check", COMPARE)
    if elsewhere:  # The parcel goes straight to the function that a runner calls.
        monkeypatch.setattr(executor, "submit", lambda *given: given[3](*given[4:]))
        [done] = execute_elsewhere(context, [FenceRun(check)], commit, None, base)
    else:
        done = execute(context, check, commit, base=base)
    assert done.exit_code == 0, done.output
    assert done.output.split()[1:] == [base.commit] * 3


def test_a_run_against_another_base_is_not_reused(project):
    contract = verified(project, "git diff --name-only main HEAD | grep -x a")
    contract.commit({"a": "1", "b": "1"})
    project.run("audit", contract.id)
    project.commit({"a": "1"})  # The merged tree stays the same.
    assert contract.deliver(exit=1)["setback"]["cause"] == "check-failed"


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("vitest --changed main", True),
        ("git diff origin/main...HEAD", True),
        ("lint $KEIYAKU_BASE", True),
        ("./lint --from main", True),
        ("git diff HEAD~1", True),
        ("cc main.c -o main && ./main", False),
        ("make main; build/main 2 3", False),
        ("python -c 'from main import f; f()'", False),
        ("python main.py src/main/x domain", False),
    ],
)
def test_a_script_that_names_the_base_is_told_from_one_that_does_not(script, named):
    assert Base("0", "main").is_named_in(script) == named


def test_an_old_file_with_other_line_endings_is_modified_only_once_a_check_changes_it(project):
    project.commit({"in here/[old].txt": "a\r\n"})
    (project.root / ".gitattributes").write_text("*.txt text eol=lf\n")
    project.git("add", ".gitattributes")
    project.git("commit", "-qm", "Use LF")
    repo = Repository(World.at(project.root))
    script = """
        touch -t 200101010000 in*/*
        git diff --exit-code
        test -z "$(git status --porcelain)"
        echo b >>"in here/[old].txt"
        ! git diff --quiet
    """
    context = CheckContext(repo.world, repo.settings())
    done = execute(context, Check("check", script), project.git("rev-parse", "main"))
    assert done.exit_code == 0, done.output


@pytest.mark.parametrize(
    ("text", "used"),
    [
        ("BASE=main", True),
        ("git log main..", True),
        ("git diff --exit-code generated/", False),
        ("# git diff main", False),
        ("main() { :; }\nmain", False),
    ],
)
def test_a_file_uses_the_base_only_where_it_compares(text, used):
    assert Base("0", "main").is_used_in_file(text) == used
