"""The board as an application: lanes by urgency, the chosen one in detail, and keys to act."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Label, OptionList, Static
from textual.widgets.option_list import Option

from keiyaku.api.akuma_handles import Akumas
from keiyaku.api.board import Boards
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session
from keiyaku.board.model import Board
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.system.text import printable
from keiyaku.tui.details import details

REFRESH_SECONDS = 1
COLOURS = {
    "paused": "yellow",
    "failed": "red",
    "silent": "yellow",
    "conflicted": "red",
    "review": "cyan",
}
Line = tuple[str | None, str, str]  # What it stands for, its words and its style.


class Question(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Cancel")]

    def __init__(self, words: str) -> None:
        super().__init__()
        self._words = words

    def compose(self) -> ComposeResult:
        yield Label(Text(printable(self._words)))
        yield Input(placeholder="Enter confirms; Escape cancels")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class BoardApp(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    #lanes { width: 2fr; max-width: 52; height: 1fr; text-wrap: nowrap; text-overflow: ellipsis; }
    #pane { width: 3fr; padding: 0 1; }
    Question { align: center middle; }
    Question Label, Question Input { width: 70; background: $panel; padding: 0 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t", "tell", "Tell"),
        Binding("a", "decide(True)", "Approve"),
        Binding("d", "decide(False)", "Deny"),
        Binding("r", "review(True)", "Accept"),
        Binding("o", "review(False)", "Object"),
        Binding("k", "kill", "Kill"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        session.progress = lambda _: None
        self.session = session
        self.lines: list[Line] = []
        self.chosen: str | None = None
        self.shown: tuple[str | None, str | None] = None, None  # An id, and its change's digest.
        self._wake, self._ended = threading.Event(), threading.Event()

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield OptionList(id="lanes")
            with VerticalScroll(id="pane"):
                yield Static(id="details")
        yield Footer()

    def on_mount(self) -> None:
        self._lanes, self._details = self.query_one(OptionList), self.query_one("#details", Static)
        threading.Thread(target=self._keep_current, daemon=True).start()

    def on_unmount(self) -> None:
        self._ended.set()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if (
            event.option_index < len(self.lines)
            and self.lines[event.option_index][0] != self.chosen
        ):
            self.chosen = self.lines[event.option_index][0]
            self.refresh_bindings()
            self._wake.set()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        kind = {"tell": "aku/", "decide": "aku/", "kill": "aku/", "review": "kei/"}.get(action, "")
        return (self.chosen or "").startswith(kind)

    def action_tell(self) -> None:
        self._ask("Tell {}:", lambda id, text: Akumas(self.session).send(id, text))

    def action_kill(self) -> None:
        self._ask("Kill {}?", lambda id, _: Akumas(self.session).kill([id]))

    def action_decide(self, allowed: bool) -> None:
        akumas, id = Akumas(self.session), self.chosen or ""
        self._act(lambda: (akumas.approve if allowed else akumas.deny)(id))

    def action_review(self, satisfied: bool) -> None:
        seen = self.shown

        def review(id: str, summary: str) -> None:
            contracts = Contracts(self.session)
            if seen != (id, contracts.diff(id).digest):
                raise Refused("stale", "the change is not the one that was shown; look again")
            contracts.review(id, satisfied=satisfied, summary=summary)

        self._ask("Accept {}. Summary:" if satisfied else "Object to {}. Why:", review)

    def _ask(self, question: str, act: Callable[[str, str], object]) -> None:
        id = self.chosen or ""

        def answered(text: str | None) -> None:
            if text is not None:
                self._act(lambda: act(id, text))

        self.push_screen(Question(question.format(id)), answered)

    def _act(self, act: Callable[[], object]) -> None:
        def run() -> None:
            try:
                act()
            except KeiyakuError as error:
                self.notify(printable(str(error)), severity="error", markup=False)
            self._wake.set()

        threading.Thread(target=run, daemon=True).start()

    def _keep_current(self) -> None:
        while not self._ended.is_set():
            self._wake.clear()
            lines = list(_lines(Boards(self.session).status(limit=200)))
            id, text, digest = self.chosen, Text("Nothing is going on."), None
            try:
                if id:
                    text, digest = details(self.session, id)
            except (KeiyakuError, OSError) as error:
                text = Text(printable(str(error)), "red")
            with suppress(RuntimeError):  # The application has ended.
                self.call_from_thread(self._show, lines, text, (id, digest))
            self._wake.wait(REFRESH_SECONDS)

    def _show(self, lines: list[Line], text: Text, shown: tuple[str | None, str | None]) -> None:
        if lines != self.lines:
            self.lines, ids = lines, [id for id, _, _ in lines]
            options = [
                Option(Text(printable(words), style), disabled=not id) for id, words, style in lines
            ]
            self._lanes.set_options(options)
            first = next(filter(None, ids), None)
            wanted = self.chosen if self.chosen and self.chosen in ids else first
            self._lanes.highlighted = ids.index(wanted) if wanted else None
        self.shown = shown
        self._details.update(text)


def _lines(board: Board) -> Iterator[Line]:
    def heading(words: str, key: str) -> Iterator[Line]:
        if board.totals[key]:
            yield None, f"{words} ({board.totals[key]})", "bold"

    for pillar, faults in board.unreadable.items():
        yield None, f"{pillar} could not be read: {faults[0]}", "red"
    yield from heading("Needs attention", "attention")
    for concern in board.attention:
        yield concern.id, f" {concern.kind} {concern.id}", COLOURS[concern.kind]
    yield from heading("Contracts", "contracts")
    for lane in board.contracts:
        yield lane.id, f" {lane.id}", ""
        yield from ((w.id, f"   {w.life} {w.alias or w.id}", "") for w in lane.workers)
    yield from heading("Other workers", "workers")
    yield from ((w.id, f" {w.alias or w.id}", "") for w in board.workers)
    yield from heading("Ready tasks", "ready")
    yield from ((task.id, f" P{task.priority} {task.title}", "") for task in board.ready)
