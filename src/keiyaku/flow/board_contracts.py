"""Contracts, as the board shows them."""

from collections.abc import Iterator

from keiyaku.contract import bypasses, watching
from keiyaku.contract.gates import REVIEWED, VERIFIED
from keiyaku.contract.repository import Repository
from keiyaku.contract.views import ContractView, situation, views
from keiyaku.flow import settlement
from keiyaku.flow.board import Attention, BypassRow, ContractRow, Kind
from keiyaku.world import World


def read(world: World) -> tuple[list[ContractRow], list[Attention]]:
    repo = settlement.repository(world)
    _heal(repo)
    found = views(repo, [contract for contract in repo.journal.live() if not contract.closed])
    states = repo.journal.states({id for view in found for id in view.waits_for})
    abandoned = {id for id, state in states.items() if state == "abandoned"}
    attention = [
        Attention(kind, view.id, why, step, since=view.updated)
        for view in found
        for kind, why, step in _troubles(view, abandoned)
    ]
    return list(map(_row, found)), attention


def read_bypasses(world: World) -> list[BypassRow]:
    return [BypassRow(c.target, c.commit, c.subject) for c in bypasses.recent(Repository(world))]


def _heal(repo: Repository) -> None:
    if any(repo.lock("claims").path.glob("*")):
        from keiyaku.contract.binding import settle_claims

        settle_claims(repo)
    watching.revive(repo)


def _row(view: ContractView) -> ContractRow:
    return ContractRow(
        id=view.id,
        title=view.title,
        state=view.state,
        situation=situation(view),
        target=view.target,
        worktree=view.worktree,
        task=view.task,
        gates={gate.name: gate.status for gate in view.gates},
        waits_for=view.waits_for,
        updated=view.updated,
    )


def _troubles(view: ContractView, abandoned: set[str]) -> Iterator[tuple[Kind, str, str]]:
    if gone := next((id for id in view.waits_for if id in abandoned), None):
        yield "stuck", f"{gone} was abandoned", f"keiyaku amend {view.id} --clear-after"
    elif setback := view.setback:
        if setback.cause == "conflict":
            yield "conflict", setback.reason, f"keiyaku deliver {view.id} --materialize-conflict"
        else:
            yield "failed", setback.reason, f"keiyaku status {view.id}"
    elif view.state == "delivered" and not view.queued:
        unmet = [g for g in view.gates if g.name != VERIFIED and g.status != "satisfied"]
        if objected := next((gate for gate in unmet if gate.status == "unsatisfied"), None):
            why = f"{objected.name} is unsatisfied: {objected.detail}".removesuffix(": ")
            yield "failed", why, f"mend it, then: keiyaku deliver {view.id}"
        elif unmet:
            name = unmet[0].name
            verb = f"review {view.id}" if name == REVIEWED else f"attest {view.id} {name}"
            yield "review", situation(view), f"keiyaku {verb} --satisfied"
        elif view.proposed:
            yield "review", situation(view), "once it is merged: keiyaku reconcile"
