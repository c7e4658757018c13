"""A checkout that stands as if the user had staged a change and typed `git commit`.

Setup has run the delivery's code in it, so git itself runs there only in the sandbox.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.checks import execute
from keiyaku.checks.base import Base
from keiyaku.checks.commit_hooks.installed import Installed
from keiyaku.checks.commit_hooks.pinned import Pinned
from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import DEFAULT_TIMEOUT
from keiyaku.errors import Fault
from keiyaku.git.commits import changes, private_commit
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree
from keiyaku.git.untrusted import Untrusted
from keiyaku.sandbox.model import Needs, Rule
from keiyaku.sandbox.site import Site
from keiyaku.system.bounded import Finished
from keiyaku.system.text import one_line

MESSAGE = ".git/COMMIT_EDITMSG"
# Whoever delivered, or started the queue, may have had one of these set.
_SWITCHES = r"(.*_)?(SKIP|NO_?VERIFY)(_.*)?|(HUSKY|LEFTHOOK|OVERCOMMIT).*|PRE_COMMIT_ALLOW.*"
# The index has the delivery's version of a pinned file, for a scan to read. Git must not notice
# that the checkout has the target's, or pre-commit and lint-staged would put that aside.
_STAGE = """
git read-tree --reset -u "$1"
git update-ref --no-deref HEAD "$2"
git read-tree --reset "$3"
git update-index -z --assume-unchanged --stdin < ../pinned
"""
_WRITE_EDITS = """
test "$2" = staged || git add -u
git diff-index --cached -p --binary --no-color "$1" > ../edits
"""
# As git does, a shell takes a file that has no `#!` line for a script.
_AS_GIT_DOES = 'GIT_INDEX_FILE=.git/index GIT_EDITOR=: GIT_PREFIX= exec "$@"'
_DID_NOT_START = r"""(?mx)
    ^An\ (unexpected\ )?error\ has\ occurred:.* | ^Executable\ `.*`\ not\ found
  | ^`pre-commit`\ not\ found.* | .*No\ module\ named\ '?pre_commit.*
  | ^No\ \.pre-commit-config\.yaml\ file\ was\ found | ^Can't\ find\ lefthook\ in\ PATH
  | .*(npx\ canceled\ due\ to\ missing\ packages|could\ not\ determine\ executable\ to\ run).*
  | .*(\[ENOENT\]|\(ENOENT\)|spawn\ \S+\ ENOENT).*"""
_NOT_RUNNABLE = (126, 127)


class HookRun(Struct, frozen=True):
    command: str
    done: Finished
    obstacle: str = ""  # Why it gave no verdict.

    @property
    def passed(self) -> bool:
        return self.done.exit_code == 0 and not self.obstacle


class Stage:
    def __init__(
        self,
        context: CheckContext,
        hooks: Installed,
        site: Site,
        tree: Path,
        staged: str,
        redact: Callable[[str], str],
    ) -> None:
        self._redact = redact
        self._context = context
        self._hooks = hooks
        self._site = site
        self._staged = staged
        self._room = Untrusted(tree.parent)

    def run(self, event: str, *arguments: str) -> HookRun:
        """The run of the first hook that does not pass, or else of the last. There must be one."""
        for argv in self._hooks.commands(event):
            walls: list[str] = []
            done = self._site.run(
                ["/bin/sh", "-c", _AS_GIT_DOES, "sh", *argv, *arguments],
                DEFAULT_TIMEOUT,
                self._context.cancelled,
                on_wall=walls.append,
            )
            done = replace(done, output=self._redact(done.output))
            obstacle = self._redact(_obstacle(done, walls))
            if done.exit_code and not walls:
                obstacle = _windows_line_ends(self._hooks, event) or obstacle
            run = HookRun(argv[-1].removeprefix("./"), done, obstacle)
            if not run.passed:
                break
        return run

    def edits(self, *, only_staged: bool) -> str:
        """What the hooks have changed so far, as a patch."""
        which = "all"
        if only_staged:
            which = "staged"
        self.shell(_WRITE_EDITS, self._staged, which)
        with self._room.open("edits") as file:
            return os.fsdecode(file.read())

    @property
    def message(self) -> str:
        return self._room.read(f"tree/{MESSAGE}").decode(errors="replace")

    def write_message(self, message: str) -> None:
        self._room.write(f"tree/{MESSAGE}", message.encode())

    def shell(self, script: str, *arguments: str) -> None:
        argv = ["/bin/sh", "-ec", script, "sh", *arguments]
        done = self._site.run(argv, DEFAULT_TIMEOUT, self._context.cancelled)
        if done.exit_code != 0:
            raise Fault("git", f"git failed in the hooks' checkout: {one_line(done.output, 500)}")


@contextmanager
def staged(
    context: CheckContext, hooks: Installed, base: Base, tree: str, redact: Callable[[str], str]
) -> Iterator[Stage]:
    """HEAD is detached at `base`, and `tree` is staged."""
    git = Git(context.world.require_git())
    merged = Tree(git, tree)
    pinned = Pinned(hooks, Tree(git, base.commit), merged)
    edits = pinned.edits(changes(git, base.commit, tree))
    commit = private_commit(git, merged.edited(edits), [base.commit], "The change, for the hooks")
    context.keep(commit)
    # A hook would fail on a staged file that is not there.
    index = merged.edited({path: None for path, entry in edits.items() if not entry})
    context.keep(index)
    differing = [path for path, entry in edits.items() if entry and path in merged.entries]

    with execute.prepared(context, [], commit, base=base) as place:
        checkout = place.grant.workdir
        room = checkout.parent
        env = {
            name: value for name, value in place.env.items() if not re.fullmatch(_SWITCHES, name)
        }
        needs = Needs(rules=[Rule("read", path) for path in hooks.outside])
        grant = replace(place.grant, writable=[room], programs=hooks.programs, needs=needs)
        Untrusted(room).write("pinned", b"".join(os.fsencode(f"{path}\0") for path in differing))
        Untrusted(grant.place).remove("home/.config/husky")  # Setup could turn husky off there.
        with execute.site_for(context.world, grant, env) as site:
            stage = Stage(context, hooks, site, checkout, index, redact)
            stage.shell(_STAGE, commit, base.commit, index)
            hooks.furnish(Untrusted(room), checkout)
            yield stage


def _windows_line_ends(hooks: Installed, event: str) -> str:
    """A shell takes the CR for a part of a word, and its complaint does not show that."""
    for name in hooks.starts_of(event):
        if (hooks.read(name) or "").partition("\n")[0].endswith("\r"):
            return f"{name} has CRLF line ends, and a script needs LF"
    return ""


def _obstacle(done: Finished, walls: Sequence[str]) -> str:
    if walls:
        return "; ".join(walls)
    if done.exit_code is None:
        return "it timed out"
    said = re.search(_DID_NOT_START, done.output)
    if said and (done.exit_code or "lefthook" in said[0]):  # Lefthook's script then exits with 0.
        return one_line(said[0], 300)
    if done.exit_code in _NOT_RUNNABLE:
        lines = re.findall(r"(?i).*(?:not found|no such file|permission denied).*", done.output)
        return one_line(f"exit {done.exit_code}: {''.join(lines[:1])}", 300).removesuffix(":")
    return ""
