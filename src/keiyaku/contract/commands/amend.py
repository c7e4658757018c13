"""Changing a contract's terms, prerequisites, gates or target."""

from collections.abc import Sequence
from contextlib import suppress

from keiyaku.contract.commands import bind, waiver
from keiyaku.contract.commands.change import change
from keiyaku.contract.landing import late_landings
from keiyaku.contract.record import entries as e
from keiyaku.contract.record import gates, proof
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.record.targets import Target
from keiyaku.contract.worktree import hidden_files
from keiyaku.errors import Refused
from keiyaku.git.worktree import branch_of


def amend(
    repo: Repository,
    id: str,
    amendment: str | None,
    after: Sequence[str],
    clear_after: bool,
    gate_names: Sequence[str] | None,
    pull_request: bool,
    proof_option: str | None,
    by: e.Actor,
    target: Target | None = None,
) -> Contract:
    from keiyaku.contract.terms import revise
    from keiyaku.contract.terms.amend import apply
    from keiyaku.contract.terms.parse import parse

    settings = repo.settings()
    if target:
        repo.tip(target, fetch=True)
        with suppress(Refused):  # If the old target is gone, the new one will tell.
            late_landings.refresh(repo, repo.journal.get(id))

    def decide(contract: Contract) -> e.Amended:
        if target:
            _refuse_unfit(contract, target)
        elif pull_request and not contract.destination.shared:
            raise Refused("no-target", f"{id} lands on a local branch, which takes no pull request")
        terms = contract.terms
        if amendment is not None:
            document = apply(terms.document, amendment)
            if document == amendment and contract.answers:  # It is a whole new document.
                parse(document)
                document = revise.keeping_answers(terms.document, document)
            terms = hidden_files.with_files(parse(document), terms.hidden_files)
        chosen = contract.chosen_gates
        if gate_names is not None:
            chosen = gates.choose(gate_names, settings)
        gates.refuse_verified_without_checks(chosen, terms, settings)
        kept = contract.after
        if clear_after:
            kept = ()
        added = bind.check_prerequisites(repo, id, after)
        prerequisites = tuple(dict.fromkeys(kept + added))
        waives_proof = proof.waived_by(proof_option, contract.waives_proof)
        must_be_seen = revise.must_be_seen(contract.terms, terms)
        amended = e.Amended(
            terms,
            chosen,
            prerequisites,
            pull_request,
            waives_proof,
            must_be_seen,
            target=target,
            by=by,
        )
        waiver.refuse_in_amendment(contract, amended)
        return amended

    return change(repo, id, decide)


def _refuse_unfit(contract: Contract, target: Target) -> None:
    if target.ref == branch_of(contract.slug):
        raise Refused("no-target", f"{contract.id} cannot land on its own branch")
    if contract.pushed and target.remote != contract.destination.remote:
        message = f"{contract.id} has a pull request on {contract.destination.remote}"
        raise Refused("no-target", message, "name a branch of that remote")
