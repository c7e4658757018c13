"""The board as an application: a list by urgency, the chosen row in detail, and keys to act."""

import threading
from collections.abc import Callable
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
from keiyaku.api.contract_results import headline
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session
from keiyaku.api.report import Reports
from keiyaku.api.runs import StoredRuns
from keiyaku.board.report.formats import as_text
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.run.answers import Answers
from keiyaku.system.text import one_line, printable
from keiyaku.tui.details import Details, details_of
from keiyaku.tui.rows import BoardRow, Subject, rows_of, subject_of

REFRESH_SECONDS = 1
MOST_ROWS = 200  # Of each section.
LONGEST_QUESTION = 400
# These actions are offered only while the chosen row is of the right kind.
SUBJECT_OF_ACTION: dict[str, Subject] = {
    "tell": "worker",
    "decide": "worker",
    "kill": "worker",
    "stop": "run",
    "review": "contract",
    "since_review": "contract",
    "answer": "contract",
}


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


class Page(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", "Back")]

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(Text(self.text))
        yield Footer()


class BoardApp(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    #rows { width: 2fr; max-width: 52; height: 1fr; text-wrap: nowrap; text-overflow: ellipsis; }
    #pane { width: 3fr; padding: 0 1; }
    Page { background: $background; }
    Question { align: center middle; }
    Question Label, Question Input { width: 70; background: $panel; padding: 0 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t", "tell", "Tell"),
        Binding("w", "answer", "Answer"),
        Binding("a", "decide(True)", "Approve"),
        Binding("d", "decide(False)", "Deny"),
        Binding("r", "review(True)", "Accept"),
        Binding("o", "review(False)", "Object"),
        Binding("n", "since_review", "New"),
        Binding("m", "report", "Report"),
        Binding("v", "revert", "Revert"),
        Binding("k", "kill", "Kill"),
        Binding("s", "stop", "Stop"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        session.progress = lambda _: None  # A printed line would spoil the screen.
        self._session = session
        self._rows: list[BoardRow] = []
        self._chosen: str | None = None
        self._shown: Details | None = None
        self._since_review = False
        self._refresh_wanted = threading.Event()
        self._ended = threading.Event()

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield OptionList(id="rows")
            with VerticalScroll(id="pane"):
                yield Static(id="details")
        yield Footer()

    def on_mount(self) -> None:
        # They are looked up once, since a query would search the question while one is open.
        self._list = self.query_one(OptionList)
        self._details = self.query_one("#details", Static)
        threading.Thread(target=self._keep_current, daemon=True).start()

    def on_unmount(self) -> None:
        self._ended.set()
        self._refresh_wanted.set()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if event.option_index >= len(self._rows):  # The list has been replaced since.
            return
        id = self._rows[event.option_index].id
        if id != self._chosen:
            self._chosen = id
            self.refresh_bindings()
            self._refresh_wanted.set()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action not in SUBJECT_OF_ACTION:
            return True
        return self._chosen is not None and subject_of(self._chosen) == SUBJECT_OF_ACTION[action]

    def action_tell(self) -> None:
        id = self._chosen_id()
        self._ask(f"Tell {id}:", lambda text: Akumas(self._session).send(id, text))

    def action_answer(self) -> None:
        id = self._chosen_id()
        seen = self._shown
        if seen is None or seen.id != id or not seen.question:
            self.notify(f"{id} shows no question", severity="error", markup=False)
            return

        def answer(text: str) -> None:
            reply = Answers(self._session).answer(id, text, question=seen.question)
            self.notify(printable(reply.note), markup=False)

        self._ask(f"Answer {id}: {one_line(seen.question, LONGEST_QUESTION)}", answer)

    def action_kill(self) -> None:
        id = self._chosen_id()
        self._ask(f"Kill {id}?", lambda _: Akumas(self._session).kill([id]))

    def action_stop(self) -> None:
        id = self._chosen_id()
        self._ask(f"Stop {id} after its turns?", lambda _: StoredRuns(self._session).stop(id))

    def action_decide(self, allowed: bool) -> None:
        id = self._chosen_id()
        akumas = Akumas(self._session)
        if allowed:
            self._in_background(lambda: akumas.approve(id))
        else:
            self._in_background(lambda: akumas.deny(id))

    def action_review(self, satisfied: bool) -> None:
        id = self._chosen_id()
        seen = self._shown

        def review(summary: str) -> None:
            contracts = Contracts(self._session)
            if seen is None or seen.id != id or seen.change_digest != contracts.diff(id).digest:
                raise Refused("stale", "the change is not the one that was shown; look again")
            contracts.review(id, satisfied=satisfied, summary=summary, change=seen.change_digest)

        if satisfied:
            self._ask(f"Accept {id}. Summary:", review)
        else:
            self._ask(f"Object to {id}. Why:", review)

    def action_since_review(self) -> None:
        self._since_review = not self._since_review
        self._refresh_wanted.set()

    def action_report(self) -> None:
        def open_page(text: str) -> None:
            self.push_screen(Page(text))

        def show() -> None:
            text = as_text(Reports(self._session).report())
            self.call_from_thread(open_page, text)

        self._in_background(show)

    def action_revert(self) -> None:
        """What has landed is no longer a row, so the user names it."""

        def revert(typed: str) -> None:
            id, _, reason = typed.strip().partition(" ")
            if not id:
                return
            view = Contracts(self._session).revert(id, reason=reason)
            built_on = [f"built on it: {each.id}" for each in view.built_on]
            self.notify(printable("\n".join([headline(view), *built_on])), markup=False)

        self._ask("Revert which landed contract? Its id, and then why:", revert)

    def _chosen_id(self) -> str:
        assert self._chosen is not None  # `check_action` has seen to that.
        return self._chosen

    def _ask(self, question: str, act: Callable[[str], object]) -> None:
        """Call `act` with what the user types, unless they cancel."""

        def answered(text: str | None) -> None:
            if text is not None:
                self._in_background(lambda: act(text))

        self.push_screen(Question(question), answered)

    def _in_background(self, act: Callable[[], object]) -> None:
        def run() -> None:
            try:
                act()
            except KeiyakuError as error:
                self.notify(printable(str(error)), severity="error", markup=False)
            self._refresh_wanted.set()

        threading.Thread(target=run, daemon=True).start()

    def _keep_current(self) -> None:
        """Read on a thread of its own, so that a slow disk or git never holds up a key."""
        while not self._ended.is_set():
            self._refresh_wanted.clear()
            rows = rows_of(Boards(self._session).status(limit=MOST_ROWS))
            details = details_of(self._session, self._chosen, since_review=self._since_review)
            with suppress(RuntimeError):  # The application has ended.
                self.call_from_thread(self._show, rows, details)
            self._refresh_wanted.wait(REFRESH_SECONDS)

    def _show(self, rows: list[BoardRow], details: Details) -> None:
        """Only what has changed is drawn again, so an idle board renders nothing."""
        if rows != self._rows:
            self._rows = rows
            self._list.set_options(
                Option(Text(printable(row.text), row.style), disabled=row.id is None)
                for row in rows
            )
            self._list.highlighted = self._index_to_highlight()
        if details != self._shown:
            self._shown = details
            self._details.update(details.text)

    def _index_to_highlight(self) -> int | None:
        """The chosen row if it is still there, or else the first that can be chosen."""
        choices = [index for index, row in enumerate(self._rows) if row.id is not None]
        for index in choices:
            if self._rows[index].id == self._chosen:
                return index
        return min(choices, default=None)
