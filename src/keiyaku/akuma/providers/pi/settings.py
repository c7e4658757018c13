"""The user's own settings for Pi. A project's are not read: it must not choose any grant."""

import json
from collections.abc import Mapping
from pathlib import Path
from string import Template

from msgspec.structs import replace

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import loose_json, model_key, user_files, vendors
from keiyaku.akuma.providers.base import Footprint
from keiyaku.akuma.providers.loose_json import table
from keiyaku.akuma.providers.model_key import ModelKey
from keiyaku.akuma.providers.programs import home_directory
from keiyaku.akuma.providers.user_files import NamedFiles, texts
from keiyaku.system.patterns import lazy_pattern

SETTINGS = (
    *("settings.json", "models.json", "mcp.json", "trust.json"),
    *("extensions", "skills", "prompts", "themes", "npm", "git", "node_modules", "bin", "tools"),
)
RESOURCES = ("packages", "extensions", "skills", "prompts", "themes")
# The base URL that it uses for all of a vendor's models, unless its settings give another.
BASE_URLS = {
    "anthropic": "https://api.anthropic.com",
    "cerebras": "https://api.cerebras.ai/v1",
    "deepseek": "https://api.deepseek.com",
    "google": "https://generativelanguage.googleapis.com/v1beta",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai",
    "openai": "https://api.openai.com/v1",
    "together": "https://api.together.ai/v1",
    "xai": "https://api.x.ai/v1",
}
_VARIABLE = lazy_pattern(r"\$\{?(\w+)")


def directory(env: Mapping[str, str]) -> Path:
    path = Path(env.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")
    if path.is_relative_to("~"):
        return home_directory(env) / path.relative_to("~")
    return path.absolute()


class Settings:
    def __init__(self, archetype: Archetype, env: Mapping[str, str]) -> None:
        self._archetype = archetype
        self._env = env
        self.root = directory(env)
        self.login_file = self.root / "auth.json"
        self.server_logins_file = self.root / "mcp-auth.json"
        self._hidden = (self.login_file, self.server_logins_file, self.root / "sessions")
        self._settings = loose_json.read(self.root / "settings.json")
        self._logins = loose_json.read(self.login_file)
        providers = table(loose_json.read(self.root / "models.json"), "providers")
        self.vendor: str | None = (
            vendors.of_model(archetype.model)
            or self._settings.get("defaultProvider")
            or next(iter(self._logins | providers), None)
            or vendors.of_variables(env)
        )
        self._login = table(self._logins, self.vendor)
        self._provider = table(providers, self.vendor)

    def account(self) -> vendors.Account:
        archetype = self._archetype
        if self._login:  # Pi puts a login before any key, even one that the archetype names.
            archetype = replace(archetype, api_key_env=None)
        named = _VARIABLE.findall(json.dumps([self._login, self._provider]))
        return vendors.account(archetype, self._env, self.vendor, self._logins, named)

    def key(self) -> ModelKey | None:
        url = self._archetype.base_url
        if not url and not self._urls_of_models():
            url = self._provider.get("baseUrl") or self._usual_url()
        return model_key.find(url, self._key_value(), self._env)

    def named(self, keys: tuple[str, ...]) -> NamedFiles:
        """The files that these lists of resources name."""
        named = NamedFiles(self.root, self._env, self._hidden)
        for key in keys:
            entries = self._settings.get(key)
            if isinstance(entries, list):
                sources = texts([table(entry).get("source", entry) for entry in entries])
                named.add([source.removeprefix("+") for source in sources], self.root)
        return named

    def footprint(self) -> Footprint:
        named = self.named(RESOURCES)
        servers = loose_json.read(self.root / "mcp.json")
        commands = [*user_files.commands_in(servers), *named.commands]
        for key in ("shellPath", "shellCommandPrefix"):
            commands += texts(self._settings.get(key))
        for key in texts([self._login.get("key"), self._provider.get("apiKey")]):
            if key.startswith("!"):
                commands.append(key.removeprefix("!"))
        readonly = [self.root / name for name in SETTINGS]
        readonly += [*self.root.glob("*.[mM][dD]"), home_directory(self._env) / ".agents/skills"]
        urls = [self._provider.get("baseUrl") or BASE_URLS.get(self.vendor or "")]
        urls += [*self._urls_of_models(), *vendors.hosts(self.vendor)]
        return Footprint(
            variables=(*self.account().variables, *_VARIABLE.findall(json.dumps(servers))),
            withheld=model_key.withheld(self.key()),
            private=(self.root,),  # Even to read a file there, it makes a lock beside it.
            readonly=(*readonly, *named.readonly),
            hidden=self._hidden,
            commands=tuple(commands),
            in_project=(".pi",),
            endpoints=tuple(url for url in texts(urls) if model_key.is_url(url)),
        )

    def _urls_of_models(self) -> list[str]:
        models = self._provider.get("models")
        if not isinstance(models, list):
            return []
        return texts([table(model).get("baseUrl") for model in models])

    def _usual_url(self) -> str | None:
        """An extension can give a vendor another address, and the key may be for that one alone."""
        if self._settings.get("packages") or self._settings.get("extensions"):
            return None
        if any((self.root / "extensions").glob("*")):
            return None
        return BASE_URLS.get(self.vendor or "")

    def _key_value(self) -> str | None:
        if self._login:
            return self._resolve(self._login.get("key"))
        if self._archetype.api_key_env:
            return self._env.get(self._archetype.api_key_env)
        if "apiKey" in self._provider:
            return self._resolve(self._provider["apiKey"])
        return vendors.key_in(self.account(), self._env)

    def _resolve(self, key: object) -> str | None:
        """None for a key that a command prints, which Pi runs inside the sandbox."""
        if not isinstance(key, str) or key.startswith("!"):
            return None
        try:
            return Template(key).substitute({**self._env, **table(self._login, "env")})
        except (KeyError, ValueError):
            return None
