"""A route to a model's endpoint, on which the real key replaces the agent's stand-in."""

import os
import re
from urllib.parse import unquote, urlsplit

from keiyaku.errors import Refused
from keiyaku.sandbox.network import targets
from keiyaku.sandbox.network.messages import Head, Request
from keiyaku.system.patterns import lazy_pattern

# A server quotes other headers in its errors, and would so hand the real key to the process.
_CARRIES_A_KEY = lazy_pattern(r"(.*-)?(authorization|api-?key|auth-token|subscription-key)")
# A server in front of the model might send the request elsewhere because of these.
_STEERING = """
    forwarded x-forwarded-host x-forwarded-server x-host x-original-url x-rewrite-url
    x-http-method-override
""".split()
# Some agents tell from this prefix which kind of key they hold, and so how to send it.
_KIND_OF_KEY = lazy_pattern(r"(sk-ant-[a-z]{3}[0-9]{2}-)?")


class Injection:
    def __init__(self, url: str, key: str) -> None:
        try:
            parts = urlsplit(url)
            self.target = targets.from_url(url)
        except ValueError as error:
            raise Refused("cannot-confine", f"the agent's endpoint is no URL: {error}") from None
        if parts.scheme not in ("http", "https"):
            raise Refused("cannot-confine", f"the agent's endpoint {self.target} is not HTTP")
        self._key = key.strip()
        if not re.fullmatch("[ -~]+", self._key):
            message = f"the key for {self.target} is empty, or has a character that no header can"
            raise Refused("cannot-confine", message)
        self.scheme = parts.scheme
        self.host_header = str(self.target).removesuffix(f":{targets.DEFAULT_PORTS[self.scheme]}")
        kind = _KIND_OF_KEY.match(self._key)
        assert kind
        self.stand_in = f"{kind[0]}keiyaku-{os.urandom(20).hex()}"
        self.prefix = f"/route-{os.urandom(4).hex()}"
        self._base = parts.path.rstrip("/")
        self.local_path = self.prefix + parts.path
        if parts.query:
            self.local_path += f"?{parts.query}"

    def objection(self, request: Request, local_path: str) -> str | None:
        """Why the request may not have the key."""
        if not any(self._holds_stand_in(name, value) for name, value in request.head.headers):
            return "the request does not carry this route's key"
        if request.method == "TRACE":
            return "TRACE would send the real key back"
        # On a shared gateway, another path may belong to somebody else.
        path = self.remote_path(local_path).partition("?")[0]
        climbs = ".." in re.split(r"[/\\;]", unquote(unquote(path)))
        if climbs or path.startswith("//") or not f"{path}/".startswith(f"{self._base}/"):
            return f"this route leads only to {self._base}/ at {self.target}"
        return None

    def remote_path(self, local_path: str) -> str:
        return "/" + local_path.removeprefix(self.prefix).removeprefix("/")

    def with_real_key(self, head: Head) -> Head:
        headers = []
        for name, value in head.without(*_STEERING).headers:
            if self._holds_stand_in(name, value):
                value = value.removesuffix(self.stand_in) + self._key
            headers.append((name, value))
        return Head(head.first_line, headers)

    def _holds_stand_in(self, name: str, value: str) -> bool:
        import hmac  # It loads OpenSSL, which a sandbox with no route has no use for.

        if not _CARRIES_A_KEY.fullmatch(name.lower()):
            return False
        offered = re.sub("(?i)^bearer +", "", value)
        return hmac.compare_digest(offered.encode(), self.stand_in.encode())
