"""The keys that a worker can come by: in the caller's variables, and in the checkout's files."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from keiyaku import settings
from keiyaku.checks.included import INCLUDE, settled_stamp
from keiyaku.git.checkout import untracked
from keiyaku.git.ignored import is_env_file, unbuilt_files
from keiyaku.git.run import Git
from keiyaku.system import notes
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.secrets import SHORTEST, Secrets
from keiyaku.system.text import MIB
from keiyaku.world import World

MOST_FILES = 2000  # A checkout may hold a data set. Files of keys lie near the top.
LARGEST_FILE = MIB // 4

# A setting as a shell, JSON, YAML, TOML or an INI file would write it.
_SETTING = lazy_pattern(
    r"""(?<![\w.-])(?P<name>[\w.-]+)["']?[ \t]*[=:][ \t]*"""
    r"""(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?P<bare>[^\s"'{\[]\S*))"""
)
_SECRET_NAME = lazy_pattern(
    r"(?i)(.*(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET)KEY)"
    r"|(.*[_.-])?(KEY|KEY_BASE|PASS|PWD|PAT|AUTH|SALT|DSN|WEBHOOK(_URL)?))([_.-]?\d+)?"
)
_PUBLIC_NAME = lazy_pattern(r"(?i)PUBLIC|PUBLISHABLE")
_ISSUED_KEY = lazy_pattern(
    r"(sk|rk|gh[pousr]|github_pat|glpat|xox[abp]|hf|npm|whsec)[_-][\w-]{16,}|(AKIA|AIza)[\w-]{16,}"
)
_PASSWORD_IN_URL = lazy_pattern(r"://[^/:@\s]*:([^/@\s]+)@")
_PRIVATE_KEY = lazy_pattern(r"PRIVATE KEY-----(.*?)-----END", re.DOTALL)
_ONE_TOKEN = lazy_pattern(r"[\w+/=.-]{24,}")
_EXAMPLE_FILE = lazy_pattern(
    r"(?i)(.*[._-])?(example|sample|template|tmpl|dist|defaults)([._-].*)?"
)
_PLAIN_WORD = lazy_pattern(r"([A-Z]?[a-z]{1,20}|[A-Z]{1,20}|x+|X+)?(\d{0,4}|0+|123456\d*)")
_DUMMY_WORD = lazy_pattern(
    r"(?i)not|dev(elopment)?|test(ing)?|dummy|example|sample|fake|change\w*|replace\w*|placeholder"
    r"|your\w*|local|insecure|unsafe|todo|demo|xxx+|\w*(secret|password)\w*"
)


class Key(Struct, frozen=True):
    value: str
    name: str  # Such as `$API_KEY`, or `API_KEY (from .env)`.


def known_keys(world: World) -> list[Key]:
    """The longest comes first, in case one value is a part of another."""
    found = {}
    for value, name in Secrets(os.environ, *settings.forge_tokens(world)).names.items():
        for part in _parts(value):
            found[part] = f"${name}"
    for key in _keys_in_files(world):
        found.setdefault(key.value, key.name)
    return [Key(value, found[value]) for value in sorted(found, key=len, reverse=True)]


def _keys_in_files(world: World) -> list[Key]:
    """A data set takes long to search, so we note which files hold no key. No key is stored."""
    files = _files_of_keys(world.root)
    if not files:
        return []
    note = world.state / "keyless"
    known = notes.read(note, dict[str, str]) or {}
    keyless = {}
    found = []
    for file in files:
        stamp = ""
        with suppress(OSError):
            stamp = settled_stamp(os.stat(world.root / file))
        keys = []
        if not stamp or known.get(file) != stamp:
            keys = list(keys_in(file, _text_of(world.root / file)))
        if stamp and not keys:
            keyless[file] = stamp
        found += keys
    if keyless != known:
        with suppress(OSError):
            notes.write(note, keyless)
    return found


def keys_in(file: str, text: str) -> Iterator[Key]:
    """What looks like a secret in the text of a file of settings."""
    for setting in _SETTING.finditer(text):
        name = setting["name"]
        value = setting["double"] or setting["single"] or setting["bare"] or ""
        label = f"{name} (from {file})"
        for password in _PASSWORD_IN_URL.findall(value):
            if _could_be_a_key(password):
                yield Key(password, label)
        named_so = _SECRET_NAME.fullmatch(name) and not _PUBLIC_NAME.search(name)
        if _ISSUED_KEY.fullmatch(value) or (named_so and _could_be_a_key(value)):
            for part in _parts(value):
                yield Key(part, label)
    for body in _PRIVATE_KEY.findall(text):
        for part in _parts(body):
            yield Key(part, f"the private key in {file}")
    whole = text.strip()
    is_one_token = _ONE_TOKEN.fullmatch(whole) and "=" not in whole.rstrip("=")
    if is_one_token and re.search(r"(?i)key|token|secret|passw", file):
        yield Key(whole, f"the key in {file}")


def is_a_dummy_in_an_example(key: Key, path: str) -> bool:
    """A dummy is made of plain words, one of which says that it is not the real thing."""
    if not _EXAMPLE_FILE.fullmatch(path.rpartition("/")[2]):
        return False
    words = re.split(r"[\W_]+", key.value)
    if not all(_PLAIN_WORD.fullmatch(word) for word in words):
        return False
    return any(_DUMMY_WORD.fullmatch(word) for word in words)


def redact(world: World, text: str) -> str:
    if not text:
        return text
    for key in known_keys(world):
        text = text.replace(key.value, f"[{key.name}]")
    return text


def _could_be_a_key(value: str) -> bool:
    """A path or another variable only says where the key is."""
    is_a_path = re.fullmatch(r"(~|\.{1,2})/.*|/[a-z0-9_./-]+|[\w./-]+\.(json|pem|key)", value)
    refers = re.fullmatch(r"\$[A-Z_]+|\$[{(].*", value)
    return len(value) >= SHORTEST and not is_a_path and not refers


def _parts(value: str) -> list[str]:
    """A value of several lines is looked for line by line, since a copy may be indented."""
    lines = re.split(r"\n|\\n", value)
    if len(lines) == 1:
        return lines
    return [line.strip() for line in lines if _ONE_TOKEN.fullmatch(line.strip())]


def _files_of_keys(root: Path) -> list[str]:
    """The included files, and untracked ones such as `.env`, which a worker can read there."""
    entries = Git(root).fields("ls-files", "-z", "-o", "--directory")
    near_the_top = unbuilt_files(root, [entry.removesuffix("/") for entry in entries])
    env_files = [name for name, _ in islice(near_the_top, MOST_FILES) if is_env_file(name)]
    included = untracked(root, root / INCLUDE)
    included = [name for name in included if not re.search("node_modules/|site-packages/", name)]
    included.sort(key=lambda name: name.count("/"))
    return list(dict.fromkeys([*env_files, *included[:MOST_FILES]]))


def _text_of(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > LARGEST_FILE:
            return ""
        return os.fsdecode(path.read_bytes())
    except (FileNotFoundError, PermissionError):  # Then no worker can read it either.
        return ""
