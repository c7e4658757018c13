"""A confined Codex's ChatGPT login. It is told the access token, and holds that only in memory.

Codex takes no lock while it refreshes, so two of them can spend one refresh token. Workers take
turns under a lock of ours, and refresh earlier than the user's own Codex would.
"""

import json
import math
from base64 import urlsafe_b64decode

from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.akuma.providers.saved_login import Access, Errand, SavedLogin

# Codex refreshes a token unasked in its last five minutes. This leaves it time to start.
UNASKED_SECONDS = 6 * 60


class CodexLogin(SavedLogin):
    name = "Codex"
    remedy = "It could not be refreshed: run `codex login`."
    early_seconds = 15 * 60
    patience_seconds = 10

    def short_lived_part(self, saved: Json) -> Access | None:
        tokens = table(saved, "tokens")
        token = tokens.get("access_token")
        if not isinstance(token, str) or saved.get("auth_mode") == "apikey":
            return None
        account = table(_claims(tokens.get("id_token")), "https://api.openai.com/auth")
        content = {
            "accessToken": token,
            "chatgptAccountId": tokens.get("account_id") or account.get("chatgpt_account_id", ""),
            "chatgptPlanType": account.get("chatgpt_plan_type"),
        }
        return Access(content, _claims(token).get("exp", math.inf))

    def errand(self, access: Access, rejected: bool) -> Errand:
        hello = {"clientInfo": {"name": "keiyaku", "version": "1"}}
        # To insist where Codex refreshes anyway would make two refreshes of one.
        insist = access.seconds_left > UNASKED_SECONDS or (rejected and access.seconds_left > 0)
        requests = [
            {"id": 1, "method": "initialize", "params": hello},
            {"id": 2, "method": "account/read", "params": {"refreshToken": insist}},
        ]
        return Errand(["app-server"], requests)


def _claims(token: object) -> Json:
    """What a JSON web token says of itself."""
    try:
        return table(json.loads(urlsafe_b64decode(str(token).split(".")[1] + "==")))
    except (IndexError, ValueError):
        return {}
