import os
from pathlib import Path

from keiyaku.contract.worktree.ignored_work import MOST_BYTES
from support.contracts import Bound, ungated, verified
from support.hints import follow
from support.project import git, write

KEY = "q7Zr2mXv9LkP4tWb8NcY"


def test_ignored_work_is_named_when_a_check_fails_and_saved_at_the_landing(project):
    project.commit({".gitignore": "lib/\n"})
    contract = verified(project, "test -e lib/rates.py || test -e plain")
    contract.write({"lib/rates.py": "RATE = 2"})
    assert "lib/rates.py" in contract.deliver("--include-dirty", exit=1)["error"]["message"]

    contract.write({"app.py": "import lib.rates"})
    failed = contract.deliver("--include-dirty", exit=1)
    assert "without what git ignores: lib/rates.py" in failed["setback"]["reason"]

    contract.write({"plain": ""})
    receipt = project.run("deliver", contract.id, "--include-dirty").stdout
    ref = contract.status()["rescued"]
    assert f"saved on {ref}: lib/rates.py" in receipt
    assert project.git("show", f"{ref}:lib/rates.py") == "RATE = 2"
    assert project.git("ls-files", "lib") == ""
    assert not contract.path.exists()


def test_what_setup_or_a_build_made_is_neither_named_nor_saved(project):
    ignored = "generated/\nnode_modules/\nenv/\ntarget/\n*.pyc\n.env\nbuild/\ndist/\n"
    project.commit({".gitignore": ignored, ".worktreeinclude": ".env\n"})
    write(project.root, {".env": "A=1\n"})
    script = "mkdir generated; echo 1 > generated/same; echo 1 > generated/edited"
    project.settings(worktree={"create": [{"argv": ["sh", "-c", script]}]})
    built = ["node_modules/a/b.js", "env/pyvenv.cfg", "env/bin/x", "target/debug/x", "src/a.pyc"]
    built.append("target/CACHEDIR.TAG")
    made = {"generated/edited": "by hand", "generated/new": "", "src/build/steps.py": ""}
    made["dist/deploy.sh"] = "No build of this project makes a dist."
    contract = ungated(project).write(dict.fromkeys(built, "") | made | {"a": "1"})
    landed = contract.deliver("--include-dirty")
    saved = project.git("diff", "--name-only", "main", landed["rescued"]).split()
    assert saved == sorted(made)
    assert not any("outside git" in note for note in landed["notes"])


def test_secrets_and_nested_repositories_are_saved_outside_git(project):
    project.commit({".gitignore": ".env\n*.log\nthird/\n", ".worktreeinclude": ".env\n"})
    write(project.root, {".env": f"API_KEY={KEY}\n"})
    contract = Bound(project)
    contract.write({".env": f"API_KEY={KEY}\nNEW=1\n", "debug.log": KEY, "third/x/a": "mine"})
    git(contract.path / "third/x", "init", "-q")
    notes = project.json("abandon", contract.id)["notes"]
    (note,) = [note for note in notes if "outside git" in note]
    saved = Path(note.partition(", in ")[2].partition(": ")[0])
    assert (saved / ".env").read_text().endswith("NEW=1\n")
    assert (saved / "debug.log").read_text() == KEY
    assert (saved / "third/x/.git/HEAD").exists()
    assert project.git("show", f"{contract.status()['rescued']}:third/x/a") == "mine"
    assert KEY not in project.git("log", "--all", "-p")


def test_the_worktree_stays_while_it_holds_too_much_to_save(project):
    project.commit({".gitignore": "*.bin\n"})
    contract = ungated(project).write({"a": "1", "weights.bin": ""})
    os.truncate(contract.path / "weights.bin", MOST_BYTES + 1)
    receipt = project.run("deliver", contract.id, "--include-dirty").stdout
    assert "the worktree stays: its ignored files are too large to save" in receipt
    assert "weights.bin" in receipt

    contract.write({"weights.bin": None})
    follow(project, receipt, "contract/worktree/ignored_work: keiyaku reconcile")
    assert not contract.path.exists()
