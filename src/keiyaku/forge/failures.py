"""What an HTTP status from a forge means for us."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from keiyaku.errors import KeiyakuError, Refused
from keiyaku.forge.model import Address, Unavailable
from keiyaku.system.text import one_line

LONGEST_WAIT = 3600


def of_status(address: Address, status: int, headers: Mapping[str, str], said: str) -> KeiyakuError:
    message = f"{address.url} answered {status}: {one_line(said, 300)}".removesuffix(": ")
    wait = retry_seconds(headers)
    if status in (408, 429) or status >= 500 or wait:
        return Unavailable(message, wait)
    token = f"the token for {address.host} (see `forges` in your settings)"
    if status in (401, 403):
        hint = f"see that {token} is set, and has the rights"
        return Refused("forge-login", message, hint, status=status)
    if status == 404:
        return Refused("forge-not-found", message, f"see that it exists, and {token} may read it")
    return Refused("forge", message, status=status)


def seconds_until(reset: str) -> float:
    """For a header that says when a rate limit ends, in seconds since 1970."""
    if not reset.isdecimal():
        return 0
    return min(max(int(reset) - time.time(), 1), LONGEST_WAIT)


def retry_seconds(headers: Mapping[str, str]) -> float:
    """`Retry-After` holds a number of seconds, or a date."""
    value = {name.lower(): value for name, value in headers.items()}.get("retry-after", "").strip()
    seconds = 0.0
    if value.isdecimal():
        seconds = float(value)
    else:
        with suppress(ValueError, OverflowError):
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
    return min(max(seconds, 0), LONGEST_WAIT)
