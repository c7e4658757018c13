"""What the live board shows of one worker, contract or task. Nothing in it is read as markup."""

from msgspec import Struct
from rich.text import Text

from keiyaku.akuma.views import describe
from keiyaku.api.akuma_handles import Akumas
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session
from keiyaku.api.runs import StoredRuns
from keiyaku.api.tasks import Tasks
from keiyaku.contract.views.status import situation
from keiyaku.errors import KeiyakuError
from keiyaku.system.text import printable, visible
from keiyaku.tui.rows import subject_of

MOST_DIFF_LINES = 2000
MOST_TURNS = 3
MOST_EVENTS = 200  # Of each turn.
LONGEST_MESSAGE = 600
LONGEST_ANSWER = 4000
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class Details(Struct, frozen=True):
    id: str | None
    text: Text
    change_digest: str | None = None  # For a contract: the digest of the diff in `text`.
    question: str | None = None  # And the question in it.


def details_of(session: Session, id: str | None, *, since_review: bool = False) -> Details:
    if id is None:
        return Details(None, Text("Nothing is going on."))
    try:
        match subject_of(id):
            case "task":
                return _task(Tasks(session), id)
            case "run":
                return _run(StoredRuns(session), id)
            case "worker":
                return _worker(Akumas(session), id)
            case "contract":
                return _contract(Contracts(session), id, since_review)
    except (KeiyakuError, OSError) as error:
        return Details(id, Text(printable(str(error)), "red"))


def _task(tasks: Tasks, id: str) -> Details:
    task = tasks.show(id)
    text = _titled(id)
    _add_line(text, f"{task.title}\n\n{task.body}")
    return Details(id, text)


def _run(runs: StoredRuns, id: str) -> Details:
    run = runs.status(id)
    text = _titled(id)
    _add_line(text, f"{run.state}: {run.subject}", "yellow")
    _add_line(text, f"{run.summary}\nlog: {run.log}\n")
    for contract, row in run.contracts.items():
        _add_line(text, f"{contract} {row.outcome} {row.reason}")
    return Details(id, text)


def _worker(akumas: Akumas, id: str) -> Details:
    status = akumas.status(id)
    text = _titled(id)
    if status.pause:
        _add_line(text, f"{status.life}: {status.pause.words}", "yellow")
    else:
        _add_line(text, status.life, "yellow")

    for number in range(1, status.turns + 1)[-MOST_TURNS:]:
        turn = akumas.turn(id, number)
        _add_line(text, f"\n{turn.id} {turn.ending or ''}", "dim")
        for message in turn.messages:
            _add_line(text, f"> {message.text[:LONGEST_MESSAGE]}", "cyan")
        for event in turn.events[-MOST_EVENTS:]:
            _add_line(text, describe(event))
        if turn.ending and turn.answer:
            _add_line(text, f"< {turn.answer[:LONGEST_ANSWER]}", "green")
        elif turn.ending:
            problem = turn.problem or ""
            _add_line(text, f"< {problem[:LONGEST_ANSWER]}", "red")
    return Details(id, text)


def _contract(contracts: Contracts, id: str, since_review: bool = False) -> Details:
    view = contracts.status(id)
    text = _titled(id)
    _add_line(text, situation(view), "yellow")
    if view.question:
        _add_line(text, view.question, "magenta")
    if view.next:
        _add_line(text, view.next)
    for result in view.checks:
        _add_line(text, str(result), "green" if result.passed else "red")
        for line in result.tail:
            _add_line(text, f"  {line}")
    if view.proof.summary:
        _add_line(text, view.proof.summary)
    for concern in view.concerns:
        _add_line(text, str(concern), "yellow")
    _add_line(text, "")
    if not view.worktree and not view.commit:
        return Details(id, text, question=view.question)

    change = contracts.diff(id, since_review=since_review)
    if change.since_review:
        _add_line(text, "only what is new since the last review", "yellow")
    for note in change.notes:
        _add_line(text, note, "yellow")
    for words in change.accounts[-1:]:
        _add_line(text, f"< {words.text[-LONGEST_ANSWER:]}\n", "dim")
    lines = visible(change.diff.replace("\r\n", "\n")).split("\n")
    for line in lines[:MOST_DIFF_LINES]:
        _add_line(text, line, DIFF_COLOURS.get(line[:1], ""))
    if len(lines) > MOST_DIFF_LINES:
        more = len(lines) - MOST_DIFF_LINES
        _add_line(text, f"{more} more lines: keiyaku diff {view.id}", "yellow")
    return Details(id, text, change.digest, view.question)


def _titled(id: str) -> Text:
    text = Text()
    _add_line(text, id, "bold")
    return text


def _add_line(text: Text, line: str, style: str = "") -> None:
    text.append(f"{printable(line)}\n", style)
