"""Speaking to a contract: answering the question that ended its run, or telling its worker."""

import sys

from msgspec import Struct

from keiyaku import task_link
from keiyaku.api.akuma_handles import Akumas, Receipt
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Operations, Session, operation
from keiyaku.contract.commands.answer import answer
from keiyaku.contract.record.entries import Actor, Briefed, ExaminerBriefed
from keiyaku.contract.record.state import Contract
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.run.resume import go_on


class Reply(Struct, frozen=True):
    """An answer that has joined a contract's terms."""

    id: str
    question: str
    answer: str
    goes_on: bool
    note: str  # Who goes on with the work, or why nobody does.


class Answers(Operations):
    """Replies to the questions of workers."""

    @operation("answer.answer", needs="contract.amend")
    def answer(
        self, contract: str, text: str, *, question: str | None = None, actor: str | None = None
    ) -> Reply:
        """Reply to the question of a contract's worker or examiner, and have the work go on.

        The answer joins the terms as plain text. It cannot add a check, a Region or a waiver.
        With the `question` as `status` gave it, the answer is refused if another is asked by now.
        """
        session = self.session
        repo = task_link.repository(session.repo)
        found = repo.find(contract, session.cwd)
        by = Actor(self.session.actor_name(actor))
        worker = session.worker
        if worker:
            rivals = [each for each in repo.journal.live() if each.race == found.race]
            self._refuse_own_question(rivals)
            by = Actor(actor, worker.id, worker.forked_from, worker.parent)
        given = answer(repo, found.id, text, by, question)
        session.effects.append(f"answered {found.id}")
        try:
            started = go_on(session, found.id)
        except KeiyakuError as error:
            note = f"no run could be started: {error}"
            return Reply(found.id, given.question, given.text, False, note)
        note = "a live run goes on with it"
        if started:
            note = f"the work goes on by itself in {started.run}; its log is {started.log}"
        return Reply(found.id, given.question, given.text, True, note)

    def _refuse_own_question(self, contracts: list[Contract]) -> None:
        """Nor may a fork of the asker answer, or any worker that it has called."""
        caller = self.session.worker
        assert caller
        akumas = Akumas(Session(self.session.world, repo=self.session.repo))
        journal = task_link.repository(self.session.repo).journal
        askers = set()
        for contract in contracts:
            for _, entry in journal.entries(contract.id):
                if isinstance(entry, Briefed | ExaminerBriefed):
                    askers.add(entry.worker)
        kin: list[str | None] = [caller.id]
        while kin:
            id = kin.pop()
            if id in askers:
                message = f"{caller.id} works on this contract, and cannot answer its own question"
                raise Refused("own-question", message, "ask somebody else")
            if id:
                status = akumas.status(id)
                kin += [status.parent, status.forked_from]


def tell(
    session: Session, contract: str, text: str, *, interrupt: bool, key: str | None
) -> Receipt | Reply:
    """Answer the contract's question if it has one, and otherwise send its worker a message."""
    view = Contracts(session).status(contract)
    if view.question:
        return Answers(session).answer(view.id, text, question=view.question)
    akumas = Akumas(session)
    # A reviewer and an examiner belong to the contract too, but work in other directories.
    workers = akumas.ls(view.id, limit=sys.maxsize).rows
    at_work = [worker for worker in workers if worker.workdir == view.worktree]
    if not at_work:
        raise Refused("no-worker", f"{view.id} is {view.state}, and has no worker to tell")
    latest = max(at_work, key=lambda worker: (worker.life == "running", worker.active_at))
    return akumas.send(latest.id, text, interrupt=interrupt, key=key)
