"""What a confined Pi gets of the user's logins. Pi refreshes one under a lock of its own."""

import json

from keiyaku.akuma.providers.base import Launcher, Setup
from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.akuma.providers.pi.settings import Settings
from keiyaku.akuma.providers.saved_login import Access, Errand, SavedLogin, expiry

# The worker's Pi is told that its token lasts until then, so that it never tries to refresh it.
FAR_OFF_MILLISECONDS = 2**52
# `pi auth` loads no extension, so it cannot refresh the login of a vendor that one provides.
REFRESH_EXTENSION = """\
export default (pi) => pi.on("session_start", async (_, context) => {{
  await context.modelRegistry.getApiKeyForProvider({vendor});
}});
"""


class PiLogin(SavedLogin):
    name = "Pi"
    remedy = "It could not be refreshed: run `pi` and use /login."
    early_seconds = 4 * 60  # Pi refreshes a token only in its last five minutes.

    def __init__(
        self, settings: Settings, stand_in: str | None, setup: Setup, launcher: Launcher
    ) -> None:
        super().__init__(settings.login_file, setup, launcher)
        self._settings = settings
        self._vendor = settings.vendor or ""
        self._stand_in = stand_in

    def short_lived_part(self, saved: Json) -> Access | None:
        login = table(saved, self._vendor)
        if not login:
            return None
        if login.get("type") == "oauth":
            part = login | {"refresh": "", "expires": FAR_OFF_MILLISECONDS}
            return Access({self._vendor: part}, expiry(login.get("expires")))
        if self._stand_in:
            login = login | {"key": self._stand_in}
        return Access({self._vendor: login})

    def errand(self, access: Access, rejected: bool) -> Errand:
        extension = self.launcher.scratch / "refresh.js"
        extension.write_text(REFRESH_EXTENSION.format(vendor=json.dumps(self._vendor)))
        return Errand(
            ["--mode", "rpc", "--no-session", "--no-mcp", "--extension", str(extension)],
            [{"id": "1", "type": "get_state"}],
            loads=self._settings.named(("packages", "extensions")).paths,
        )
