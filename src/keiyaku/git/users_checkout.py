"""A checkout that the user works in: saving its uncommitted work, and what git runs from it."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec import Struct

from keiyaku.git import spare_index
from keiyaku.git.commits import private_commit, resolve, tree_of
from keiyaku.git.run import Git
from keiyaku.git.staging import stage_everything
from keiyaku.system.patterns import lazy_pattern

SAVED_REFS = "refs/keiyaku/saved"

_INCLUDE = lazy_pattern(r"include(if\..*)?\.path")
_COMMAND = lazy_pattern(
    r"(alias|pager)\..*|.*\.(fsmonitor|\w*editor|pager|askpass|\w*command|cmd|program|helper"
    r"|clean|smudge|process|textconv|driver|external|difffilter)"
)
_COMMON_HOOKS = """
    pre-commit prepare-commit-msg commit-msg post-commit pre-push pre-rebase post-checkout
    post-merge post-rewrite pre-merge-commit post-index-change reference-transaction pre-auto-gc
""".split()


class ObeyedByGit(Struct, frozen=True):
    """What git's configuration names, whether or not it exists."""

    settings: list[Path]
    programs: list[Path]  # With the directories of hooks.


class UsersCheckout(Struct, frozen=True):
    path: Path
    git_dir: Path
    admin: Path  # Holds its HEAD and index. For the main checkout, this is `git_dir`.

    @property
    def git(self) -> Git:
        return Git(self.path, GIT_DIR=str(self.admin), GIT_WORK_TREE=".")

    def save(self, left_out: Collection[str]) -> str | None:
        """Put the uncommitted work on a ref and name it. None if there is no such work."""
        head = resolve(self.git, "HEAD")
        with spare_index.copy_of_users(self.admin, self.path) as git:
            stage_everything(git, left_out)
            tree = git("write-tree")
        parents = []
        if head:
            parents.append(head)
            unchanged = tree == tree_of(self.git, head)
        else:
            unchanged = not self.git("ls-tree", tree)
        if unchanged:
            return None
        # It is named for its content, so the same work is saved once.
        ref = f"{SAVED_REFS}/{tree[:12]}"
        if not resolve(self.git, ref):
            commit = private_commit(self.git, tree, parents, "Your work, before a worker started")
            done = self.git.attempt("update-ref", ref, commit)
            if done.code and not resolve(self.git, ref):  # Two workers may start at once.
                self.git("update-ref", ref, commit)
        return ref

    def is_committed(self, name: str) -> bool:
        """Whether HEAD holds this file or directory just as it is on disk."""
        if not resolve(self.git, "HEAD") or not self.git("ls-tree", "HEAD", "--", name):
            return False
        if self.git("ls-files", "-o", "--", name):
            return False
        differs = ("diff-index", "--quiet", "--ignore-submodules=dirty", "HEAD", "--", name)
        return self.git.ask(*differs) is not None

    def obeyed_by_git(self) -> ObeyedByGit:
        found = ObeyedByGit(settings=[], programs=[])
        hooks = [self.git_dir / "hooks"]
        fields = self.git.fields("config", "-z", "--list", "--includes", "--show-origin")
        for origin, setting in zip(fields[::2], fields[1::2], strict=True):
            if not origin.startswith("file:"):
                continue
            file = self.path / origin.removeprefix("file:")
            key, _, value = setting.partition("\n")
            found.settings.append(file)
            if key == "core.hookspath":
                hooks.append(self.path / os.path.expanduser(value))
            elif _INCLUDE.fullmatch(key):  # Also one that is missing, or does not apply today.
                found.settings.append(file.parent / os.path.expanduser(value))
            elif _COMMAND.fullmatch(key):
                found.programs.extend(self._files_named_by(value))
        for directory in hooks:
            found.programs.extend(self._hooks_in(directory))
        return found

    def _files_named_by(self, command: str) -> Iterator[Path]:
        for word in re.split(r"""[\s"'!;&|()]+""", command):
            path = self.path / os.path.expanduser(word)
            if os.path.isfile(path):
                yield path

    def _hooks_in(self, directory: Path) -> Iterator[Path]:
        if directory.resolve() == self.path:
            yield from (directory / name for name in _COMMON_HOOKS)
            return
        yield directory
        if directory.is_dir():  # A hook is often a link to a script of the project's.
            yield from (hook for hook in directory.iterdir() if hook.is_symlink())
