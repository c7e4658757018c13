"""What the board shows of one worker, contract or task. All of it is plain text."""

from rich.text import Text

from keiyaku.akuma.views import describe
from keiyaku.api.akuma import Akumas
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session
from keiyaku.api.tasks import Tasks
from keiyaku.contract.views import situation
from keiyaku.system.text import printable

LONGEST = 2000  # Lines.
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def details(session: Session, id: str) -> tuple[Text, str | None]:
    """With the digest of the change that is shown, for a contract."""
    shown = Text()

    def add(words: str, style: str = "") -> None:
        shown.append(printable(words) + "\n", style)

    add(id, "bold")
    if id.startswith("task/"):
        task = Tasks(session).show(id)
        add(f"{task.title}\n\n{task.body}")
    elif id.startswith("aku/"):
        akumas = Akumas(session)
        status = akumas.status(id)
        add(status.life + (f": {status.pause.words}" if status.pause else ""), "yellow")
        for number in range(max(1, status.turns - 2), status.turns + 1):
            turn = akumas.turn(id, number)
            add(f"\n{turn.id} {turn.ending or ''}", "dim")
            for said in turn.messages:
                add(f"> {said.text[:600]}", "cyan")
            for event in turn.events[-200:]:
                add(describe(event))
            if turn.ending:
                add(
                    f"< {(turn.answer or turn.problem or '')[:4000]}",
                    "green" if turn.answer else "red",
                )
    else:
        contracts = Contracts(session)
        view = contracts.status(id)
        add(situation(view), "yellow")
        for result in view.checks:
            add(str(result), "green" if result.passed else "red")
            for line in result.tail:
                add(f"  {line}")
        if view.worktree:
            change = contracts.diff(id)
            lines = change.diff.splitlines()
            add("")
            for line in lines[:LONGEST]:
                add(line, DIFF_COLOURS.get(line[:1], ""))
            if len(lines) > LONGEST:
                add(f"{len(lines) - LONGEST} more lines: keiyaku audit {id} --diff", "yellow")
            return shown, change.digest
    return shown, None
