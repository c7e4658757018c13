"""All that git needs in one sandbox: the user's settings, the repository, and its own worktrees."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from keiyaku.errors import KeiyakuError
from keiyaku.git import config, private_place
from keiyaku.git.config import Setting
from keiyaku.git.discover import linked_worktrees
from keiyaku.git.untrusted import Untrusted
from keiyaku.git.worktree import Worktree, branch_of
from keiyaku.sandbox import places
from keiyaku.sandbox.git_view import user_settings
from keiyaku.sandbox.git_view.mirror import Mirror
from keiyaku.sandbox.model import Needs, Room, Rule

REFRESH_SECONDS = 1


class GitView:
    """Close it when the sandbox ends, so that the worker's last commits are imported."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._resources = ExitStack()
        self._refreshers: list[Callable[[], None]] = []
        self._refreshing = threading.Lock()
        self._closed = threading.Event()
        self._config_version = self._version_of_config()

    def open(self) -> list[Needs]:
        room = self._room
        git_dir = room.world.git_dir
        settings = user_settings.read(room)
        needs = [user_settings.needs(room, settings)]
        worktrees = []
        if git_dir and places.is_an_examiners(room.world, room.grant.workdir):
            needs.append(Needs(rules=[Rule("hide", git_dir)]))
        elif git_dir:
            worktrees = list(self._own_worktrees(git_dir))
            needs += [self._lend(worktree, settings) for worktree in worktrees]
            if room.can_remap or not _user_writes(room, git_dir):
                mirror = Mirror(room, git_dir)
                self._resources.callback(mirror.remove)
                self._refreshers.append(mirror.refresh)
                needs.append(mirror.make(settings))
            threading.Thread(target=self._keep_up, name="git view", daemon=True).start()
        lent = [worktree.path for worktree in worktrees]
        return [*needs, Needs(rules=[*_guards(room, lent), *_others_private_directories(room)])]

    def refresh(self) -> None:
        """Show the process what the user's git has done since, and the other way round."""
        with self._refreshing:
            for refresh in self._refreshers:
                # Whoever next reads the worktree meets the same failure, and reports it.
                with suppress(KeiyakuError, OSError):
                    refresh()

    def later_rules(self) -> list[Rule]:
        """For a process that starts now. The user may have added a credential since we looked."""
        room = self._room
        git_dir = room.world.git_dir
        if not git_dir or room.can_remap or _user_writes(room, git_dir):
            return []
        if self._version_of_config() == self._config_version:
            return []
        return [Rule("hide", git_dir / "config")]

    def close(self) -> None:
        self._closed.set()
        with self._refreshing, suppress(KeiyakuError, OSError):
            self._refreshers.clear()
            self._resources.close()

    def _version_of_config(self) -> str:
        git_dir = self._room.world.git_dir
        if not git_dir:
            return ""
        return Untrusted(git_dir).version("config")

    def _keep_up(self) -> None:
        while not self._closed.wait(REFRESH_SECONDS):
            self.refresh()

    def _own_worktrees(self, git_dir: Path) -> Iterator[Worktree]:
        top = self._room.world.worktrees.resolve()
        writable = {path.resolve() for path in self._room.grant.writable}
        own = {path for path in writable if path.is_relative_to(top)}
        if not own:
            return
        for admin, path in linked_worktrees(git_dir):
            if path in own:
                yield Worktree(git_dir, path, admin.name, branch_of(path.name))

    def _lend(self, worktree: Worktree, settings: list[Setting]) -> Needs:
        room = self._room
        private = worktree.private
        text = config.harmless_text(user_settings.usable(config.for_another_directory(settings)))
        format = config.format_of(settings)
        loan = private.lend(room.world.root, text, format, repoint=not room.can_remap)
        self._resources.callback(private.give_back, loan)
        self._refreshers.append(private.exchange)
        rules = [Rule("read", private.place), Rule("write", private.path)]
        if room.can_remap:
            rules.append(Rule("replace", worktree.path / ".git", private.pointer))
        return Needs(rules=rules)


def _user_writes(room: Room, git_dir: Path) -> bool:
    grant = room.grant
    return grant.by_user and any(git_dir.is_relative_to(path) for path in grant.writable)


def _guards(room: Room, lent: list[Path]) -> Iterator[Rule]:
    """The user's own git would obey what is in a `.git`, later and unconfined."""
    grant = room.grant
    if grant.by_user and not room.can_remap:
        return
    reviews = places.reviews_of(room.world).resolve()
    for directory in map(Path.resolve, grant.writable):
        if directory in lent or directory.is_relative_to(grant.place.resolve()):
            continue
        if directory.is_relative_to(reviews) and not room.can_remap:
            continue
        # A link must not open what it leads to.
        if os.path.exists(directory / ".git") and not (directory / ".git").is_symlink():
            yield Rule("protect", directory / ".git")


def _others_private_directories(room: Room) -> Iterator[Rule]:
    """Without remapping, a worktree's `.git` file leads there while another sandbox has it."""
    if room.can_remap:
        return
    top = room.world.worktrees.resolve()
    for path in map(Path.resolve, (room.grant.workdir, *room.grant.writable)):
        if top not in path.parents:
            continue
        names = path.relative_to(top).parts
        depth = 1
        if names[0].startswith(private_place.HELD):
            depth = 2
        place = top.joinpath(private_place.DIRECTORY, *names[:depth])
        place.mkdir(parents=True, exist_ok=True)
        yield Rule("read", place)
