"""The operations that only read contracts."""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from keiyaku import task_link
from keiyaku.api.operation import DEFAULT_ROWS, Listing, Operations, operation
from keiyaku.contract.commands.heal import heal
from keiyaku.contract.landing.glance import glance
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository, id_of
from keiyaku.contract.terms.paths import covers
from keiyaku.contract.views import history
from keiyaku.contract.views.diff import Diff, describe
from keiyaku.contract.views.status import ContractView, Region, overlaps, views


class ContractQueries(Operations):
    """The part of `Contracts` that changes nothing."""

    @operation("contract.show", needs=None, reads=True)
    def show(self, contract: str | None = None) -> ContractView:
        """One contract: its state, its gates and its terms."""
        found = self._find(contract)
        document = found.terms.document
        if self.session.worker:
            document = found.terms.public
        return replace(self._with_costs([self._view(found)])[0], document=document)

    @operation("contract.status", needs=None, reads=True)
    def status(self, contract: str | None = None) -> ContractView:
        """One contract's state and gates."""
        found = self._find(contract)
        if not self.session.worker and glance(self._repository, [found]):
            found = self._find(found.id)
        return self._with_costs([self._view(found)])[0]

    @operation("contract.exists", needs=None, reads=True)
    def exists(self, contract: str) -> bool:
        """Whether a contract has this name."""
        return bool(self._repository.journal.states([id_of(contract)]))

    @operation("contract.diff", needs=None, reads=True)
    def diff(
        self, contract: str | None = None, *, stat: bool = False, since_review: bool = False
    ) -> Diff:
        """The change as a review would judge it, with its terms, evidence and the worker's words.

        `stat` leaves out the lines, and `since_review` all that the last review saw.
        """
        return describe(
            self._repository,
            self._find(contract),
            stat=stat,
            since_review=since_review,
            show_hidden=not self.session.worker,
        )

    @operation("contract.history", needs=None, reads=True)
    def history(
        self, contract: str | None = None, *, limit: int = DEFAULT_ROWS
    ) -> Listing[history.HistoryRow]:
        """The end of a contract's journal, with the output of the checks that failed last."""
        id = self._find(contract).id
        events = history.events(self._repository, id, show_hidden=not self.session.worker)
        return Listing(events[-limit:], len(events))

    @operation("contract.list", needs=None, reads=True)
    def list(self, *, task: str | None = None, limit: int = DEFAULT_ROWS) -> Listing[ContractView]:
        """Contracts, the open ones first. With the whole id of a `task`, those bound to it."""
        repo = self._healed()
        if task is not None:
            bound = sorted(repo.journal.of_tasks([task]), key=lambda found: bool(found.closed))
            return Listing([*self._with_costs(views(repo, bound[:limit]))], len(bound))
        rows = self._with_costs(views(repo, repo.journal.recent(limit)))
        return Listing([*rows], repo.journal.count())

    @operation("contract.region", needs=None, reads=True)
    def region(
        self, contract: str | None = None, *, path: str | None = None, overlap: bool = False
    ) -> Listing[Region]:
        """The Regions of open contracts and their overlaps; with `path`, those that cover it.

        With `overlap`, only those that overlap another.
        """
        live = [found for found in self._healed().journal.live() if not found.closed]
        chosen = live
        if contract:
            chosen = [self._find(contract)]
        if path is not None:
            inside = path.removeprefix("./").rstrip("/")
            chosen = [found for found in chosen if covers(found.terms.region, inside)]
        if overlap:
            chosen = [found for found in chosen if overlaps(found, live)]
        rows = []
        for found in chosen[:DEFAULT_ROWS]:
            terms = found.terms
            shared = overlaps(found, live)
            rows.append(Region(found.id, found.state, terms.region, terms.protected, shared))
        return Listing(rows, len(chosen))

    @cached_property
    def _repository(self) -> Repository:
        return task_link.repository(self.session.repo)

    def _healed(self) -> Repository:
        """The repository, with whatever a crash left half done put right."""
        heal(self._repository)
        return self._repository

    def _find(self, name: str | None) -> Contract:
        return self._healed().find(name, self.session.cwd)

    def _view(self, contract: Contract) -> ContractView:
        return views(self._repository, [contract])[0]

    def _with_costs(self, found: Sequence[ContractView]) -> Sequence[ContractView]:
        session = self.session
        if not (session.world.state / "akuma.sqlite").exists():
            return found
        from keiyaku.akuma.store import costs  # Other verbs start faster without workers.

        spent = costs.of_contracts(session.world, session.repo, [view.id for view in found])
        priced = []
        for view in found:
            cost = spent[view.id]
            priced.append(replace(view, cost_usd=cost.usd, cost_estimated=cost.estimated))
        return priced
