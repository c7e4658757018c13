"""What a confined Codex is given to pay with: a stand-in for an API key, or an access token."""

import os
from collections.abc import Callable
from contextlib import suppress

from keiyaku.akuma.providers import user_files
from keiyaku.akuma.providers.base import Launcher, Setup
from keiyaku.akuma.providers.codex.login import CodexLogin
from keiyaku.akuma.providers.codex.settings import Settings
from keiyaku.akuma.providers.loose_json import Json
from keiyaku.akuma.providers.model_key import STAND_IN_VARIABLE
from keiyaku.akuma.providers.saved_login import Access, LoginError
from keiyaku.sandbox import private

Call = Callable[[str, Json], object]


class Account:
    def __init__(self, setup: Setup, launcher: Launcher) -> None:
        settings = Settings(setup.birth.archetype, launcher.user_env)
        self.env: dict[str, str] = {}  # To add to Codex's variables.
        self.config: Json = {}  # To lay over its settings.
        self._stand_in: str | None = None  # For the key that `codex login` saved.
        self._login: CodexLogin | None = None
        self._given: Access | None = None
        _remove_copy_of_login(settings, launcher)
        footprint = settings.footprint()
        env_file = user_files.env_file_for_worker(
            settings.env_file, footprint.variables, footprint.withheld
        )
        launcher.put(settings.env_file, env_file)

        key = settings.key()
        if key:
            url, stand_in = launcher.route(key.url, key.value)
            self.env[STAND_IN_VARIABLE] = stand_in
            self._route(settings, url, stand_in)
        elif settings.uses_login:
            self._login = CodexLogin(settings.login_file, setup, launcher)

    def _route(self, settings: Settings, url: str, stand_in: str) -> None:
        """The provider keeps its name, because Codex will not resume a thread under another."""
        routed = {"base_url": url, "env_key": STAND_IN_VARIABLE, "requires_openai_auth": False}
        if settings.has_own_endpoint:
            self.config["model_providers.keiyaku"] = {"name": "keiyaku", **routed}
        elif settings.provider:
            self.config["model_providers"] = {settings.vendor: settings.provider | routed}
        else:  # The built-in provider cannot be redefined, and takes its key as a login.
            self.config["openai_base_url"] = url
            self._stand_in = stand_in

    def log_in(self, call: Call) -> None:
        """Give Codex the access token, and from now on keep a fresh one ready. This may block."""
        if self._stand_in:
            call("account/login/start", {"type": "apiKey", "apiKey": self._stand_in})
        if self._login is None:
            return
        self._given = self._login.current()
        if self._given:
            call("account/login/start", {"type": "chatgptAuthTokens", **self._given.content})
        # Codex asks for the next token when a server refuses this one, and will not wait long.
        self._login.follow(self._given, lambda _: None)

    def replace_rejected_token(self) -> Json:
        """The reply to Codex when a server has refused its token. An empty one fails the turn."""
        access = None
        if self._login:
            with suppress(LoginError):
                access = self._login.current(rejected=self._given)
        if access is None:
            return {}
        self._given = access
        return access.content

    def close(self) -> None:
        if self._login:
            self._login.close()


def _remove_copy_of_login(settings: Settings, launcher: Launcher) -> None:
    """A worker that version 0.1 made still has the whole login, with its refresh token."""
    own = launcher.own(settings.root).relative_to(launcher.state)
    with private.opened(launcher.state, own.parts) as directory, suppress(OSError):
        os.unlink(settings.login_file.name, dir_fd=directory)
