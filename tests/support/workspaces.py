"""Running a script on a commit, in a workspace or in a fresh checkout."""

import subprocess
import sys

from keiyaku import settings
from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.checks.execute import execute
from keiyaku.checks.model import Check
from keiyaku.contract.worktree import snapshot
from keiyaku.sandbox import places
from keiyaku.world import World
from support.project import write

# Everything that a check could tell of its checkout, but for its path and its times.
SURVEY = r"""
find . -name .git -prune -o -printf '%p %y %m %l\n' | sort
find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum
git status --porcelain --ignored; git rev-parse HEAD main; git for-each-ref; git stash list
git config --local --list; ls .git/hooks 2>/dev/null || true
ls -A ..; cat "$TMPDIR/left" 2>/dev/null || true
"""


def run(project, script, commit="main", *, fresh=False, hidden_dir=None, **check):
    """Returns the execution, and the setup commands that it took."""
    world = World.at(project.root)
    said = []
    context = CheckContext(
        world, settings.load(world), snapshot.tools(), said.append, branch="main"
    )
    base = Base(project.git("rev-parse", "main"), "main")
    directories = []
    if fresh:
        directories = ["."]  # A run that asks for directories never gets a workspace.
    done = execute(
        context,
        Check("check", script, **check),
        project.git("rev-parse", commit),
        base=base,
        directories=directories,
        hidden_dir=hidden_dir,
    )
    return done, [line.removeprefix("setup: ") for line in said]


def start(project, script, commit):
    """The same in a process of its own, to be killed."""
    code = (
        "import sys, pathlib; from support import project, workspaces;"
        "workspaces.run(project.Project(pathlib.Path(sys.argv[1])), *sys.argv[2:])"
    )
    tests = __file__.rsplit("/", 2)[0]
    return subprocess.Popen([sys.executable, "-c", code, project.root, script, commit], cwd=tests)


def delivery(project, files):
    """A commit on top of main, which stays where it is."""
    project.git("checkout", "-q", "--detach")
    write(project.root, files)
    project.git("add", "-f", "--", *files)
    project.git("commit", "-qm", "A delivery")
    commit = project.git("rev-parse", "HEAD")
    project.git("checkout", "-q", "main")
    return commit


def root_of(project):
    return places.workspaces_of(World.at(project.root))
