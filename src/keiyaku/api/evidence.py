"""The operations on goals and evidence."""

import math
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.akuma.model.events import Activity
from keiyaku.akuma.model.file_facts import file_facts
from keiyaku.akuma.store import goals
from keiyaku.api.akuma_operations import AkumaOperations, Receipt
from keiyaku.api.operation import operation
from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.evidence.transcript import requirements
from keiyaku.evidence.transcript.requirements import Measured, RequirementResult, WorkerAction
from keiyaku.system.text import parse_json

RECENT_EVENTS = 40


class Proof(Struct, frozen=True):
    rows: list[RequirementResult]
    total: int
    met: bool

    def failure(self) -> KeiyakuError | None:
        if self.met:
            return None
        unmet = requirements.listed([row.requirement for row in self.rows if not row.met])
        return Refused("unproven", f"not met: {unmet}")


class Evidence(AkumaOperations):
    @operation("evidence.goal", needs="akuma.tell")
    def goal(self, name: str, prompt: str, *, require: Sequence[str] = ()) -> Receipt:
        """Give a worker a new goal. Its evidence starts afresh, and its conversation goes on."""
        requirements.check(require)
        if not prompt.strip():
            raise Refused("no-prompt", "the prompt is empty")
        goals.declare(self._store, self._own(name, "tell").id, require)
        return self.send(name, prompt, own_turn=True)

    @operation("evidence.judge", needs=None, reads=True)
    def judge(
        self, name: str | None = None, *, records: str | None = None, require: Sequence[str] = ()
    ) -> Proof:
        """What a worker's commands and edits in its current goal prove, or those in JSON lines."""
        requirements.check(require)
        if (name is None) == (records is None):
            raise Usage("usage", "name a worker, or a file with --from, and not both")
        if name:
            worker = self._readable(name)
            goal = goals.current(self._store, worker)
            require = require or goal.requires
            measured = goals.measure(self._events_since(worker.id, goal.first_turn), require)
            directory = worker.birth.workdir
            facts = file_facts(goal.since)
        else:
            measured = _measure_lines(records or "", require)
            directory = str(self.session.cwd)
            facts = file_facts(math.inf)  # Records have no times, so a file's age proves nothing.
        if require:
            rows = requirements.judge(measured, require, directory, facts)
            return Proof(rows, len(rows), met=all(row.met for row in rows))
        # With nothing required, it tells what there is, and that is no failure.
        kinds = dict.fromkeys(kind for kind, _ in measured.actions)
        rows = requirements.judge(measured, ["test", *kinds], directory, facts)
        return Proof(rows, len(rows), met=True)

    @operation("evidence.doubt", needs=None, reads=True)
    def doubt(self, name: str) -> str | None:
        """Why to doubt a worker that says it is done: its last test run did not show a pass."""
        status = self.status(name)
        last = self._store.turn(status.id, status.turns)
        if status.answer is None or (last and blocked_reason(last.text)):
            return None
        recent = self._store.entries(status.id, status.turns, last=RECENT_EVENTS)
        goal = goals.current(self._store, self._store.worker(status.id))
        measured = goals.measure((entry.event for entry in recent), goal.requires)
        for run in (measured.test, *measured.runs.values()):
            if run and not run.met:
                return run.reason
        return None

    def _events_since(self, worker: str, first_turn: int) -> Iterator[Activity]:
        for turn in range(first_turn, self._store.turn_count(worker) + 1):
            for entry in self._store.entries(worker, turn):
                yield entry.event


def _measure_lines(text: str, require: Sequence[str]) -> Measured:
    measured = Measured.towards(require)
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            keys = parse_json(line, f"record {number}")
            given = {key: value for key, value in keys.items() if value is not None}
            record = msgspec.convert(given, WorkerAction)
        except (msgspec.ValidationError, AttributeError) as error:
            raise Refused("bad-record", f"line {number}: {error}") from error
        if record.command is None and record.edit is None:
            raise Refused("bad-record", f'line {number} has neither "command" nor "edit"')
        measured.add(record)
    return measured
