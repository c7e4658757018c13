"""Putting Keiyaku into a host: skills in its skills folder, and tools by its own mechanism."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import registry
from keiyaku.akuma.providers.claude import provider
from keiyaku.akuma.providers.codex.provider import directory
from keiyaku.akuma.providers.opencode.provider import directories
from keiyaku.akuma.providers.pi import provider as pi
from keiyaku.errors import Fault, Refused
from keiyaku.system.files import write_atomically

HOSTS = ("claude", "codex", "opencode", "pi")
DATA = Path(__file__).parents[1] / "hosts"
SERVER = [sys.executable, "-P", "-m", "keiyaku", "mcp"]
MARK = "Installed by `keiyaku install`, which will overwrite it."
HOST_SECONDS = 120


def install(host: str) -> bool:
    """Whether anything changed."""
    program, files = _program(host), _files(host)
    for path in files:
        if path.exists() and not _is_ours(path):
            raise Refused("in-the-way", f"{path} is not Keiyaku's", "move it, and try again")
    stale = {
        path: text for path, text in files.items() if not path.exists() or path.read_bytes() != text
    }
    for path, text in stale.items():
        write_atomically(path, text)
    if host not in ("claude", "codex") or SERVER[0] in (known := _registered(host)):
        return bool(stale)
    if known:
        _mcp(host, program, "remove")
    _mcp(host, program, "add", "--", *SERVER)
    return True


def uninstall(host: str) -> bool:
    ours = [path for path in _files(host) if path.exists() and _is_ours(path)]
    if registered := host in ("claude", "codex") and bool(_registered(host)):
        _mcp(host, _program(host), "remove")
    for path in ours:
        path.unlink()
        with suppress(OSError):  # Only what is left empty.
            for parent in path.parents[: len(path.parents) - len(_folder(host).parts)]:
                parent.rmdir()
    return registered or bool(ours)


def _folder(host: str) -> Path:
    if host == "opencode":
        return directories(os.environ)[0]
    finders = {"claude": provider.directory, "codex": directory, "pi": pi.directory}
    return finders[host](os.environ)


def _files(host: str) -> dict[Path, bytes]:
    files = {}
    for skill in DATA.glob("skills/*/SKILL.md"):
        text = f"{skill.read_text(encoding='utf-8')}\n<!-- {MARK} -->\n"
        files[_folder(host) / skill.relative_to(DATA)] = text.encode()
    if host == "pi":
        source = (DATA / "pi/keiyaku.js").read_text(encoding="utf-8")
        source = source.replace('["keiyaku", "mcp"]', json.dumps(SERVER))
        files[_folder(host) / "extensions/keiyaku.js"] = f"// {MARK}\n{source}".encode()
    if host == "opencode":  # It reads this file beneath the user's opencode.json.
        keys = {"$schema": "https://opencode.ai/config.json"}
        server = {"mcp": {"keiyaku": {"type": "local", "command": SERVER}}}
        files[_folder(host) / "config.json"] = f"// {MARK}\n{json.dumps(keys | server)}\n".encode()
    return files


def _is_ours(path: Path) -> bool:
    return MARK.encode() in path.read_bytes()


def _program(host: str) -> Sequence[str]:
    """The user's own, if there is one; else the one that came with an SDK."""
    if found := shutil.which(host):
        return [found]
    return registry.find(host).locate(Archetype(name=host, provider=host), Path.home())[:1]


def _registered(host: str) -> list[str]:
    """Our server's command in the host's settings. They are only read: the host writes them."""
    is_claude = host == "claude"
    path = provider.state_file(os.environ) if is_claude else _folder(host) / "config.toml"
    if not path.exists():
        return []
    try:
        text = path.read_text(encoding="utf-8-sig")
        keys = json.loads(text) if is_claude else tomllib.loads(text)
    except ValueError as error:
        raise Refused("malformed", f"{path}: {error}") from error
    server = keys.get("mcpServers" if is_claude else "mcp_servers", {}).get("keiyaku")
    return [server.get("command", "")] if server else []


def _mcp(host: str, program: Sequence[str], verb: str, *rest: str) -> None:
    scope = ["--scope", "user"] if host == "claude" else []
    _folder(host).mkdir(parents=True, exist_ok=True)
    command = [*program, "mcp", verb, *scope, "keiyaku", *rest]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=HOST_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise Fault("host", f"`{host} mcp {verb}` did not end") from error
    if done.returncode:
        raise Fault("host", f"`{host} mcp {verb}` failed: {(done.stderr or done.stdout).strip()}")
