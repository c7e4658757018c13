"""What a confined OpenCode gets of the user's logins.

OpenCode refreshes a login only in the course of a call to a model, so Keiyaku cannot have it done
outside. The worker's copy follows the user's, and a login that has expired is refused.
"""

from keiyaku.akuma.providers.base import Launcher, Setup
from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.akuma.providers.opencode.settings import Settings
from keiyaku.akuma.providers.saved_login import Access, LoginError, SavedLogin, expiry


class OpenCodeLogin(SavedLogin):
    name = "OpenCode"
    remedy = "Run `opencode run hello`, which refreshes it, or else `opencode auth login`."

    def __init__(
        self, settings: Settings, stand_in: str | None, setup: Setup, launcher: Launcher
    ) -> None:
        super().__init__(settings.login_file, setup, launcher)
        self._vendor = settings.vendor or ""
        self._stand_in = stand_in

    def short_lived_part(self, saved: Json) -> Access | None:
        login = table(saved, self._vendor)
        if not login:
            return None
        if login.get("type") != "oauth":
            if self._stand_in:
                login = login | {"key": self._stand_in}
            return Access({self._vendor: login})
        is_key = login.get("access") == login.get("refresh")
        if is_key and self._stand_in:
            stand_ins = {"access": self._stand_in, "refresh": self._stand_in}
            return Access({self._vendor: login | stand_ins})
        if self._stand_in:  # The archetype's key pays.
            return None
        if is_key:
            message = f"OpenCode's login to {self._vendor} has no short-lived token for a worker."
            raise LoginError(f"{message} Give the archetype that service's `baseUrl`.")
        return Access({self._vendor: login | {"refresh": ""}}, expiry(login.get("expires")))
