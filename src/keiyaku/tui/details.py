"""What the board shows of one worker, contract or task. All of it is plain text."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from keiyaku.akuma.views import describe
from keiyaku.api.akuma_handles import Akumas
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session
from keiyaku.api.tasks import Tasks
from keiyaku.contract.views.status import ContractView, situation
from keiyaku.system.text import printable

LONGEST = 2000  # Lines.
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
Line = tuple[str, str]  # Words, and their style.


def details(session: Session, id: str) -> tuple[Text, str | None]:
    """With the digest of the change that is shown, for a contract."""
    if id.startswith("task/"):
        task = Tasks(session).show(id)
        return _text(id, [(f"{task.title}\n\n{task.body}", "")]), None
    if id.startswith("aku/"):
        return _text(id, _worker(Akumas(session), id)), None
    contracts = Contracts(session)
    view = contracts.status(id)
    if not view.worktree:
        return _text(id, _contract(view, "")), None
    change = contracts.diff(id)
    return _text(id, _contract(view, change.diff)), change.digest


def _text(id: str, lines: Iterable[Line]) -> Text:
    styled = ((f"{printable(words)}\n", style) for words, style in [(id, "bold"), *lines])
    return Text.assemble(*styled)


def _worker(akumas: Akumas, id: str) -> Iterator[Line]:
    status = akumas.status(id)
    yield status.life + (f": {status.pause.words}" if status.pause else ""), "yellow"
    for number in range(max(1, status.turns - 2), status.turns + 1):
        turn = akumas.turn(id, number)
        yield f"\n{turn.id} {turn.ending or ''}", "dim"
        yield from ((f"> {said.text[:600]}", "cyan") for said in turn.messages)
        yield from ((describe(event), "") for event in turn.events[-200:])
        if turn.ending:
            last_words = turn.answer or turn.problem or ""
            yield f"< {last_words[:4000]}", "green" if turn.answer else "red"


def _contract(view: ContractView, diff: str) -> Iterator[Line]:
    yield situation(view), "yellow"
    for result in view.checks:
        yield str(result), "green" if result.passed else "red"
        yield from ((f"  {line}", "") for line in result.tail)
    lines = diff.splitlines()
    yield from ((line, DIFF_COLOURS.get(line[:1], "")) for line in ["", *lines[:LONGEST]])
    if len(lines) > LONGEST:
        yield f"{len(lines) - LONGEST} more lines: keiyaku audit {view.id} --diff", "yellow"
