"""The user's own configuration of Claude Code, and the part of it that a confined worker sees."""

import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from keiyaku.akuma.providers import loose_json
from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.akuma.providers.programs import home_directory
from keiyaku.system.secrets import names_a_secret

SETTINGS_FILES = ("settings.json", "settings.local.json")
SETTINGS = (
    *SETTINGS_FILES,
    *("CLAUDE.md", "agents", "commands", "hooks", "output-styles", "plugins", "rules", "skills"),
)
PRIVATE_RECORDS = """
    .credentials.json .claude.json backups debug file-history history.jsonl ide paste-cache
    projects session-env sessions shell-snapshots
""".split()
# Claude Code strips $CLAUDE_CODE_OAUTH_TOKEN from the commands that it runs. It passes this on.
WORKERS_TOKEN = "KEIYAKU_CLAUDE_OAUTH_TOKEN"
DEFAULT_URL = "https://api.anthropic.com"

# The commands that give or renew a login. They run outside the sandbox, or not at all.
_LOGIN_COMMANDS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
# These lead to the user's logins.
_LOGIN_PLACES = """
    CLAUDE_SECURESTORAGE_CONFIG_DIR AWS_PROFILE AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE
    GOOGLE_APPLICATION_CREDENTIALS
""".split()
_STATE_KEYS = ["hasCompletedOnboarding", "oauthAccount", "userID", "mcpServers"]
_PROJECT_KEYS = """
    allowedTools mcpServers enabledMcpjsonServers disabledMcpjsonServers disabledMcpServers
    hasTrustDialogAccepted hasClaudeMdExternalIncludesApproved
""".split()


class Config:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.home = home_directory(env)
        self.directory = Path(env.get("CLAUDE_CONFIG_DIR") or self.home / ".claude")
        self.settings = loose_json.read(self.directory / "settings.json")
        self.state_file = Path(env.get("CLAUDE_CONFIG_DIR") or self.home, ".claude.json")
        self._state: Json | None = None
        # Claude Code sets the variables in its settings over those that it was given.
        added = {name: str(value) for name, value in table(self.settings, "env").items()}
        self.env = {**env, **added}

    @property
    def state(self) -> Json:
        """Its `.claude.json`, which can be large, and is always plain JSON."""
        if self._state is None:
            try:
                self._state = table(json.loads(self.state_file.read_bytes()))
            except (OSError, ValueError):
                self._state = {}
        return self._state

    def is_on(self, variable: str) -> bool:
        return self.env.get(variable, "").lower() in ("1", "true", "yes", "on")

    def login_variables(self) -> list[str]:
        """Those that hold a login to Anthropic, or lead to any login."""
        names = [WORKERS_TOKEN, *_LOGIN_PLACES]
        for name in self.env:
            if name.startswith("ANTHROPIC_FOUNDRY_") and self.is_on("CLAUDE_CODE_USE_FOUNDRY"):
                continue
            if name.startswith(("ANTHROPIC_", "CLAUDE_")) and names_a_secret(name):
                names.append(name)
        return [*names, "ANTHROPIC_ADMIN_KEY"]

    def settings_without_logins(self, withheld: list[str]) -> dict[Path, bytes]:
        """A copy of each settings file that holds a key or a way to get one, without those."""
        copies = {}
        for name in SETTINGS_FILES:
            settings = loose_json.read(self.directory / name)
            kept = _without(settings, _LOGIN_COMMANDS)
            if "env" in kept:
                kept["env"] = _without(table(kept, "env"), tuple(withheld))
            if kept != settings:
                copies[self.directory / name] = json.dumps(kept, indent=2).encode()
        return copies

    def state_for(self, directories: list[Path]) -> Json:
        """What a worker needs of `.claude.json`: no key, no history, and no other project."""
        projects = {}
        for path, project in table(self.state, "projects").items():
            if any(directory.is_relative_to(path) for directory in directories):
                projects[path] = _only(table(project), _PROJECT_KEYS)
        return {**_only(self.state, _STATE_KEYS), "projects": projects}

    def commands(self) -> Iterator[str]:
        """What the user has told Claude Code to run, and where their own plugins are."""
        for key in ("hooks", "statusLine", "fileSuggestion"):
            yield from _commands_in(self.settings.get(key))
        yield from _commands_in(self.state.get("mcpServers"))
        known = loose_json.read(self.directory / "plugins/known_marketplaces.json")
        for name in known:
            if table(known, name, "source").get("source") == "directory":
                yield shlex.quote(str(table(known, name).get("installLocation", "")))


def _commands_in(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _commands_in(item)
    elif isinstance(value, dict) and isinstance(value.get("command"), str):
        yield value["command"]
        if isinstance(value.get("args"), list):
            yield shlex.join(str(word) for word in (value["command"], *value["args"]))
    elif isinstance(value, dict):
        yield from _commands_in(list(value.values()))


def _without(values: Json, keys: tuple[str, ...]) -> Json:
    return {key: value for key, value in values.items() if key not in keys}


def _only(values: Json, keys: list[str]) -> Json:
    return {key: value for key, value in values.items() if key in keys}
