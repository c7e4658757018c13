"""For agents that serve many model vendors: which key a worker gets, and so who pays."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from keiyaku.akuma.model.records import Archetype
from keiyaku.errors import Refused

# Any other vendor's key is in VENDOR_API_KEY.
_KEYS = {
    "anthropic": ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN", "ANTHROPIC_API_KEY"),
    "google": ("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "GOOGLE_API_KEY"),
    "google-vertex": ("GOOGLE_CLOUD_API_KEY",),
    "amazon-bedrock": ("AWS_BEARER_TOKEN_BEDROCK",),
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
    "github-copilot": ("COPILOT_GITHUB_TOKEN",),
    "huggingface": ("HF_TOKEN",),
    "fireworks-ai": ("FIREWORKS_API_KEY",),
    "kimi-coding": ("KIMI_API_KEY",),
    "moonshotai": ("MOONSHOT_API_KEY",),
    "opencode-go": ("OPENCODE_API_KEY",),
    "togetherai": ("TOGETHER_API_KEY",),
    "vercel": ("AI_GATEWAY_API_KEY",),
    "vercel-ai-gateway": ("AI_GATEWAY_API_KEY",),
}
_USUAL = ("anthropic", "openai", "google", "openrouter", "opencode", "deepseek", "xai", "mistral")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])')


class Account(Struct, frozen=True):
    payer: str
    variables: tuple[str, ...] = ()


def account(
    archetype: Archetype,
    env: Mapping[str, str],
    vendor: str | None,
    logins: Mapping[str, Any],
    named: Sequence[str],
) -> Account:
    """`logins` is the agent's auth.json; `named`, the variables in its settings for the vendor.

    A saved login comes before a key that merely lies in the environment.
    """
    named = tuple(name for name in named if name in env)
    if archetype.api_key_env:
        return Account(f"API key in ${archetype.api_key_env}", named)
    if vendor is None and len(logins) > 1:
        return Account("one of the agent's saved logins")
    vendor = vendor or next(iter(logins), None)
    if vendor in logins:
        subscribed = table(logins, vendor).get("type") == "oauth"
        return Account(
            f"{'subscription login' if subscribed else 'saved API key'} ({vendor})", named
        )
    candidates = [key for each in ([vendor] if vendor else _USUAL) for key in _keys(each)]
    if keys := named or tuple(key for key in candidates if env.get(key))[:1]:
        return Account(f"API key in ${keys[0]}", keys)
    return Account("whatever the agent's own settings name")


def _keys(vendor: str) -> tuple[str, ...]:
    return _KEYS.get(vendor, (f"{vendor.upper().replace('-', '_')}_API_KEY",))


def of_model(model: object) -> str | None:
    return model.partition("/")[0] if isinstance(model, str) and "/" in model else None


def check_endpoint(archetype: Archetype) -> None:
    if (archetype.base_url or archetype.api_key_env) and not of_model(archetype.model):
        message = f"archetype {archetype.name} sets baseUrl or apiKeyEnv, but for no vendor"
        raise Refused("bad-archetype", message, "name one in `model`, as in vendor/model")


def loads(text: str) -> Any:
    """JSON as these agents' settings have it, with comments and trailing commas."""
    return json.loads(_STRING_OR_LAST_COMMA.sub(r"\1", _STRING_OR_COMMENT.sub(r"\1", text)))


def read(source: Path | str) -> dict[str, Any]:
    """A settings file, or its text. One that is broken is for the agent to complain of."""
    try:
        return table(loads(source if isinstance(source, str) else source.read_text("utf-8-sig")))
    except (OSError, ValueError):
        return {}


def table(value: Any, *keys: str | None) -> dict[str, Any]:
    """The object under these keys, or an empty one."""
    if not isinstance(value, dict):
        return {}
    return table(value.get(keys[0]), *keys[1:]) if keys else value


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())
