"""A worker's configuration, laid over the user's own OpenCode settings."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from keiyaku.akuma.model.records import Birth
from keiyaku.akuma.providers import vendors
from keiyaku.akuma.providers.stdio_agent import Json, Rebuff

VARIABLE = "OPENCODE_CONFIG_CONTENT"
IGNORED = ("node_modules", "package.json", "package-lock.json", "bun.lock", ".gitignore")
HARMLESS = ("read", "grep", "glob", "list", "todowrite", "skill")


def variables(birth: Birth, instructions: Path, env: Mapping[str, str]) -> dict[str, str]:
    try:
        theirs = vendors.table(vendors.loads(env.get(VARIABLE) or "{}"))
    except ValueError as error:
        raise Rebuff(f"${VARIABLE} is not JSON: {error}") from error
    return {VARIABLE: json.dumps(_merged(theirs, _ours(birth, instructions)))}


def prepare(workdir: Path, env: Mapping[str, str]) -> None:
    """Write the file that OpenCode puts in each directory of settings, and that hides itself
    from git. Where it is missing and the directory is read-only, OpenCode dies."""
    chain = [workdir, *workdir.parents]
    top = next((path for path in chain if (path / ".git").exists()), chain[-1])
    found = [path / ".opencode" for path in (*chain[: chain.index(top) + 1], vendors.home(env))]
    found += map(Path, filter(None, [env.get("OPENCODE_CONFIG_DIR")]))
    for directory in found:
        if not directory.is_symlink():  # A worker could have aimed it anywhere.
            with suppress(OSError), (directory / ".gitignore").open("x") as file:
                file.write("\n".join(IGNORED))


def _ours(birth: Birth, instructions: Path) -> Json:
    archetype, agent = birth.archetype, {}
    config: Json = {
        "autoupdate": False,
        "snapshot": False,  # a copy of the working tree for each worker, only to serve its undo
        "experimental": {"continue_loop_on_deny": True},  # or a denial ends the turn unanswered
    }
    if archetype.system_prompt_mode == "replace":
        agent["prompt"] = f"{{file:{instructions}}}"
    else:
        config["instructions"] = [str(instructions)]
    if rules := _rules(birth):
        config["permission"] = rules  # for its subagents
    if agent or rules:
        # An agent's own rules come last, and the last match wins.
        config["agent"] = {"keiyaku": {"mode": "primary", "permission": rules, **agent}}
        config["default_agent"] = "keiyaku"
    options = {"baseURL": archetype.base_url} if archetype.base_url else {}
    if archetype.api_key_env:
        options["apiKey"] = f"{{env:{archetype.api_key_env}}}"
    if options:
        config["provider"] = {vendors.of_model(archetype.model): {"options": options}}
    return config


def _rules(birth: Birth) -> Json:
    """Its `plan` mode is no read-only mode: that still runs any command."""
    if birth.mode == "confined" or not (birth.readonly or birth.mode == "guarded"):
        return {}
    rest = "deny" if birth.readonly else "ask"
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
