"""The user's git settings, without what could hold or fetch a credential."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from keiyaku.git.run import Git
from keiyaku.system.patterns import lazy_pattern

# Any other section may be some tool's, with its token in it.
_SECTIONS = frozenset(
    """add advice alias am apply author blame branch checkout clean color column commit committer
    core diff extensions feature fetch filter format grep hook i18n index init lfs log mailmap merge
    notes pack protocol pull push rebase remote rerere safe stash status submodule tag url user
    versionsort""".split()
)
# These name programs and places outside the sandbox, or send git's writes there.
_OUTSIDE = lazy_pattern(
    r"core\.(sshcommand|askpass|gitproxy|fsmonitor)|init\.templatedir|lfs\.storage|commit\.template"
)
_SECRET_KEY = lazy_pattern(r".*\.[^.]*(token|pass|secret|extraheader|apikey|cookie)[^.]*")
_LOGIN = lazy_pattern(r"(?<=://)[^/\s]*:[^/\s]*@|(?:(?<=https://)|(?<=http://))[^/\s]+@")
# These describe one git directory, and would be wrong for another.
_LAYOUT = lazy_pattern(
    r"extensions\..*|index\.sparse"
    r"|core\.(bare|worktree|repositoryformatversion|sparsecheckout(cone)?|splitindex)"
)
_REPOSITORY_SCOPES = ("local", "worktree")
COMMIT_HOOKS = ("pre-commit", "commit-msg")


class Setting(Struct, frozen=True):
    scope: str
    origin: str  # A file's name, or empty.
    key: str
    value: str

    @property
    def is_the_repositorys(self) -> bool:
        return self.scope in _REPOSITORY_SCOPES

    @property
    def is_credential(self) -> bool:
        """Whether the file that holds it has to be kept out of sight."""
        if self.key.startswith("credential.") and self.value.startswith("!"):
            return True
        return bool(_SECRET_KEY.fullmatch(self.key) or _LOGIN.search(f"{self.key} {self.value}"))


def read(git: Git, *options: str) -> list[Setting]:
    """Every setting that holds there, with what its includes bring in."""
    listing = ("--list", "-z", "--includes", "--show-scope", "--show-origin")
    fields = git.fields("config", *options, *listing)
    found = []
    for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        key, has_value, value = entry.partition("\n")
        if not has_value:
            value = "true"
        file = ""
        if origin.startswith("file:"):
            file = str(git.directory / origin.removeprefix("file:"))
        found.append(Setting(scope, file, key, value))
    return found


def hooks_directory(settings: Iterable[tuple[str, str]], root: Path, git_dir: Path) -> Path:
    named = dict(settings).get("core.hookspath")
    if named is None:
        return (git_dir / "hooks").resolve()
    return (root / os.path.expanduser(named or os.devnull)).resolve()


def may_have_commit_hooks(git: Git, git_dir: Path) -> bool:
    """A cheap look. A directory in the checkout may have hooks on another branch than this."""
    if git.hook_settings() or (git_dir / "hooks").is_symlink():
        return True
    return any(os.path.exists(git_dir / "hooks" / event) for event in COMMIT_HOOKS)


def for_another_directory(settings: Iterable[Setting]) -> list[Setting]:
    """The repository's own settings, as far as they suit a checkout with its own git directory."""
    return [
        each for each in settings if each.is_the_repositorys and not _LAYOUT.fullmatch(each.key)
    ]


def format_of(settings: Iterable[Setting]) -> bytes:
    """What a new git directory has to say in order to share this one's objects."""
    text = b"[core]\n\tbare = false\n\tlogAllRefUpdates = true\n"
    for each in settings:
        if each.key == "extensions.objectformat":
            return text + b"\trepositoryFormatVersion = 1\n" + harmless_text([each])
    return text + b"\trepositoryFormatVersion = 0\n"


def harmless_text(settings: Iterable[Setting]) -> bytes:
    """A configuration file with those of the settings that give no access to anything."""
    lines = []
    for each in filter(_is_harmless, settings):
        section, _, rest = each.key.partition(".")
        subsection, has_subsection, name = rest.rpartition(".")
        if has_subsection:
            section += f" {_quoted(subsection)}"
        lines.append(f"[{section}]\n\t{name} = {_quoted(_LOGIN.sub('', each.value))}\n")
    return os.fsencode("".join(lines))


def expand(value: str, home: Path) -> Path:
    if value.startswith("~/"):
        return home / value.removeprefix("~/")
    return Path(value)


def _is_harmless(setting: Setting) -> bool:
    key = setting.key
    if key.partition(".")[0] not in _SECTIONS or _OUTSIDE.fullmatch(key):
        return False
    if key.startswith("alias.") and setting.value.startswith("!"):  # A script can hold anything.
        return False
    return not (_SECRET_KEY.fullmatch(key) or _LOGIN.search(key))


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
