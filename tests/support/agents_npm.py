"""OpenCode and Pi, each in a fresh home and pointed at a scripted model."""

import json

from support.agents import Agent
from support.model import Call
from support.project import write

MODEL = "scripted/scripted"
PRICES = {"input": 1, "output": 2}  # dollars for a million tokens
# A command that prints all that a worker can find of a login or a key.
SEARCH = "env; cat /proc/$PPID/environ | tr '\\0' '\\n'; cat {}"


def opencode_env(model, home, key="{env:SCRIPTED_API_KEY}"):
    vendor = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1"} | ({"apiKey": key} if key else {}),
        "models": {"scripted": {"cost": PRICES, "limit": {"context": 10**7, "output": 1000}}},
    }
    config = {"model": MODEL, "provider": {"scripted": vendor}}
    write(home, {".config/opencode/opencode.json": json.dumps(config)})
    quiet = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return {"HOME": str(home), "SCRIPTED_API_KEY": "made-up-key"} | {
        f"OPENCODE_DISABLE_{feature}": "1" for feature in quiet
    }


def pi_env(model, home, key="$SCRIPTED_API_KEY"):
    cost = PRICES | {"cacheRead": 0, "cacheWrite": 0}
    vendor = {
        "baseUrl": f"{model.url}/v1",
        "api": "openai-completions",
        "models": [{"id": "scripted", "cost": cost, "contextWindow": 10**7}],
    } | ({"apiKey": key} if key else {})
    settings = {"defaultProvider": "scripted", "defaultModel": "scripted"}
    files = {"models": {"providers": {"scripted": vendor}}, "settings": settings}
    write(home, {f".pi/agent/{name}.json": json.dumps(value) for name, value in files.items()})
    return {
        "HOME": str(home),
        "SCRIPTED_API_KEY": "made-up-key",
        "PI_OFFLINE": "1",
        "PI_TELEMETRY": "0",
    }


OPENCODE = Agent(
    "opencode",
    opencode_env,
    edit=lambda path, text: Call("write", {"filePath": str(path), "content": text}),
    settings=".config/opencode/opencode.json",
    transcripts=".local/share/opencode/storage",
)
PI = Agent(
    "pi",
    pi_env,
    edit=lambda path, text: Call("write", {"path": str(path), "content": text}),
    settings=".pi/agent/settings.json",
    transcripts=".pi/agent/sessions",
)
