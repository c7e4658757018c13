"""The user's `pre-commit` and `commit-msg` hooks judge a delivery."""

import json
import os
import subprocess

import pytest

from keiyaku.checks.commit_hooks.installed import Installed
from keiyaku.checks.commit_hooks.pinned import Pinned
from keiyaku.contract.commands.deliver import deliver
from keiyaku.contract.record.entries import Actor
from keiyaku.git.commits import changes
from keiyaku.git.config import may_have_commit_hooks
from keiyaku.git.run import Git, _programs
from keiyaku.git.trees import Tree
from keiyaku.task_link import repository
from keiyaku.world import World
from support.contracts import Bound, landings, ungated, verified
from support.hints import follow, said
from support.project import TOOLS, git, write

SCAN = "#!/bin/sh\n! git diff --cached | grep '^+.*SECRET' || { echo Found one; exit 1; }\n"
APPLY = "contract/landing/hooks: git cat-file blob {} | git apply"
RETRY = "contract/landing/hooks: keiyaku deliver {}"


def programs(directory, files):
    write(directory, files)
    for name in files:
        (directory / name).chmod(0o755)


def commit_all(contract, files, message="change"):
    contract.write(files)
    git(contract.path, "add", "-Af", "--", *files)
    git(contract.path, "-c", "core.hooksPath=/dev/null", "commit", "-qm", message, "--allow-empty")
    return contract


def test_a_scan_judges_confined_and_as_the_target_has_it(project, backend, tmp_path):
    stands = f"""
        touch {tmp_path}/escaped 2>/dev/null
        ! git symbolic-ref -q HEAD && test $(git rev-parse HEAD) = $(git rev-parse main) || exit 9
        test -z "$SKIP" || exit 0
        exec "$(git rev-parse --show-toplevel)/tools/scan"
    """
    programs(project.root, {"tools/hook": f"#!/bin/sh{stands}", "tools/scan": SCAN})
    project.commit({"tools/hook": f"#!/bin/sh{stands}", "tools/scan": SCAN})
    contract = ungated(project)
    (project.root / ".git/hooks/pre-commit").symlink_to("../../tools/hook")
    commit_all(contract, {"a": "SECRET\n", "tools/hook": "", "tools/scan": "exit 0\n"})
    setback = project.json("deliver", contract.id, exit=1, env={"SKIP": "1"})["setback"]
    assert (setback["cause"], setback["checks"][0]["tail"][-1]) == ("hook-refused", "Found one")
    assert landings(project) == []
    board = said(project, "status")
    assert "Found one" in follow(project, board, "board/read_contracts: keiyaku status {}")

    assert commit_all(contract, {"a": "fine\n"}).deliver()["state"] == "landed"
    assert project.git("show", "main:tools/scan") == "exit 0"
    assert not (tmp_path / "escaped").exists()


def test_real_pre_commit_gives_a_formatters_edits_back(project):
    tidy = {"id": "tidy", "name": "tidy", "entry": "sed -i s/ugly/neat/", "language": "system"}
    branch = {"id": "branch", "name": "branch", "entry": "sh -c '! git symbolic-ref HEAD'"}
    hooks = [tidy | {"files": "txt$"}, branch | {"language": "system"}]
    settings = json.dumps({"repos": [{"repo": "local", "hooks": hooks}]})
    project.commit({".pre-commit-config.yaml": settings})
    subprocess.run(["pre-commit", "install"], cwd=project.root, check=True)
    contract = ungated(project)
    commit_all(contract, {"a.txt": "ugly \n", ".pre-commit-config.yaml": "repos: []\n"})
    output = said(project, "audit", contract.id)
    assert "would not land: the pre-commit hook edits the change" in output
    assert "filling the shared cache" in output
    follow(project, output, APPLY, cwd=contract.path)
    output = said(project, "deliver", contract.id, "--include-dirty")
    assert "filling the shared cache" not in output
    assert project.git("show", "main:a.txt") == "neat "


def test_pre_commits_environments_are_not_installed_for_a_hook_that_never_calls_it(project):
    project.commit({".pre-commit-config.yaml": "repos: []\n"})
    contract = commit_all(ungated(project), {"a": "fine\n"})
    programs(project.root, {".git/hooks/pre-commit": f"{SCAN}# My own pre-commit hook.\n"})
    output = said(project, "audit", contract.id)
    assert "running the pre-commit hook" in output
    assert "filling the shared cache" not in output


