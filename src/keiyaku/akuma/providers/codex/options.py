"""What Codex is asked for: a thread's settings, its own sandbox, a turn's input."""

from pathlib import Path
from typing import Any

from keiyaku.akuma.model import schemas
from keiyaku.akuma.model.records import Archetype, Birth
from keiyaku.akuma.model.variables import MAILBOX_VARIABLE
from keiyaku.akuma.providers.base import Launcher, Prompt, Setup
from keiyaku.akuma.providers.codex.settings import API_URL
from keiyaku.akuma.providers.loose_json import Json
from keiyaku.errors import Refused
from keiyaku.git.discover import discover, linked_worktrees

# What OpenAI's strict mode is known to take. It rejects the whole request for a keyword it lacks.
STRICT_KEYWORDS = {
    *("type", "title", "description", "enum", "properties", "required"),
    *("additionalProperties", "items", "anyOf", "$ref", "$defs"),
}


def needs_own_sandbox(birth: Birth) -> bool:
    return birth.mode == "guarded" or (birth.mode == "open" and birth.readonly)


def thread(setup: Setup, launcher: Launcher, route: Json, *, sandboxed: bool) -> Json:
    """A thread's settings. `sandboxed` says that Codex's own sandbox is needed, and works.

    `route` holds settings that lead the model's calls through the sandbox's proxy.
    """
    birth = setup.birth
    archetype = birth.archetype
    sandbox, approval = _sandbox_and_approval(birth, sandboxed)
    config: Json = {"features.unbounded_connection_retries": False}
    model_provider = None
    if archetype.base_url or archetype.api_key_env:
        model_provider = "keiyaku"
        config["model_providers.keiyaku"] = _endpoint(archetype, launcher)
    config |= route
    if sandbox == "workspace-write":
        config["sandbox_workspace_write.writable_roots"] = _roots(birth, launcher)
    if archetype.effort:
        config["model_reasoning_effort"] = archetype.effort
    instructions = "developerInstructions"
    if archetype.system_prompt_mode == "replace":
        instructions = "baseInstructions"
    return {
        "cwd": birth.workdir,
        "model": archetype.model,
        "modelProvider": model_provider,
        "sandbox": sandbox,
        "approvalPolicy": approval,
        "approvalsReviewer": "user",
        "config": config,
        instructions: setup.system_prompt or None,
    }


def new_instructions(setup: Setup) -> Json:
    """A message for a fork, whose history holds instructions that name its parent's directory."""
    text = f"These instructions replace the earlier ones.\n\n{setup.system_prompt}"
    content = [{"type": "input_text", "text": text}]
    return {"items": [{"type": "message", "role": "developer", "content": content}]}


def _sandbox_and_approval(birth: Birth, sandboxed: bool) -> tuple[str, str]:
    if not needs_own_sandbox(birth):
        return "danger-full-access", "never"  # Codex's sandbox cannot start inside ours.
    if not birth.readonly and sandboxed:
        return "workspace-write", "on-request"
    if not birth.readonly:
        return "danger-full-access", "untrusted"
    if not sandboxed:
        message = "Codex's own sandbox does not work here, so nothing can hold it to `readonly`"
        raise Refused("cannot-confine", f"{message}: install bubblewrap, or leave that out")
    if birth.writable:
        raise Refused("cannot-confine", "Codex's read-only mode allows no writable directory")
    return "read-only", "never"


def _roots(birth: Birth, launcher: Launcher) -> list[str]:
    commits = map(str, _for_commits(Path(birth.workdir)))
    return [*birth.writable, launcher.env[MAILBOX_VARIABLE], *commits]


def _for_commits(workdir: Path) -> list[Path]:
    """What a commit writes in a contract's worktree. Its own branch has a directory to itself."""
    found = discover(workdir)
    if not found:
        return []
    git_dir = found[1]
    for admin, worktree in linked_worktrees(git_dir):
        refs = git_dir / "refs/heads/kei" / worktree.name
        logs = git_dir / "logs/refs/heads/kei" / worktree.name
        if worktree == workdir and logs.is_dir():
            refs.mkdir(parents=True, exist_ok=True)  # `git pack-refs` removes this directory.
            return [git_dir / "objects", admin, refs, logs]
    return []


def _endpoint(archetype: Archetype, launcher: Launcher) -> Json:
    endpoint = {"name": "keiyaku", "base_url": archetype.base_url or API_URL}
    key = archetype.api_key_env or "OPENAI_API_KEY"
    if launcher.env.get(key):
        endpoint["env_key"] = key
    return endpoint


def turn(prompt: Prompt) -> Json:
    """Codex always asks for strict mode, so a schema that does not fit it goes in the text."""
    text = prompt.text
    params: Json = {"clientUserMessageId": prompt.id}
    if prompt.schema is not None:
        try:
            params["outputSchema"] = _strict(prompt.schema)
        except ValueError:
            text = schemas.request(text, prompt.schema)
    params["input"] = [{"type": "text", "text": text}]
    return params


def _strict(schema: Any) -> Json:
    """Close every object in a schema, which only narrows it.

    Raises ValueError if strict mode cannot express the schema.
    """
    if not isinstance(schema, dict) or schema.keys() - STRICT_KEYWORDS:
        raise ValueError
    if not schema.keys() & {"type", "anyOf", "$ref"}:
        raise ValueError
    if "$ref" in schema and len(schema) > 1:
        raise ValueError
    closed = dict(schema)
    kinds = schema.get("type", "")
    if "object" in kinds:
        names = set(schema.get("properties", ()))
        if not names or names != set(schema.get("required", ())):
            raise ValueError
        if schema.get("additionalProperties"):
            raise ValueError
        closed["additionalProperties"] = False
    if "array" in kinds:
        closed["items"] = _strict(schema.get("items"))
    if "anyOf" in schema:
        closed["anyOf"] = [_strict(choice) for choice in schema["anyOf"]]
    for key in schema.keys() & {"properties", "$defs"}:
        closed[key] = {name: _strict(part) for name, part in schema[key].items()}
    return closed
