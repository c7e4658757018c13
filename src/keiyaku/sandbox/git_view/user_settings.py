"""The user's git settings as one file in the private home, with includes resolved outside."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from keiyaku.git import config
from keiyaku.git.config import Setting
from keiyaku.git.run import Git
from keiyaku.sandbox.model import Needs, Room, Rule

# Commits are signed when they land, and housekeeping would outlive the sandbox.
FIXED = {
    "commit.gpgSign": "false",
    "tag.gpgSign": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
# Each setting that names a file, and the name that git looks for when it is not set.
_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}
_IDENTITY = ("user.", "author.", "committer.")


def read(room: Room) -> list[Setting]:
    if not room.world.git_dir and not shutil.which("git"):  # Workers outside git do not need it.
        return []
    env = {
        name: value
        for name, value in room.user_env.items()
        if name in ("HOME", "XDG_CONFIG_HOME") or name.startswith("GIT_CONFIG_")
    }
    return config.read(Git(room.world.git_dir or Path("/"), **env))


def usable(settings: Iterable[Setting]) -> list[Setting]:
    """Without those that name a file of which the private home has a copy."""
    return [each for each in settings if not _is_copied(each)]


def needs(room: Room, settings: list[Setting]) -> Needs:
    everywhere = []
    for each in usable(settings):
        if each.key == "core.hookspath":  # The user's hooks for all repositories are out of sight.
            continue
        if not each.is_the_repositorys or each.key.startswith(_IDENTITY):
            everywhere.append(each)
    files = {".gitconfig": config.harmless_text(everywhere), **_named_files(room, settings)}

    env = {"GIT_CONFIG_PARAMETERS": " ".join(f"'{key}={value}'" for key, value in FIXED.items())}
    env["GIT_CONFIG_NOSYSTEM"] = "1"
    if "GIT_CONFIG_GLOBAL" in room.user_env:
        env["GIT_CONFIG_GLOBAL"] = str(room.home / ".gitconfig")
    for name in room.user_env:
        if name.startswith(("GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_")):
            env[name] = ""  # What is harmless in them is in the file.

    rules = []
    if room.can_remap or not room.grant.by_user:
        secret = {each.origin for each in settings if each.origin and each.is_credential}
        rules = [Rule("hide", Path(name)) for name in secret if not _is_mirrored(room, Path(name))]
    return Needs(rules=rules, home_files=files, env=env)


def _is_mirrored(room: Room, file: Path) -> bool:
    git_dir = room.world.git_dir
    return room.can_remap and git_dir is not None and file.resolve().is_relative_to(git_dir)


def _is_copied(setting: Setting) -> bool:
    return setting.key in _FILES and setting.value.startswith(("/", "~/"))


def _named_files(room: Room, settings: list[Setting]) -> dict[str, bytes]:
    base = Path(room.user_env.get("XDG_CONFIG_HOME") or room.user_home / ".config")
    sources = {name: base / "git" / name for name in _FILES.values()}
    for each in filter(_is_copied, settings):
        sources[_FILES[each.key]] = config.expand(each.value, room.user_home)
    files = {}
    for name, source in sources.items():
        # A project's own file could be a link to a secret.
        in_project = source.is_relative_to(room.world.root)
        if in_project and not source.resolve().is_relative_to(room.world.root):
            continue
        with suppress(OSError):
            files[f".config/git/{name}"] = source.read_bytes()
    return files
