"""A ChatGPT login for the real Codex, and a token service whose refresh tokens work once."""

import base64
import json
import os
import subprocess
import threading
import time
from pathlib import Path

import codex_cli_bin

from support.agents import codex_env
from support.model import Fail, Model, Say, _Handler

PROGRAM = Path(codex_cli_bin.__file__).parent / "bin/codex"
DAY = 86400


def access_token(expires):
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "made-up"}
    account["chatgpt_user_id"] = "user-made-up"  # Without it, each token is a new user to Codex.
    claims = {"exp": int(expires), "https://api.openai.com/auth": account}
    claims["jti"] = os.urandom(8).hex()
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"


class _TokenHandler(_Handler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, answer = self.server.refresh(request["refresh_token"])
        self._send(status, "application/json", json.dumps(answer))


class TokenService(Model):
    """`before_answer` is called once a token is spent, and before its successor is sent."""

    def __init__(self, model, home, before_answer=lambda: None):
        super().__init__()
        self._server.RequestHandlerClass = _TokenHandler
        self._server.refresh = self._refresh
        self.before_answer = before_answer
        self.refreshes = 0
        self.refused = []  # Each refresh token that was spent already, or never given out.
        self.good_access = set()
        self.file = home / ".codex/auth.json"
        self.env = codex_env(model, home, "requires_openai_auth = true")
        self.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{self.url}/token"
        self._unspent = None
        self._spending = threading.Lock()
        config = home / ".codex/config.toml"
        config.write_text(f'chatgpt_base_url = "{model.url}"\n{config.read_text()}')
        account = {"id": "made-up", "workspace_backend_origin": "NO_CONSTRAINT"}
        account["account_routing_override"] = "NO_CONSTRAINT"
        model.routes["/api/codex/accounts/check"] = lambda _: {"accounts": [account]}

    def log_in(self, seconds_left):
        """Save a new login as the user's, and return its access token."""
        tokens = self._issue(seconds_left)
        tokens |= {"id_token": tokens["access_token"], "account_id": "made-up"}
        self.file.write_text(json.dumps({"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}))
        self.file.chmod(0o600)
        return tokens["access_token"]

    def login_is_good(self):
        return json.loads(self.file.read_text())["tokens"]["refresh_token"] == self._unspent

    def answer_if_logged_in(self, request):
        """A step of a model's script."""
        if any(f"Bearer {token}" in request.headers.values() for token in self.good_access):
            return Say("In.")
        return Fail(401, "That token is not good.")

    def start_users_codex(self):
        """The user's own Codex, outside any sandbox, with one prompt."""
        return subprocess.Popen(
            [PROGRAM, "exec", "--skip-git-repo-check", "Hello."],
            cwd=self.file.parent,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def _issue(self, seconds_left):
        self._unspent = f"refresh-{os.urandom(8).hex()}"
        access = access_token(time.time() + seconds_left)
        if seconds_left > 0:
            self.good_access.add(access)
        return {"access_token": access, "refresh_token": self._unspent}

    def _refresh(self, token):
        with self._spending:
            if token != self._unspent:
                self.refused.append(token)
                return 401, {"error": {"code": "refresh_token_reused", "message": "It is spent."}}
            self.refreshes += 1
            tokens = self._issue(DAY)
        self.before_answer()
        return 200, tokens
