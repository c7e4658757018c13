"""Whatever has happened in a workspace, a check finds there what it finds in a clean checkout."""

import random
import subprocess

import pytest

from keiyaku.checks.workspaces import tender
from keiyaku.errors import Refused
from support import workspaces
from support.project import Project, wait_until, write
from support.workspaces import SURVEY

ROUNDS = 10
INSTALL = """
if grep -q broken lock; then exit 1; fi
mkdir -p deps/a/b src/deps; cp lock deps/a/b/lib; cp lock src/deps/lib; ln -s a/b deps/link
cat .env > deps/env; echo pinned >> pins; rm -f obsolete; chmod 555 deps/a/b
git config core.hooksPath deps/hooks; echo setup > "$TMPDIR/left"
"""
STEPS = [
    {"argv": ["sh", "-ec", INSTALL], "inputs": ["lock"]},
    {"argv": ["sh", "-ec", "cat *.txt > deps/second; echo 2 >> deps/env"], "inputs": ["*.txt"]},
    {"argv": ["sh", "-c", "cat src/a > built 2>&1 || true"]},
]
EDITS = [
    "echo $N > src/a",
    "echo $N > src/new$N",
    "rm -rf src/b; mkdir src/b; echo $N > src/b/inner",
    "rm -rf src/b; ln -s ../lock src/b",
    "rm -rf src/deep",
    "chmod +x src/a",
    "echo $N > lock",
    "echo broken > lock",
    "echo $N > more.txt",
    "echo $N > pins",
    "echo $N > obsolete",
    "echo '*.c text eol=crlf' > .gitattributes",
    "echo src/a >> .gitignore",
    "mkdir -p deps; echo $N > deps/delivered",
    "rm -f .env; echo delivered > .env; git add -f .env",
    "rm -rf data; ln -s src data; git add -f data",
]
DAMAGE = [
    "echo junk > junk; mkdir -p out/deep; echo junk > out/deep/junk; chmod 500 out/deep out",
    "touch -r src/a ref; echo X > src/a; touch -r ref src/a",
    "chmod 755 deps/a/b; touch -r deps/env ref; sed -i s/./X/ deps/env; touch -r ref deps/env",
    "chmod -R u+w deps; rm -rf deps",
    "chmod -R u+w deps; echo evil > deps/a/b/lib; echo evil > deps/a/new",
    "mv src moved; ln -s moved src",
    "mv src/deep swap; mv deps/a src/deep; mv swap deps/a",
    "chmod 700 src; chmod 600 lock; chmod 0 src/deep",
    "echo evil > .env; rm -rf data",
    "echo evil > pins; echo evil > obsolete",
    "git tag evil; git config user.evil 1; git rm -q --cached lock; mkdir .git/hooks",
    "echo evil > lib/README.md; git -C lib tag evil",
    "mkfifo pipe; ln lock hard; echo evil > ../beside; echo evil > $TMPDIR/left",
    "chmod -R u+w .; cd ..; mv tree gone; ln -s gone tree",
]


@pytest.fixture(params=["bubblewrap", "nono", "off"])
def anywhere(request, project, monkeypatch):
    if request.param == "off":
        project.user_settings(sandbox="off")
    else:
        monkeypatch.setenv("KEIYAKU_SANDBOX", request.param)
    monkeypatch.setattr(tender, "start", lambda *_: None)  # The sequence is to repeat exactly.
    return request.param


def deliver(project, bench, rng):
    script = "git checkout -qf --detach main; git clean -qfdx"
    for edit in rng.sample(EDITS, rng.choice([1, 1, 2])):
        script += f"; N={rng.randrange(10)}; {edit}"
    script += "; git add -A; git commit -q --allow-empty -m Edit; git rev-parse HEAD"
    done = subprocess.run(["sh", "-c", script], cwd=bench, capture_output=True, text=True)
    return done.stdout.strip()


def outcome(project, script, commit, **options):
    try:
        done, _ = workspaces.run(project, script, commit, **options)
    except Refused as refusal:
        return refusal.code
    return done.exit_code, done.output


def kill_a_run(project, commit, damage, rng):
    busy = workspaces.root_of(project) / "0/busy"
    mark = rng.choice([busy, busy.parent / "run/room", busy.parent / "run/room/ready"])
    process = workspaces.start(project, f"set +e; ({damage}); : > ../ready; sleep 600", commit)
    wait_until(lambda: mark.exists() or process.poll() is not None)
    process.kill()
    process.wait()


@pytest.mark.confined
def test_every_verdict_is_that_of_a_clean_checkout(project, anywhere, tmp_path):
    rng = random.Random(anywhere)
    files = dict.fromkeys(["lock", "a.txt", "pins", "obsolete", "src/a", "src/b"], "0\n")
    files |= {"src/deep/x.c": "0\n", ".worktreeinclude": ".env\ndata/\n"}
    project.commit(files | {".gitignore": "deps/\n.env\ndata\n"})
    if anywhere == "off":
        library = Project.create(tmp_path / "library")
        project.git("-c", "protocol.file.allow=always", "submodule", "add", library.root, "lib")
        project.git("commit", "-qm", "Add a library")
    write(project.root, {".env": "0\n", "data/one": "0\n"})
    project.settings(worktree={"create": STEPS[: rng.choice([2, 3])]})
    bench = tmp_path / "bench"
    project.git("worktree", "add", "-q", "--detach", bench)

    for number in range(ROUNDS):
        commit = deliver(project, bench, rng)
        damage = "; ".join(rng.sample(DAMAGE[:-1], 3) + DAMAGE[-1:] * (rng.random() < 0.1))
        if number % 5 == 3:
            kill_a_run(project, commit, damage, rng)
        script = f"set +e; {SURVEY}\n({damage}) >/dev/null 2>&1; grep -q '[0-4]' src/a"
        hidden = rng.random() < 0.2
        warm = outcome(project, script, commit, hidden=hidden)
        assert warm == outcome(project, script, commit, hidden=hidden, fresh=True), number
        if warm != "setup-failed" and rng.random() < 0.3:
            project.git("update-ref", "refs/heads/main", commit)
        if rng.random() < 0.15:
            write(project.root, {rng.choice([".env", "data/two"]): f"{number}\n"})
    assert (workspaces.root_of(project) / "0/note").exists()
