"""The user's own settings for OpenCode. A project's are not read: it must not choose any grant."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import loose_json, model_key, user_files, vendors
from keiyaku.akuma.providers.base import Footprint
from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.akuma.providers.model_key import ModelKey
from keiyaku.akuma.providers.programs import home_directory
from keiyaku.akuma.providers.user_files import NamedFiles, texts
from keiyaku.system.patterns import lazy_pattern

FILES = ("config.json", "opencode.json", "opencode.jsonc")
XDG = {"CONFIG": ".config", "DATA": ".local/share", "STATE": ".local/state"}
# What it reads in the home, apart from its own directories.
IN_HOME = (".opencode", ".agents/skills", ".claude/skills", ".claude/CLAUDE.md")
# The base URL that it uses for a vendor's API key, unless its settings give another.
BASE_URLS = {
    "anthropic": "https://api.anthropic.com/v1",
    "deepseek": "https://api.deepseek.com",
    "google": "https://generativelanguage.googleapis.com/v1beta",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "xai": "https://api.x.ai/v1",
    "github-copilot": "https://api.githubcopilot.com",
}
URL_VARIABLES = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}
_ENV = lazy_pattern(r"\{env:(\w+)\}")
_FILE = lazy_pattern(r"\{file:([^}]+)\}")


def directories(env: Mapping[str, str]) -> list[Path]:
    """OpenCode's directories for settings, data and state, in that order."""
    return [
        Path(env.get(f"XDG_{kind}_HOME") or home_directory(env) / default, "opencode")
        for kind, default in XDG.items()
    ]