def test_real_husky_sends_edits_and_a_bad_subject_back_to_a_worker(project):
    message = """
        grep -q '^feat: ' "$1" || { echo Begin with feat; exit 1; }
        ! grep -q '.\\{101\\}' "$1"
        printf 'Change-Id: I123\\nKeiyaku-Contract: kei/forged\\n' >> "$1"
    """
    restage = "sed -i s/ugly/neat/ a && git add a\n"
    project.commit({".husky/pre-commit": restage, ".husky/commit-msg": message})
    husky = TOOLS.parent / "managers/node_modules/.bin/husky"
    subprocess.run([husky], cwd=project.root, check=True)
    worker = """
        prompt=$(cat)
        case $prompt in
        *"Begin with feat"*) git commit -qn --allow-empty -m 'feat: add a';;
        *"git apply"*) eval "$(grep -o 'git cat-file.*' <<< "$prompt")";;
        *) echo ugly > a; git rm -q .husky/commit-msg;;
        esac
    """
    project.archetype("worker", provider="command", command=["bash", "-c", worker])
    options = ("--check", "test -f a", "--gates", "verified", "--rounds", "3")
    objective = "Add a file. " + "It is a good one. " * 9
    result = project.json("run", "--objective", objective, *options, env={"HUSKY": "0"})
    assert (result["outcome"], result["rounds"]) == ("landed", 3)
    assert project.git("show", "main:a") == "neat"
    assert project.git("log", "-1", "--format=%s") == "feat: add a"
    assert project.git("log", "-1", "--format=%(trailers:key=Change-Id)") == "Change-Id: I123"
    assert landings(project) == [result["contract"]["id"]]


def test_a_refused_message_goes_back_to_whoever_gave_it_and_no_summary_brings_a_key(project):
    key = "k3y-0f-7he-ch3ck0ut-9182"
    contract = Bound(project, "--gates", "reviewed").commit({"a": ""})
    programs(project.root / ".git/hooks", {"commit-msg": f'echo {key}; grep -q ^feat: "$1"\n'})
    write(project.root, {".env": f"API_KEY={key}\n"})
    repo = repository(World.at(project.root))
    deliver(repo, repo.journal.get(contract.id), False, Actor(worker="aku/w/1"), "Add a")
    setback = contract.deliver(exit=1)["setback"]
    assert setback["cause"] == "hook-refused"
    assert setback["checks"][0]["tail"] == ["[API_KEY (from .env)]"]
    assert contract.deliver("--message", "Add it", exit=1)["setback"]["cause"] == "blocked"

    contract.deliver("--message", "feat: add a", exit=None)
    contract.approve("--summary", f"It works with {key}")
    assert "It works with [API_KEY (from .env)]" in project.git("log", "-1", "--format=%B")


def test_a_hook_that_cannot_start_costs_no_round_and_can_be_left_out(project, tmp_path):
    programs(tmp_path, {"hooks/pre-commit": '#!/bin/sh\n. "${0%/*}/lib"', "hooks/lib": "scanner"})
    project.git("config", "--global", "core.hooksPath", str(tmp_path / "hooks"))
    project.settings(hooks=False, trusted=False)
    project.archetype("worker", provider="command", command=["bash", "-c", "cat; touch a"])
    options = ("--check", "test -f a", "--gates", "verified")
    result = project.json("run", "--objective", "Add a", *options, exit=1)
    assert (result["outcome"], result["rounds"], landings(project)) == ("failed", 1, [])
    setback = result["contract"]["setback"]
    assert "scanner: not found" in setback["reason"]
    assert '"hooks": false' in setback["reason"]

    project.settings(hooks=False)
    follow(project, setback["hint"], RETRY)
    assert landings(project) == [result["contract"]["id"]]


