"""The operation that runs the whole loop."""

from collections.abc import Sequence
from itertools import chain, repeat

from keiyaku.api.akuma import Akumas
from keiyaku.api.contracts import Contracts
from keiyaku.api.crew import SessionCrew
from keiyaku.api.operation import Listing, Operations, operation
from keiyaku.contract import document
from keiyaku.contract.gates import REVIEWED, VERIFIED, choose
from keiyaku.contract.repository import Repository
from keiyaku.errors import Usage
from keiyaku.flow.run import Report, Run, Staffing

RECENT_CONTRACTS = 500


class Runs(Operations):
    @operation("run.run", needs="contract.bind")
    def run(
        self,
        *,
        contracts: Sequence[str] = (),
        documents: Sequence[str] = (),
        sources: Sequence[str | None] = (),
        objective: str | None = None,
        checks: Sequence[str] = (),
        gates: Sequence[str] | None = None,
        worker: str = "worker",
        reviewer: str | None = None,
        rounds: int = 3,
    ) -> Listing[Report]:
        """Have workers fulfil contracts, going back to them with each failure, until they land."""
        session = self.session
        session.require("contract.deliver")
        if reviewer:
            session.require("contract.review")
        if (objective is None) == (not contracts and not documents):
            raise Usage("usage", "run takes contracts, or --objective, and not both")
        if contracts and (checks or gates is not None):
            message = "--check and --gates are for a new contract"
            raise Usage("usage", message, "change a bound one with: keiyaku amend")
        if not all(check.strip() for check in checks):
            raise Usage("usage", "--check needs a command")
        for archetype in filter(None, (worker, reviewer)):
            Akumas(session).archetype(archetype)

        repo = Repository(session.repo)
        texts = [document.compose(objective)] if objective is not None else list(documents)
        texts = [document.with_checks(text, checks) for text in texts]
        ids = [Contracts(session).show(name).id for name in contracts]
        ids += [
            self._bind_or_resume(repo, text, source, gates)
            for text, source in zip(texts, chain(sources, repeat(None)), strict=False)
        ]
        reports = []
        for id in dict.fromkeys(ids):
            self._insist_on_gates(id, [REVIEWED] * bool(reviewer) + [VERIFIED] * bool(checks))
            run = Run(
                repo, SessionCrew(session), id, Staffing(worker, reviewer, rounds), session.progress
            )
            try:
                reports.append(run.work())
            except KeyboardInterrupt:
                session.effects[:] = [f"{report.id}: {report.outcome}" for report in reports]
                session.effects.append(
                    f"{id} is kept; go on with: keiyaku run {id} --worker {worker}"
                )
                raise
        return Listing(reports, len(reports))

    def _bind_or_resume(
        self, repo: Repository, text: str, source: str | None, gates: Sequence[str] | None
    ) -> str:
        """The same terms again mean the same contract, until a run has seen it closed."""
        terms, chosen = document.parse(text), choose(gates, repo.settings())
        contracts = Contracts(self.session)
        for known in repo.journal.recent(RECENT_CONTRACTS):
            unfinished = known.briefings and (not known.closed or (known.landed and known.this_run))
            if unfinished and known.bound.terms.document == terms.document:
                if gates is not None and chosen != known.gates and not known.closed:
                    contracts.amend(known.id, gates=gates)
                self.session.progress(f"taking up {known.id}")
                return known.id
        view = contracts.bind(text, gates=gates, source=source)
        self.session.progress(f"bound {view.id} in {view.worktree}")
        return view.id

    def _insist_on_gates(self, id: str, wanted: Sequence[str]) -> None:
        """To name a reviewer or a check is to ask for its gate."""
        contracts = Contracts(self.session)
        view = contracts.status(id)
        names = [gate.name for gate in view.gates]
        if set(wanted) - set(names) and view.state in ("open", "delivered"):
            contracts.amend(id, gates=[*names, *wanted])
