"""Forking an OpenCode conversation, by export and import.

Its own fork stays in the parent's directory, and would edit the parent's files.
"""

import json
import secrets
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from keiyaku.akuma.providers.base import Launcher
from keiyaku.akuma.providers.loose_json import Json
from keiyaku.akuma.providers.stdio_agent import AgentError

# An id starts with a stem of this length: a kind, and a time by which ids sort. The rest is random.
STEM = 16


def fork(
    launcher: Launcher, argv: Sequence[str], env: Mapping[str, str], session: str, point: str
) -> str:
    """Copy `session`, up to the message `point`, into the worker's directory. Returns its id."""

    def run(*arguments: str) -> bytes:
        with tempfile.TemporaryFile() as output:
            process = launcher.spawn(
                [*argv, *arguments], env=env, stdin=subprocess.DEVNULL, stdout=output
            )
            _, words = process.communicate()
            if process.returncode:
                raise AgentError(words.decode(errors="replace").strip())
            output.seek(0)
            return output.read()

    copy = branch(json.loads(run("export", session)), point)
    path = launcher.scratch / "fork.json"
    path.write_text(json.dumps(copy))
    run("import", str(path))
    return str(copy["info"]["id"])


def branch(export: Json, point: str) -> Json:
    """The export up to `point`, under new ids, because an import skips the ids that it knows."""
    stems = [message["info"]["id"][:STEM] for message in export["messages"]]
    if point[:STEM] not in stems:  # Stems outlast a fork, so a fork can be forked anywhere.
        raise AgentError(f"the conversation has no message {point}")
    messages = export["messages"][: stems.index(point[:STEM]) + 1]
    records = [export["info"]]
    for message in messages:
        records.append(message["info"])
        records.extend(message["parts"])
    ids = {record["id"]: record["id"][:STEM] + secrets.token_hex(7) for record in records}

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: renamed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [renamed(item) for item in value]
        return ids.get(value, value)

    return {"info": renamed(export["info"]), "messages": renamed(messages)}
