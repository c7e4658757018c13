"""Choosing who takes the next turn, whether it costs a round, and what that worker is told."""

from collections.abc import Sequence

from msgspec.structs import replace

from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.contract.record.entries import Briefed
from keiyaku.contract.record.pull_state import for_one_round
from keiyaku.contract.record.state import Contract
from keiyaku.run import background, forge_prompts, prompts
from keiyaku.run.case import Case, last_words, rounds_so_far, unheard, untold_objection
from keiyaku.run.ending import LoopEnded
from keiyaku.run.exam import for_worker as exam_words
from keiyaku.run.exam.examiner import Examiner
from keiyaku.run.shortfall import OVERFULL, UNPROVEN, Shortfall
from keiyaku.run.workers import RunWorkers


class Briefer:
    def __init__(
        self,
        case: Case,
        workers: RunWorkers,
        examiner: Examiner,
        *,
        archetypes: Sequence[str],
        reviewer: str | None,
        rounds: int,
    ) -> None:
        self._case = case
        self._workers = workers
        self._examiner = examiner
        self._archetypes = list(dict.fromkeys(archetypes))
        self._reviewer = reviewer
        self._rounds = rounds

    def brief(self, shortfall: Shortfall | None) -> Briefed:
        """Choose the worker, and put what it will be told in the journal."""
        contract = self._case.take_in()
        shortfall = shortfall or Shortfall("", "")
        news = unheard(contract, self._reviewer)
        if news and news.cost != "round" and shortfall.cost == "round":
            shortfall = replace(shortfall, cost=news.cost)
        archetype = self._archetype_after(shortfall, contract)
        # A briefing that is stored and not sent may be out of date by the next run. A conflict's
        # is stored all the same, since its markers are in the worktree already.
        if shortfall.cause != "conflict":
            self._workers.require_not_halted()
        round_number = rounds_so_far(contract)
        if shortfall.cost != "free" or not round_number:
            round_number += 1

        self._examiner.set_exam()
        contract = self._case.take_in()
        worker = self._call(archetype, contract, shortfall)
        prompt = self._prompt(contract, worker, shortfall)
        briefing = Briefed(
            round_number,
            archetype,
            worker,
            prompt,
            because=shortfall.reason,
            cause=shortfall.cause,
            heard=contract.news,
        )
        self._case.repo.journal.append(contract.id, briefing)
        return briefing

    def _archetype_after(self, shortfall: Shortfall, contract: Contract) -> str:
        """The same one while it has rounds left, and then the next that has not had a try."""
        is_charged = shortfall.cost in ("round", "hand-over")
        earlier = contract.briefings
        if is_charged:  # A new run begins again with the first archetype.
            earlier = contract.charged
        current = self._archetypes[0]
        if earlier and earlier[-1].archetype in self._archetypes:
            current = earlier[-1].archetype
        if not is_charged:
            return current
        used = {each.round for each in contract.charged if each.archetype == current}
        if shortfall.cost == "round" and len(used) < self._rounds:
            return current

        later = self._archetypes[self._archetypes.index(current) + 1 :]
        if later:
            return later[0]
        if shortfall.cause == UNPROVEN:
            raise LoopEnded("waiting")
        if shortfall.cost == "hand-over":
            raise LoopEnded("failed", shortfall.reason)
        raise LoopEnded("failed", f"its rounds are used up, and {shortfall.reason}")

    def _call(self, archetype: str, contract: Contract, shortfall: Shortfall) -> str:
        """An archetype keeps its worker, until that worker's conversation is overfull."""
        causes = [shortfall.cause, *(briefing.cause for briefing in contract.briefings)]
        key = f"run {contract.id} {archetype}"
        if OVERFULL in causes:
            key += f" after {causes.count(OVERFULL)} overfull"
        workdir = self._case.repo.worktree(contract).path
        return self._workers.call(archetype, workdir, contract.id, key)

    def _prompt(self, contract: Contract, worker: str, shortfall: Shortfall) -> str:
        """Each prompt has the whole terms, since some programs remember nothing between turns."""
        repo = self._case.repo
        parts = [prompts.instructions(contract, repo.settings())]
        parts += background.of(repo, contract)
        parts += exam_words.announcement(contract)
        news = []
        earlier_workers = {briefing.worker for briefing in contract.briefings}
        is_new = bool(earlier_workers) and worker not in earlier_workers
        if is_new:
            news.append(prompts.handover(contract))
        if contract.briefings and contract.terms_news > contract.briefed_news:
            news.append(prompts.new_terms(contract))
        objection = untold_objection(contract)
        if is_new and contract.objection_news:
            objection = contract.judgment("reviewed")
        if objection:
            news.append(prompts.objection(objection))
        asks = for_one_round(contract.pull.untold)
        if is_new or blocked_reason(last_words(contract)):  # Those are still to be dealt with.
            asks = for_one_round(contract.pull.unanswered) + asks
        asked = forge_prompts.asked(asks)
        if asked and contract.pull.is_open:
            news.append(asked)
        if shortfall.for_worker:
            news.append(shortfall.for_worker)
        if news:
            parts.append(prompts.news("\n\n".join(news)))
        return prompts.for_worker(parts)
