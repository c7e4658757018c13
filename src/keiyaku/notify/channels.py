"""The ways by which a notice leaves: the user's command, and each of their Apprise URLs."""

import os
import tempfile
from pathlib import Path

import msgspec
from msgspec import Struct

from keiyaku.errors import Refused
from keiyaku.notify.ledger import Notice
from keiyaku.settings import Notify
from keiyaku.system import extras
from keiyaku.system.bounded import run_bounded
from keiyaku.system.digests import digest
from keiyaku.system.secrets import Secrets
from keiyaku.system.text import one_line
from keiyaku.system.threads import in_background

SEND_SECONDS = 30


class Command(Struct, frozen=True):
    argv: tuple[str, ...]
    home: Path  # It runs there, so that no file of a project can stand in for its program.

    @property
    def key(self) -> str:
        return "command"

    @property
    def name(self) -> str:
        return "the command"

    def send(self, notice: Notice) -> None:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(msgspec.json.encode(notice) + b"\n")
            stdin.seek(0)
            done = run_bounded(self.argv, self.home, os.environ, SEND_SECONDS, stdin=stdin)
        if done.exit_code is None:
            raise Refused("unsent", f"it did not end within {SEND_SECONDS} seconds")
        if done.exit_code != 0:
            said = one_line(Secrets(os.environ).redact(done.output), 200)
            raise Refused("unsent", f"it exited with {done.exit_code}: {said}".removesuffix(": "))


class Url(Struct, frozen=True):
    """A URL usually holds a token, so it is never stored or shown."""

    url: str
    number: int

    @property
    def key(self) -> str:
        return f"url {digest(self.url)}"

    @property
    def name(self) -> str:
        return f"URL {self.number}"

    def send(self, notice: Notice) -> None:
        extras.require("notify", "apprise")
        import apprise  # It is an extra.

        service = apprise.Apprise()
        if not service.add(self.url):
            raise Refused("unsent", "Apprise does not understand it")
        title = f"Keiyaku: {Path(notice.world).name}"
        body = f"{notice.message}\n{notice.next}".strip()
        sending = in_background(lambda: service.notify(body, title, body_format="text"))
        if not sending.result(SEND_SECONDS):
            raise Refused("unsent", "its service could not be reached, or refused")


Channel = Command | Url


def of(notify: Notify | None, home: Path) -> dict[str, Channel]:
    """The channels that a setting names, by their keys."""
    if notify is None:
        return {}
    channels: list[Channel] = [Url(url, number) for number, url in enumerate(notify.urls, 1)]
    if notify.command:
        channels.append(Command(notify.command, home))
    return {channel.key: channel for channel in channels}
