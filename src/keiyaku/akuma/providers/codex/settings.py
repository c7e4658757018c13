"""The user's own settings for Codex. A file that is broken is left for Codex to report."""

import os
import shlex
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import loose_json, model_key, user_files
from keiyaku.akuma.providers.base import Footprint
from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.akuma.providers.model_key import ModelKey
from keiyaku.akuma.providers.programs import home_directory
from keiyaku.akuma.providers.user_files import NamedFiles, texts

SETTINGS = (
    *("config.toml", "AGENTS.md", "AGENTS.override.md", "hooks.json"),
    *("agents", "hooks", "plugins", "prompts", "rules", "skills"),
)
HIDDEN = ("auth.json", ".credentials.json", ".env", "history.jsonl", "sessions")
PATH_KEYS = ("model_instructions_file", "experimental_compact_prompt_file", "model_catalog_json")
API_URL = "https://api.openai.com/v1"
CHATGPT_URL = "https://chatgpt.com/backend-api"
LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}


def directory(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home_directory(env) / ".codex")


class Settings:
    def __init__(self, archetype: Archetype, env: Mapping[str, str]) -> None:
        self.root = directory(env)
        self.login_file = self.root / "auth.json"
        self.env_file = self.root / ".env"
        self._archetype = archetype
        self._config = _read_config(self.root / "config.toml")
        # Codex lays its .env over its environment, apart from its own variables.
        self.env = dict(env)
        for name, value in user_files.read_env_file(self.env_file, env).items():
            if not name.upper().startswith("CODEX_"):
                self.env[name] = value
        self.vendor = str(self._config.get("model_provider") or "openai")
        # This is empty for a provider that is built into Codex.
        self.provider = table(self._config, "model_providers", self.vendor)

    @property
    def has_own_endpoint(self) -> bool:
        return bool(self._archetype.base_url or self._archetype.api_key_env)

    @property
    def key_variable(self) -> str | None:
        if self.has_own_endpoint:
            return self._archetype.api_key_env or "OPENAI_API_KEY"
        return self.provider.get("env_key")

    @property
    def uses_login(self) -> bool:
        """The app server takes no key from its environment, unless a provider names one."""
        if self.key_variable:
            return False
        return self.vendor == "openai" or bool(self.provider.get("requires_openai_auth"))

    @property
    def url(self) -> str:
        if self.has_own_endpoint:
            return self._archetype.base_url or API_URL
        if self.provider.get("base_url"):
            return str(self.provider["base_url"])
        if self.vendor in LOCAL_PORTS:
            port = self.env.get("CODEX_OSS_PORT") or LOCAL_PORTS[self.vendor]
            return self.env.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        return str(self._config.get("openai_base_url") or API_URL)

    def saved_key(self) -> str | None:
        login = loose_json.read(self.login_file)
        if login.get("auth_mode") == "apikey" or not login.get("tokens"):
            return login.get("OPENAI_API_KEY")
        return None

    def key(self) -> ModelKey | None:
        value = None
        if self.key_variable:
            value = self.env.get(self.key_variable)
        elif self.uses_login:
            value = self.saved_key()
        return model_key.find(self.url, value, self.env)

    def footprint(self) -> Footprint:
        hidden = [self.root / name for name in HIDDEN]
        named = NamedFiles(self.root, self.env, hidden)
        named.add(self._paths(), self.root)
        hooks = loose_json.read(self.root / "hooks.json")
        commands = user_files.commands_in([self._config, hooks])
        commands.append(shlex.join(texts(self._config.get("notify"))))
        shared = home_directory(self.env) / ".agents"
        own = [self.root / name for name in SETTINGS]
        return Footprint(
            variables=self._variables(),
            withheld=model_key.withheld(self.key()),
            private=(self.root,),
            readonly=(*own, shared / "skills", shared / "plugins", *named.readonly),
            hidden=tuple(hidden),
            commands=(*commands, *named.commands, *self._commands_elsewhere()),
            in_project=(".codex", ".agents"),
            endpoints=self._endpoints(),
        )

    def _paths(self) -> list[str]:
        names = []
        for key in PATH_KEYS:
            names += texts(self._config.get(key))
        for role in table(self._config, "agents").values():
            names += texts(table(role).get("config_file"))
        return names

    def _commands_elsewhere(self) -> list[str]:
        """The files that an MCP server names from a working directory of its own."""
        found = []
        for server in self._servers():
            for cwd in texts(server.get("cwd")):
                words = [*texts(server.get("command")), *texts(server.get("args"))]
                found.append(shlex.join(os.path.join(cwd, word) for word in words))
        return found

    def _servers(self) -> list[Json]:
        servers = map(table, table(self._config, "mcp_servers").values())
        return [server for server in servers if server.get("enabled") is not False]

    def _variables(self) -> tuple[str, ...]:
        names = ["CODEX_ACCESS_TOKEN", *texts(self.key_variable)]
        for user in (self.provider, *self._servers()):
            names += texts(list(table(user, "env_http_headers").values()))
            names += texts(user.get("env_vars"))
            names += texts(user.get("bearer_token_env_var"))
        return tuple(names)

    def _endpoints(self) -> tuple[str, ...]:
        urls = [self.url]
        if self.uses_login:
            urls.append(self._config.get("chatgpt_base_url") or CHATGPT_URL)
        return tuple(url for url in urls if model_key.is_url(url))


def _read_config(path: Path) -> Json:
    config: Json = {}
    with suppress(ValueError):
        config = tomllib.loads(user_files.read_text(path))
    return config | table(config, "profiles", str(config.get("profile")))
