"""What a delivery's own commits, and a message that was given with it, bring to the landed one."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from keiyaku.contract.landing.commit_message import is_like_ours
from keiyaku.contract.record.entries import Actor
from keiyaku.contract.record.state import Contract
from keiyaku.errors import Usage
from keiyaku.forge.plain_text import defused
from keiyaku.git.commits import KEIYAKU_IDENTITY
from keiyaku.git.run import Git
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import one_line, printable

LONGEST_MESSAGE = 20_000
LONGEST_SUBJECT = 200
LONGEST_TRAILER = 500
MOST_TRAILERS = 50

_TRAILER = lazy_pattern(r"[A-Za-z0-9][A-Za-z0-9-]*: \S.*")
_NOT_A_SUBJECT = ("fixup!", "squash!", "amend!")
_OUR_SUBJECTS = ("Work on kei/", "Undo kei/")


class Given(Struct, frozen=True):
    """A message for the landed commit."""

    text: str = ""
    trailers: tuple[str, ...] = ()
    by_worker: bool = False


class Found(Struct, frozen=True):
    subjects: tuple[str, ...]
    trailers: tuple[str, ...]


def given(contract: Contract, message: str | None, by: Actor) -> Given:
    """With no message, the last delivery's stands. An empty one takes that back.

    A worker can neither replace the user's message nor take it back.
    """
    standing = Given()
    last = contract.delivery
    if last:
        standing = Given(last.message, last.given_trailers, last.message_by_worker)
    if message is None or (by.worker and standing.text and not standing.by_worker):
        return standing
    if len(message) > LONGEST_MESSAGE:
        raise Usage("usage", f"the message is longer than {LONGEST_MESSAGE} characters")
    lines = printable(message).removeprefix("\ufeff").split("\n")
    text = "\n".join(map(str.rstrip, lines)).strip()
    subject, _, body = text.partition("\n")
    rest, _, ending = f"\n\n{body.strip()}".rpartition("\n\n")
    trailers = ending.split("\n")
    if all(map(_TRAILER.fullmatch, trailers)):
        text = f"{subject}{rest}"
    else:
        trailers = []
    if by.worker:
        return Given(defused(text), merged(filter(_is_harmless, trailers)), by_worker=True)
    return Given(text, merged(trailers))


def read(git: Git, head: str, not_own: Sequence[str], secrets: Sequence[str]) -> Found:
    """Whoever delivers them, a worker may have made the commits in a worktree."""
    fields = "--format=%P%n%ce%n%s%n%(trailers:only,unfold,key_value_separator=:%x20)"
    options = ("-z", "--reverse", "--topo-order", "--no-show-signature", "--encoding=UTF-8", fields)
    span = ("--ignore-missing", head, "--not", *not_own, "--")
    subjects = []
    trailers = []
    for record in git.fields("log", *options, *span):
        parents, committer, subject, *lines = printable(record).split("\n")
        if any(secret in record for secret in secrets):
            continue
        trailers += [line for line in lines if _is_harmless(line)]
        is_ours = committer == KEIYAKU_IDENTITY["GIT_COMMITTER_EMAIL"]
        is_ours = is_ours and subject.startswith(_OUR_SUBJECTS)
        is_merge = " " in parents
        if is_ours or is_merge or subject.startswith(_NOT_A_SUBJECT) or is_like_ours(subject):
            continue
        if subject.strip():
            subjects.append(one_line(subject, LONGEST_SUBJECT))
    return Found(tuple(dict.fromkeys(subjects[:1] + subjects[-1:])), merged(trailers))


def merged(trailers: Iterable[str]) -> tuple[str, ...]:
    """Each once, and none like ours. Gerrit refuses a commit that has two of its ids."""
    kept: dict[str, str] = {}
    for line in trailers:
        identity = " ".join(line.casefold().split())
        if identity.startswith("change-id:"):
            identity = "change-id"
        if not identity.replace("-", "").startswith("keiyaku"):
            kept.setdefault(identity, line)
    return tuple(kept.values())[:MOST_TRAILERS]


def signer(git: Git) -> str:
    """The name and address in which a landing is committed, if the user has given git any."""
    identity = git.attempt("var", "GIT_COMMITTER_IDENT").stdout
    name, bracket, _ = identity.rpartition(">")
    return printable(name + bracket)


def _is_harmless(line: str) -> bool:
    """A trailer is read by programs, so one that a forge would act on is left out whole."""
    return len(line) <= LONGEST_TRAILER and bool(_TRAILER.fullmatch(line)) and defused(line) == line