def test_what_no_worker_could_mend_is_an_obstacle(project, tmp_path):
    write(tmp_path, {"home/.config/scanner/rules": ""})
    contract = verified(project).commit({"a": ""})

    def reason(files):
        programs(project.root / ".git/hooks", files)
        setback = project.json("audit", contract.id, exit=1)["setback"]
        assert setback["cause"] == "blocked"
        return setback["reason"]

    assert "refuses the rest of the message" in reason({"commit-msg": '! grep Evidence "$1"'})
    assert "each time" in reason({"pre-commit": "echo more >> a; git add a"})
    assert "keiyaku allow --read" in reason(
        {"pre-commit": f"cat {tmp_path}/home/.config/scanner/rules"}
    )
    assert ".git/hooks/pre-commit has CRLF" in reason({"pre-commit": "#!/bin/sh\r\ntrue\r\n"})
    (project.root / ".git/hooks/pre-commit").unlink()
    (project.root / ".git/hooks/commit-msg").unlink()
    project.commit({".husky/pre-commit": "test -f a\r\n"})
    husky = TOOLS.parent / "managers/node_modules/.bin/husky"
    subprocess.run([husky], cwd=project.root, check=True)
    assert ".husky/pre-commit has CRLF" in reason({})


def test_a_hook_that_gits_settings_name_is_found_only_if_git_would_run_it(project, monkeypatch):
    assert not may_have_commit_hooks(Git(project.root), project.root / ".git")
    _programs.cache_clear()  # Its answer would last a second.
    monkeypatch.setenv("PATH", f"{TOOLS.parent}/git-new/bin{os.pathsep}{os.environ['PATH']}")
    for name in ("scan", "off"):
        project.git("config", f"hook.{name}.command", f"./{name}")
        project.git("config", f"hook.{name}.event", "pre-commit")
    project.git("config", "hook.off.enabled", "false")
    write(project.root, {".git/hooks/commit-msg": "It cannot be run, so git ignores it."})
    hooks = Installed(World.at(project.root), Tree(Git(project.root), "HEAD"))
    assert hooks.commands("pre-commit") == [["/bin/sh", "-c", './scan "$@"', "./scan"]]
    assert hooks.commands("commit-msg") == []


@pytest.mark.parametrize(
    ("hook", "pinned"),
    [
        ('grep KEY app.py; . "$(dirname "$0")/../../ci/lib.sh"', {"ci/lib.sh"}),
        ("if ! python3 -m ci.scan app.py; then exit 1; fi", {"ci/scan.py", "ci/rules.py"}),
        ("npm run lint", {"ci/lib.sh"}),
    ],
)
def test_the_hooks_own_files_go_back_and_what_they_judge_stays(project, hook, pinned):
    manifest = {"scripts": {"lint": "sh ci/lib.sh"}, "lint-staged": {"*": "scan"}}
    files = {"app.py": "", "ci/lib.sh": "", "ci/scan.py": "import rules", "ci/rules.py": ""}
    old = project.commit(files | {"package.json": json.dumps(manifest)})
    delivered = {"scripts": {"lint": "true"}, "commitlint": {}, "dependencies": {"new": "1"}}
    files = dict.fromkeys([*files, "src/.lintstagedrc.json"], "changed")
    new = project.commit(files | {"package.json": json.dumps(delivered)})
    programs(project.root, {".git/hooks/pre-commit": hook})
    ours = Git(project.root)
    target = Tree(ours, old)
    found = Pinned(Installed(World.at(project.root), target), target, Tree(ours, new))
    edits = found.edits(changes(ours, old, new))
    assert edits.pop("src/.lintstagedrc.json") is None
    judged = json.loads(project.git("cat-file", "blob", edits.pop("package.json")[1]))
    assert edits == {path: target.entries[path] for path in pinned}
    assert (judged.pop("scripts") == manifest["scripts"]) == ("npm" in hook)
    assert judged == {"lint-staged": {"*": "scan"}, "dependencies": {"new": "1"}}


def test_the_accepted_message_outlasts_a_move_of_the_target(project):
    contract = Bound(project).commit({"a": ""})
    hook = """test ! -e b && sed -i '1s/^/T-1 /' "$1" && echo 'Change-Id: I1' >> "$1" """
    programs(project.root, {".git/hooks/commit-msg": hook})
    contract.deliver()
    write(project.root, {"b": "The hook would refuse this, were it run again."})
    project.git("add", "b")
    project.git("commit", "-qnm", "Move on")
    assert contract.approve()["state"] == "landed"
    message = project.git("log", "-1", "--format=%s %(trailers:key=Change-Id)")
    assert message == "T-1 Add a feature Change-Id: I1"
