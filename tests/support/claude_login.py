"""A stand-in for the service that refreshes Claude Code's login. A refresh token works once.

The service's address is built into the program. So this is an HTTPS proxy on loopback, which
answers for that host itself, with a certificate of its own, and connects to nothing.
"""

import json
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HOST = "platform.claude.com"
SCOPES = ["user:inference", "user:profile"]


class TokenService:
    def __init__(self, home, directory):
        self.file = Path(home, ".claude/.credentials.json")
        self.access_token = "made-up-access-0"
        self.refresh_token = "made-up-refresh-0"
        self.refreshes = 0
        self.spent = []  # The refresh tokens that were sent although they had been used.
        self.lifetime = 8 * 3600
        self.before_answer = lambda: None  # It runs once the token is spent.
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.service = self
        certificate = Path(directory, "token-service.pem")
        self.tls = _context(certificate, Path(directory, "token-service.key"))
        self.env = {
            "HTTPS_PROXY": f"http://127.0.0.1:{self._server.server_port}",
            "NO_PROXY": "127.0.0.1",
            "NODE_EXTRA_CA_CERTS": str(certificate),
            "ANTHROPIC_API_KEY": "",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def log_in(self, seconds_left):
        """Write the user's login, with the tokens that are now good."""
        login = {
            "accessToken": self.access_token,
            "refreshToken": self.refresh_token,
            "expiresAt": int((time.time() + seconds_left) * 1000),
            "scopes": SCOPES,
            "subscriptionType": "max",
        }
        self.file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.file.with_name("draft")
        draft.write_text(json.dumps({"claudeAiOauth": login}))
        draft.replace(self.file)

    def saved(self):
        return json.loads(self.file.read_text())["claudeAiOauth"]

    def exchange(self, token):
        with self._lock:
            if token != self.refresh_token:
                self.spent.append(token)
                return 400, {"error": "invalid_grant"}
            self.refreshes += 1
            self.access_token = f"made-up-access-{self.refreshes}"
            self.refresh_token = f"made-up-refresh-{self.refreshes}"
            answer = {
                "access_token": self.access_token,
                "refresh_token": self.refresh_token,
                "expires_in": self.lifetime,
                "scope": " ".join(SCOPES),
            }
        self.before_answer()
        return 200, answer


def _context(certificate, key):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes".split()
    command += ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        if self.path != f"{HOST}:443":
            self._send(403, {})
            return
        self.send_response(200)
        self.end_headers()
        tls = self.server.service.tls
        with suppress(OSError), tls.wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path != "/v1/oauth/token":
            self._send(404, {})
            return
        self._send(*self.server.service.exchange(json.loads(body).get("refresh_token")))

    def _send(self, status, answer):
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