class Settings:
    def __init__(self, archetype: Archetype, env: Mapping[str, str]) -> None:
        self._archetype = archetype
        self._env = env
        self._config, self._data, self._state = directories(env)
        self.login_file = self._data / "auth.json"
        self.server_logins_file = self._data / "mcp-auth.json"
        self._logins = loose_json.read(self.login_file)
        self._layers = self._read_layers()
        self.vendor = self._choose_vendor()
        self._entries = [table(layer, "provider", self.vendor) for _, layer in self._layers]

    def account(self) -> vendors.Account:
        named = _ENV.findall(json.dumps(self._entries))
        for entry in self._entries:
            named += texts(entry.get("env"))
        return vendors.account(self._archetype, self._env, self.vendor, self._logins, named)

    def key(self) -> ModelKey | None:
        return model_key.find(self._url(), self._key_value(), self._env)

    def footprint(self) -> Footprint:
        hidden = (self._data, self.login_file, self.server_logins_file)
        named = NamedFiles(self._config, self._env, hidden)
        variables = ["OPENCODE_CONFIG_CONTENT", *self.account().variables]
        commands: list[str] = []
        for base, layer in self._layers:
            named.add(self._paths_in(layer), base)
            for plugin in self._plugins_in(layer):
                named.add([plugin], base)
                if plugin.endswith((".js", ".mjs", ".ts")):  # Bun lists a module's directory.
                    named.add([os.path.dirname(plugin)], base)
            programs = [layer.get(key) for key in ("mcp", "formatter", "lsp")]
            commands += map(self._with_variables, user_files.commands_in(programs))
            variables += _ENV.findall(json.dumps(programs))
        readonly = [*self._config.glob("*"), self._state / "model.json", *named.readonly]
        readonly += [home_directory(self._env) / name for name in IN_HOME]
        readonly += self._named_by("OPENCODE_CONFIG") + self._named_by("OPENCODE_CONFIG_DIR")
        urls = [self._url(), *vendors.hosts(self.vendor)]
        return Footprint(
            variables=tuple(variables),
            withheld=model_key.withheld(self.key()),
            private=(self._config, self._data, self._state),  # It writes in all three as it starts.
            readonly=tuple(readonly),
            hidden=hidden,
            commands=(*commands, *named.commands),
            listens=True,
            in_project=(".opencode", "opencode.json", "opencode.jsonc"),
            endpoints=tuple(url for url in urls if url and model_key.is_url(url)),
        )

    def _read_layers(self) -> list[tuple[Path | None, Json]]:
        """Each with the directory that its paths start from. A later one overrides an earlier."""
        files = [self._config / name for name in FILES] + self._named_by("OPENCODE_CONFIG")
        extra = [home_directory(self._env) / ".opencode", *self._named_by("OPENCODE_CONFIG_DIR")]
        for directory in extra:
            files += [directory / "opencode.json", directory / "opencode.jsonc"]
        layers: list[tuple[Path | None, Json]] = []
        for file in files:
            layers.append((file.parent, loose_json.read(file)))
        layers.append((None, loose_json.read(self._env.get("OPENCODE_CONFIG_CONTENT", ""))))
        return layers

    def _named_by(self, variable: str) -> list[Path]:
        """A relative path would be one in the project."""
        path = Path(self._env.get(variable, ""))
        if not path.is_absolute():
            return []
        return [path]

    def _choose_vendor(self) -> str | None:
        models = [self._archetype.model]
        models += [layer.get("model") for _, layer in reversed(self._layers)]
        for model in models:
            if model:
                return vendors.of_model(self._with_variables(str(model)))
        match loose_json.read(self._state / "model.json"):
            case {"recent": [{"providerID": str(last_used)}, *_]}:
                return last_used
        known = list(self._logins)
        for _, layer in self._layers:
            known += table(layer, "provider")
        return next(iter(known), None) or vendors.of_variables(self._env)

    def _option(self, name: str) -> str | None:
        """One of the vendor's options, with its variables and files filled in."""
        for base, layer in reversed(self._layers):
            for text in texts(table(layer, "provider", self.vendor, "options").get(name)):
                text = self._with_variables(text)
                file = _FILE.fullmatch(text)
                if not file:
                    return text
                named = NamedFiles(self._config, self._env, ())
                named.add([file[1]], base)
                return "".join(map(user_files.read_text, named.paths)).strip()
        return None

    def _url(self) -> str | None:
        chosen = self._archetype.base_url or self._option("baseURL")
        if chosen or self.vendor is None:
            return chosen
        if any("api" in entry or "npm" in entry for entry in self._entries):
            return next((entry["api"] for entry in self._entries if "api" in entry), None)
        if table(self._logins, self.vendor).get("enterpriseUrl"):
            return None
        return self._env.get(URL_VARIABLES.get(self.vendor, "")) or BASE_URLS.get(self.vendor)

    def _key_value(self) -> str | None:
        if self._archetype.api_key_env:
            return self._env.get(self._archetype.api_key_env)
        match table(self._logins, self.vendor):
            case {"type": "oauth", "access": str(access), "refresh": refresh} if access == refresh:
                return access  # GitHub Copilot's token never expires, so it is a key.
            case {"type": "oauth"}:
                return None
            case {"key": str(saved)}:
                return self._option("apiKey") or saved
        if self._option("apiKey"):
            return self._option("apiKey")
        return vendors.key_in(self.account(), self._env)

    def _paths_in(self, layer: Json) -> list[str]:
        names = _FILE.findall(self._with_variables(json.dumps(layer, ensure_ascii=False)))
        # It looks for the relative ones among these in the project.
        sought = [*texts(layer.get("instructions")), *texts(table(layer, "skills").get("paths"))]
        names += [name for name in map(self._with_variables, sought) if name.startswith(("/", "~"))]
        return names

    def _plugins_in(self, layer: Json) -> list[str]:
        """Those that are files on this machine."""
        names = []
        plugins = layer.get("plugin")
        if isinstance(plugins, list):
            for plugin in plugins:
                for name in texts(plugin)[:1]:  # A plugin may come in a list, before its options.
                    if name.startswith(("/", ".", "file://")):
                        names.append(name.removeprefix("file://"))
        return names

    def _with_variables(self, text: str) -> str:
        return _ENV.sub(lambda found: self._env.get(found[1], ""), text)
