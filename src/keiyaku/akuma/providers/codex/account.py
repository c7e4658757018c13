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
        self.provider: Json | None = None  # The model provider to use in place of the user's.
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
            self.provider = _routed_provider(settings, url)
        elif settings.uses_login:
            self._login = CodexLogin(settings.login_file, setup, launcher)

    def log_in(self, call: Call) -> None:
        """Give Codex the access token, and from now on keep a fresh one ready. This may block."""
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


def _routed_provider(settings: Settings, url: str) -> Json:
    provider: Json = {"name": "keiyaku"}
    if not settings.has_own_endpoint:
        # Codex turns on what only OpenAI's service can do for a provider of this name.
        provider = {"name": "OpenAI"} | settings.provider
    return provider | {
        "base_url": url,
        "env_key": STAND_IN_VARIABLE,
        "requires_openai_auth": False,
        "supports_websockets": False,
    }
