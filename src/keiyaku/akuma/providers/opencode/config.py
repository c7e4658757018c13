"""A worker's configuration, laid over the user's own OpenCode settings."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from keiyaku.akuma.model.records import Birth
from keiyaku.akuma.providers import loose_json, vendors
from keiyaku.akuma.providers.loose_json import Json
from keiyaku.akuma.providers.programs import home_directory
from keiyaku.akuma.providers.stdio_agent import AgentError

VARIABLE = "OPENCODE_CONFIG_CONTENT"
IGNORED = ("node_modules", "package.json", "package-lock.json", "bun.lock", ".gitignore")
HARMLESS = ("read", "grep", "glob", "list", "todowrite", "skill")


def variables(
    birth: Birth, instructions: Path, env: Mapping[str, str], route: Json
) -> dict[str, str]:
    """`route` holds settings that lead the model's calls through the sandbox's proxy."""
    try:
        theirs = loose_json.table(loose_json.loads(env.get(VARIABLE) or "{}"))
    except ValueError as error:
        raise AgentError(f"${VARIABLE} is not JSON: {error}") from error
    ours = _merged(_ours(birth, instructions), route)
    return {VARIABLE: json.dumps(_merged(theirs, ours))}


def prepare(workdir: Path, env: Mapping[str, str]) -> None:
    """Write the .gitignore that OpenCode wants in each directory of settings.

    OpenCode dies if that file is missing and the directory is read-only, as it is in the sandbox.
    The file hides itself from git.
    """
    for directory in _settings_directories(workdir, env):
        if not directory.is_symlink():  # A worker could have aimed it anywhere.
            with suppress(OSError), (directory / ".gitignore").open("x") as file:
                file.write("\n".join(IGNORED))


def _settings_directories(workdir: Path, env: Mapping[str, str]) -> list[Path]:
    directories = []
    for path in (workdir, *workdir.parents):
        directories.append(path / ".opencode")
        if (path / ".git").exists():
            break
    directories.append(home_directory(env) / ".opencode")
    if env.get("OPENCODE_CONFIG_DIR"):
        directories.append(Path(env["OPENCODE_CONFIG_DIR"]))
    return directories


def _ours(birth: Birth, instructions: Path) -> Json:
    archetype = birth.archetype
    agent = {}
    config: Json = {
        "autoupdate": False,
        # Snapshots would copy the working tree for each worker, only to serve OpenCode's undo.
        "snapshot": False,
        # Without this, a denial ends the turn with no answer.
        "experimental": {"continue_loop_on_deny": True},
    }
    if archetype.system_prompt_mode == "replace":
        agent["prompt"] = f"{{file:{instructions}}}"
    else:
        config["instructions"] = [str(instructions)]
    rules = _rules(birth)
    if rules:
        config["permission"] = rules  # These hold for its subagents.
    if agent or rules:
        # An agent's own rules come last, and the last match wins.
        config["agent"] = {"keiyaku": {"mode": "primary", "permission": rules, **agent}}
        config["default_agent"] = "keiyaku"
    options = {}
    if archetype.base_url:
        options["baseURL"] = archetype.base_url
    if archetype.api_key_env:
        options["apiKey"] = f"{{env:{archetype.api_key_env}}}"
    if options:
        config["provider"] = {vendors.of_model(archetype.model): {"options": options}}
    return config


def _rules(birth: Birth) -> Json:
    """The permissions of an unconfined worker.

    OpenCode's `plan` mode cannot serve for a read-only worker, because it still runs any command.
    """
    if birth.mode == "confined":
        return {}
    if birth.readonly:
        rest = "deny"
    elif birth.mode == "guarded":
        rest = "ask"
    else:
        return {}
    secrets = {"*": "allow", "*.env": rest, "*.env.*": rest, "*.env.example": "allow"}
    return {"*": rest, **dict.fromkeys(HARMLESS, "allow"), "read": secrets, "question": "deny"}


def _merged(under: Json, over: Json) -> Json:
    merged = dict(under)
    for key, value in over.items():
        match merged.get(key), value:
            case dict(below), dict():
                value = _merged(below, value)
            case list(below), list():
                value = below + value
        merged[key] = value
    return merged
