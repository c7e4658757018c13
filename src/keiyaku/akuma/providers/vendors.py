"""For agents that serve many model vendors: which key a worker gets, and so who pays."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers.loose_json import table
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
# Where agents call a vendor, beside the base URL that they use for its API key.
_HOSTS = {
    "cerebras": ("api.cerebras.ai",),
    "fireworks": ("api.fireworks.ai",),
    "fireworks-ai": ("api.fireworks.ai",),
    "github-copilot": (
        "api.githubcopilot.com",
        "api.individual.githubcopilot.com",
        "api.business.githubcopilot.com",
        "api.enterprise.githubcopilot.com",
    ),
    "huggingface": ("router.huggingface.co",),
    "kimi-coding": ("api.kimi.com",),
    "minimax": ("api.minimax.io",),
    "moonshotai": ("api.moonshot.ai",),
    "nvidia": ("integrate.api.nvidia.com",),
    "openai": ("chatgpt.com",),
    "openai-codex": ("chatgpt.com",),
    "opencode": ("opencode.ai",),
    "opencode-go": ("opencode.ai",),
    "openrouter": ("openrouter.ai",),
    "togetherai": ("api.together.xyz",),
    "vercel": ("ai-gateway.vercel.sh",),
    "vercel-ai-gateway": ("ai-gateway.vercel.sh",),
    "zai": ("api.z.ai",),
}
_USUAL = ("anthropic", "openai", "google", "openrouter", "opencode", "deepseek", "xai", "mistral")


class Account(Struct, frozen=True):
    payer: str
    variables: tuple[str, ...] = ()  # The variables with keys that the worker must be given.


def account(
    archetype: Archetype,
    env: Mapping[str, str],
    vendor: str | None,
    logins: Mapping[str, Any],
    named: Sequence[str],
) -> Account:
    """Decide who pays. A saved login comes before a key that merely lies in the environment.

    `logins` is the content of the agent's auth.json. `named` holds the variables that the agent's
    settings mention for this vendor.
    """
    named = tuple(name for name in named if name in env)
    if archetype.api_key_env:
        return Account(f"API key in ${archetype.api_key_env}", named)
    if vendor in logins:
        if table(logins, vendor).get("type") == "oauth":
            return Account(f"subscription login ({vendor})", named)
        return Account(f"saved API key ({vendor})", named)
    if named:
        return Account(f"API key in ${named[0]}", named)
    for variable in _key_variables(vendor):
        if env.get(variable):
            return Account(f"API key in ${variable}", (variable,))
    return Account("whatever the agent's own settings name")


def _key_variables(vendor: str | None) -> list[str]:
    """The variables that may hold this vendor's key."""
    if vendor is None:
        return []
    return list(_KEYS.get(vendor, [f"{vendor.upper().replace('-', '_')}_API_KEY"]))


def key_in(account: Account, env: Mapping[str, str]) -> str | None:
    """The account's key, if it is clear which variable holds it, and how the agent sends it."""
    match account.variables:
        case [variable] if not variable.endswith(("_AUTH_TOKEN", "_OAUTH_TOKEN")):
            return env[variable]
    return None


def of_variables(env: Mapping[str, str]) -> str | None:
    """The first of the usual vendors that has a key in the environment."""
    for vendor in _USUAL:
        if any(env.get(variable) for variable in _key_variables(vendor)):
            return vendor
    return None


def hosts(vendor: str | None) -> list[str]:
    return [f"https://{host}" for host in _HOSTS.get(vendor or "", ())]


def of_model(model: object) -> str | None:
    """The vendor in a model's name of the form vendor/model."""
    if isinstance(model, str) and "/" in model:
        return model.partition("/")[0]
    return None


def check_endpoint(archetype: Archetype) -> None:
    if (archetype.base_url or archetype.api_key_env) and not of_model(archetype.model):
        message = f"archetype {archetype.name} sets baseUrl or apiKeyEnv, but for no vendor"
        raise Refused("bad-archetype", message, "name one in `model`, as in vendor/model")
