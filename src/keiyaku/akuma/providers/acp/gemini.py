"""Gemini CLI's files and login. ACP does not say where an agent keeps those."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers import loose_json, model_key, user_files
from keiyaku.akuma.providers.base import Footprint
from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.akuma.providers.model_key import ModelKey
from keiyaku.akuma.providers.programs import home_directory
from keiyaku.akuma.providers.saved_login import Access, Errand, SavedLogin, expiry

SETTINGS = (
    *("settings.json", "trustedFolders.json", "trusted_hooks.json", "google_accounts.json"),
    *("extensions", "commands", "skills", "agents", "policies", "hooks"),
)
HIDDEN = ("oauth_creds.json", "mcp-oauth-tokens.json", ".env", "tmp", "history")
SHORT_LIVED = ("access_token", "token_type", "scope")
KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
URL_VARIABLE = "GOOGLE_GEMINI_BASE_URL"
API_URL = "https://generativelanguage.googleapis.com"
CODE_ASSIST_URL = "https://cloudcode-pa.googleapis.com"
TOKEN_INFO_URL = "https://oauth2.googleapis.com"  # It asks there whether its token is good.


def is_run_by(archetype: Archetype) -> bool:
    return any(Path(word).name.startswith("gemini") for word in archetype.command)


class Settings:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.root = Path(env.get("GEMINI_CLI_HOME") or home_directory(env), ".gemini")
        self.login_file = self.root / "oauth_creds.json"
        self.env_file = self.root / ".env"
        self._env = {**user_files.read_env_file(self.env_file, env), **env}
        self._settings = loose_json.read(self.root / "settings.json")
        self._method = table(self._settings, "security", "auth").get("selectedType")

    @property
    def uses_login(self) -> bool:
        if self._method:
            return bool(self._method == "oauth-personal")
        return self._env.get("GOOGLE_GENAI_USE_GCA") == "true"

    def key(self) -> ModelKey | None:
        if self.uses_login or self._uses_vertex():
            return None
        url = self._env.get(URL_VARIABLE) or API_URL
        return model_key.find(url, self._env.get("GEMINI_API_KEY"), self._env)

    def variables(self) -> tuple[str, ...]:
        names = re.findall(r"\$\{?(\w+)", json.dumps(self._settings.get("mcpServers")))
        if not self.uses_login:
            names += KEYS
        return tuple(names)

    def withheld(self) -> tuple[str, ...]:
        key = self.key()
        if key is None:
            return ()
        return (*key.variables, "GOOGLE_API_KEY")

    def footprint(self) -> Footprint:
        instructions = self._instructions()
        readonly = [self.root / name for name in SETTINGS]
        return Footprint(
            variables=self.variables(),
            withheld=(*self.withheld(), "GEMINI_CLI_HOME"),
            private=(self.root,),
            readonly=(*readonly, *instructions, self.root.with_name(".agents") / "skills"),
            hidden=tuple(self.root / name for name in HIDDEN),
            commands=tuple(user_files.commands_in(self._settings)),
            instructions=tuple(instructions),
            in_project=(".gemini",),
            endpoints=tuple(url for url in self._endpoints() if model_key.is_url(url)),
        )

    def imports(self) -> list[Path]:
        """The Markdown files in its own directory that the user's instructions import."""
        guarded = [self.root / name for name in (*SETTINGS, *HIDDEN)]
        found: list[Path] = []
        unread = self._instructions()
        while unread:
            file = unread.pop()
            for name in re.findall(r"(?:^|\s)@(\S+\.md)\b", user_files.read_text(file)):
                path = Path(os.path.normpath(file.parent / name))
                if path in found or any(path.is_relative_to(other) for other in guarded):
                    continue
                is_own = self.root in path.parents and self.root.resolve() in path.resolve().parents
                if is_own and path.is_file():
                    found.append(path)
                    unread.append(path)
        return found

    def _instructions(self) -> list[Path]:
        names = user_files.texts(table(self._settings, "context").get("fileName"))
        return [self.root / Path(name).name for name in ("GEMINI.md", *names)]

    def _uses_vertex(self) -> bool:
        if self._method:
            return bool(self._method == "vertex-ai")
        return self._env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true"

    def _endpoints(self) -> list[str]:
        if self.uses_login:
            return [self._env.get("CODE_ASSIST_ENDPOINT") or CODE_ASSIST_URL, TOKEN_INFO_URL]
        if self._uses_vertex():
            return [self._env.get("GOOGLE_VERTEX_BASE_URL") or "https://aiplatform.googleapis.com"]
        return [self._env.get(URL_VARIABLE) or API_URL]


class GeminiLogin(SavedLogin):
    """Gemini CLI reads its login once, so a turn that outlasts the token ends in a failure."""

    name = "Gemini CLI"
    remedy = "It could not be refreshed: run `gemini`, and log in if it asks."
    early_seconds = 4 * 60  # It refreshes a token only in its last five minutes.

    def short_lived_part(self, saved: Json) -> Access | None:
        if "access_token" not in saved:
            return None
        part = {key: value for key, value in saved.items() if key in SHORT_LIVED}
        return Access(part, expiry(saved.get("expiry_date")))

    def errand(self, access: Access, rejected: bool) -> Errand:
        hello = {"protocolVersion": 1, "clientCapabilities": {}}
        method = {"methodId": "oauth-personal"}
        requests = [
            {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello},
            {"jsonrpc": "2.0", "id": 2, "method": "authenticate", "params": method},
        ]
        return Errand([], requests, env={"NO_BROWSER": "true"})
