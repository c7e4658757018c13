"""The settings of our MCP server in Codex's config.toml that `codex mcp add` cannot write."""

import json
import os
import re
import tomllib
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from keiyaku import settings
from keiyaku.akuma.create import archetypes
from keiyaku.akuma.model.variables import ACTOR_VARIABLE, MAILBOX_VARIABLE
from keiyaku.errors import Refused
from keiyaku.system.files import write_atomically
from keiyaku.world import World

# Codex gives a server only a few variables, such as HOME and PATH, and those that `env_vars`
# names. It takes no globs there, and passes over a name that is not set.
USUAL_VARIABLES = f"""
    KEIYAKU_HOME KEIYAKU_SANDBOX KEIYAKU_BWRAP KEIYAKU_AKUMA {MAILBOX_VARIABLE} {ACTOR_VARIABLE}
    ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL CLAUDE_CODE_OAUTH_TOKEN
    CLAUDE_CONFIG_DIR OPENAI_API_KEY OPENAI_BASE_URL CODEX_API_KEY CODEX_HOME GEMINI_API_KEY
    GOOGLE_API_KEY OPENROUTER_API_KEY OPENCODE_CONFIG OPENCODE_CONFIG_DIR PI_CODING_AGENT_DIR
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS
    XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME
    SSH_AUTH_SOCK GH_TOKEN GITHUB_TOKEN GH_HOST GNUPGHOME GIT_CONFIG_GLOBAL GIT_SSH_COMMAND
    VIRTUAL_ENV CONDA_PREFIX PYTHONPATH PYENV_ROOT NVM_DIR NODE_PATH JAVA_HOME GOROOT GOPATH
    CARGO_HOME RUSTUP_HOME
""".split()
# Names like these are added if they are set when `keiyaku install` runs.
VARIABLE_FAMILIES = """
    *_API_KEY *_BASE_URL ANTHROPIC_* OPENAI_* AWS_* AZURE_* GOOGLE_* CLOUD_ML_* CLAUDE_CODE_USE_*
    PIP_* UV_* NPM_CONFIG_* npm_config_* CARGO_* GOPROXY GOPRIVATE GOFLAGS
""".split()
# Codex starts its first turn without any server that takes longer than this to start. Its own
# limit is one second, which ours often misses. The key is not a server's, so it goes at the top.
GRACE_KEY = "mcp_optional_startup_grace_ms"
GRACE_MS = 15_000
GRACE_LINE = f"{GRACE_KEY} = {GRACE_MS} # Added by `keiyaku install`.\n"


def complete(path: Path, world: World, tool_seconds: int) -> bool:
    """Add what our server's table lacks, and keep what the user chose. Returns whether it did."""
    text = path.read_bytes().decode()
    expected = _parse(text)
    server = expected["mcp_servers"]["keiyaku"]
    defaults = {
        # `codex exec` has nobody to ask, so it refuses any tool that would need approval.
        "default_tools_approval_mode": "approve",
        "tool_timeout_sec": tool_seconds,
    }
    changes: dict[str, Any] = {key: value for key, value in defaults.items() if key not in server}
    passed = server.get("env_vars", [])
    missing = [name for name in _variables(world) if name not in passed]
    if missing:
        changes["env_vars"] = [*passed, *missing]
    server.update(changes)
    edited = _with_keys(text, changes)
    if GRACE_KEY not in expected:
        changes[GRACE_KEY] = GRACE_MS
        expected[GRACE_KEY] = GRACE_MS
        edited = GRACE_LINE + edited.removeprefix("\ufeff")
    if not changes:
        return False

    if not _says(edited, expected):
        message = f"{path}: cannot add {', '.join(changes)} to [mcp_servers.keiyaku]"
        raise Refused("malformed", message, "run `keiyaku uninstall codex`, and install again")
    _write(path, edited)
    return True


def remove_grace(path: Path) -> None:
    """`codex mcp remove` takes away the server's table, and would leave this line."""
    text = path.read_bytes().decode()
    if GRACE_LINE in text:
        _write(path, text.replace(GRACE_LINE, "", 1))


def _write(path: Path, text: str) -> None:
    real = path.resolve()  # It may be a link into the user's dotfiles.
    write_atomically(real, text.encode(), real.stat().st_mode & 0o777)


def _variables(world: World) -> list[str]:
    """Names only. No value is ever written to the file."""
    globs = [*VARIABLE_FAMILIES, *settings.openings(world).variables]
    found = {name for name in os.environ if any(fnmatchcase(name, glob) for glob in globs)}
    found.update(name for name in globs if name.isidentifier())
    temporal = settings.temporal(world)
    if temporal and temporal.api_key_env:
        found.add(temporal.api_key_env)
    for name in archetypes.defined(world):
        with suppress(Refused):  # No worker of a faulty or untrusted archetype would start.
            key = archetypes.find(world, name).api_key_env
            if key:
                found.add(key)
    return list(dict.fromkeys([*USUAL_VARIABLES, *sorted(found)]))


def _with_keys(text: str, keys: dict[str, Any]) -> str:
    """Edit the text itself, since writing the file anew would lose the user's comments."""
    heading = re.search(r"(?m)^[ \t]*\[mcp_servers\.\"?keiyaku\"?\].*\n", text)
    if not heading:
        return text
    before = text[: heading.end()]
    after = text[heading.end() :]
    next_heading = re.search(r"(?m)^[ \t]*\[", after)
    end = len(after)
    if next_heading:
        end = next_heading.start()
    table = after[:end]
    if "env_vars" in keys:
        table = re.sub(r"(?m)^[ \t]*env_vars[ \t]*=[ \t]*\[[^\]]*\].*\n?", "", table)
    added = "".join(f"{key} = {_as_toml(value)}\n" for key, value in keys.items())
    return before + added + table + after[end:]


def _as_toml(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_toml, value))}]"
    if isinstance(value, dict):  # An entry of `env_vars` may be a table.
        pairs = [f"{json.dumps(key)} = {_as_toml(entry)}" for key, entry in value.items()]
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value)


def _parse(text: str) -> dict[str, Any]:
    return tomllib.loads(text.removeprefix("\ufeff"))


def _says(text: str, expected: dict[str, Any]) -> bool:
    try:
        return _parse(text) == expected
    except tomllib.TOMLDecodeError:
        return False
