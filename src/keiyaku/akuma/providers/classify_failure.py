"""Why a model call failed, for agents that pass on only the vendor's words and perhaps a status."""

import re
import time

from keiyaku.akuma.model.events import Failure, Outcome
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.units import SECONDS

# Each entry is a kind of failure, its HTTP status, and a pattern for its words. Billing comes
# first, because OpenAI reports an empty account with the status of a rate limit. Google reports a
# rate limit in the words of an empty account, so billing excludes words that say when to retry.
_KINDS: list[tuple[Failure, int, str]] = [
    (
        "billing",
        402,
        r"insufficient.(quota|credit|balance|funds)|credit balance|payment required"
        r"|billing details(?!.*retry in)",
    ),
    (
        "login",
        401,
        r"unauthori[sz]ed|authentication.(required|error|failed)|not logged in|/login"
        r"|(no|invalid|incorrect|missing) (x-)?api.key|api.key (is )?(missing|not valid)",
    ),
    ("usage-limit", 429, r"(usage|rate).?limit|too many requests|resource.exhausted|retry delay"),
]
_STATUS = lazy_pattern(r"^(?:[\w ]+ \()?([45]\d\d)\b")
_WAIT = lazy_pattern(
    r"(?i)(?:(?:again|retry|resets?) (?:in|after)|requested) ~?((?:[\d.]+ ?[a-z]+,? ?)+)"
)
_SPAN = lazy_pattern(r"(?i)(\d+(?:\.\d+)?) ?(ms|[smhd])")
# Vendors share no code for a conversation that no longer fits, so their words are all there is.
_OVERFULL = lazy_pattern(
    r"(?i)(prompt|input) (is )?too long|request.(entity )?too.large"
    r"|(exceed|out of room|(longer|greater) than).{0,40}context.(window|length|size|limit)"
    r"|context.?(window|length).?exceed|(maximum|configured) (context|prompt) (length|size)"
    r"|(input|prompt) (token count|tokens|length).{0,40}exceed|exceeded model token limit"
    r"|reduce the length of the messages|range of input length|prompt exceeds max"
)


def is_overfull(words: str) -> bool:
    """A rate limit may speak of too many tokens as well, and a fresh start would not lift it."""
    return bool(_OVERFULL.search(words)) and kind(words) == "model"


def kind(words: str, status: int | None = None) -> Failure:
    found = _STATUS.match(words)
    if status is None and found:
        status = int(found[1])
    for failure, code, pattern in _KINDS:
        if status == code or re.search(pattern, words, re.IGNORECASE | re.DOTALL):
            return failure
    return "model"


def wait(words: str) -> float | None:
    """The seconds in such words as "Try again in 1 hour 5 minutes"."""
    found = _WAIT.search(words)
    if found is None:
        return None
    spans = _SPAN.findall(found[1])
    return sum(float(count) * SECONDS[unit.lower()] for count, unit in spans) or None


def outcome(words: str, status: int | None, login_hint: str) -> Outcome:
    failure = kind(words, status)
    if failure == "login":
        words += f"\n{login_hint}"
    seconds = wait(words)
    if failure == "usage-limit" and seconds:
        return Outcome("failed", words, failure, resets_at=time.time() + seconds)
    return Outcome("failed", words, failure)
