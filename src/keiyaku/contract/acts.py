"""What people and workers do to a bound contract: amend, deliver, judge and abandon it."""

import os
from collections.abc import Callable, Sequence

from keiyaku.contract import binding, closing, gates, hidden, offer, watching
from keiyaku.contract import entries as e
from keiyaku.contract.repository import Progress, Repository
from keiyaku.contract.state import Contract
from keiyaku.contract.terms import digest
from keiyaku.errors import Refused
from keiyaku.git.commits import files_holding, merge, patch
from keiyaku.git.packing import pack_loose_objects
from keiyaku.system.bell import ring
from keiyaku.system.keys import Keys
from keiyaku.system.text import some


def change(repo: Repository, id: str, decide: Callable[[Contract], e.Entry]) -> Contract:
    """Append what `decide` makes of the contract. A landing under way is waited out first."""
    while True:
        with repo.journal.transaction():
            contract = insist_on_open(repo.journal.get(id))
            if not contract.intent:
                contract = repo.journal.append(id, decide(contract))
                break
        watching.wait_for(repo, contract, lambda now: now.intent is None)
    ring(repo.bell(id))
    return contract


def insist_on_open(contract: Contract) -> Contract:
    if contract.closed:
        how = "has landed" if contract.landed else "was abandoned"
        hint = f"start anew on the same terms with: keiyaku bind --fork-of {contract.id}"
        raise Refused(contract.state, f"{contract.id} {how}", hint)
    return contract


def amend(
    repo: Repository,
    id: str,
    amendment: str | None,
    after: Sequence[str],
    clear_after: bool,
    gate_names: Sequence[str] | None,
    pull_request: bool,
    by: e.Actor,
) -> Contract:
    from keiyaku.contract.amendment import apply
    from keiyaku.contract.document import parse

    settings = repo.settings()

    def decide(contract: Contract) -> e.Amended:
        if pull_request and not contract.aim.shared:
            raise Refused("no-target", f"{id} lands on a local branch, which takes no pull request")
        terms = contract.terms
        if amendment is not None:
            terms = hidden.with_files(parse(apply(terms.document, amendment)), terms.hidden_files)
        chosen = contract.gates if gate_names is None else gates.choose(gate_names, settings)
        gates.insist_on_a_check(chosen, terms, settings)
        kept = () if clear_after else contract.after
        added = binding.check_prerequisites(repo, id, after)
        return e.Amended(terms, chosen, tuple(dict.fromkeys(kept + added)), pull_request, by=by)

    return change(repo, id, decide)


def deliver(repo: Repository, contract: Contract, include_dirty: bool, by: e.Actor) -> Contract:
    with repo.lock("contracts", contract.slug):
        contract = insist_on_open(repo.journal.get(contract.id))
        offered = offer.take(repo, contract)
        _insist_on_resolved(repo, contract, offered)
        again = contract.delivery and contract.delivery.change == offered.change
        if again and contract.proposed:
            return contract
        if not include_dirty and not again:
            offer.insist_on_commits(offered, "deliver")
        if not offered.paths:
            message = (
                f"{contract.id} has nothing to deliver: no file differs from {contract.target}"
            )
            raise Refused("empty", message, f"the work belongs in {repo.worktree(contract).path}")
        _insist_on_no_keys(repo, offered)
        # The ref comes first: the journal must never name a commit that git may collect.
        ref = f"refs/keiyaku/delivered/{contract.slug}/{offered.head[:12]}"
        repo.git("update-ref", ref, offered.head)
        pack_loose_objects(repo.git_dir)
    entry = e.Delivered(offered.head, offered.base, offered.change, offer.tools(), by=by)
    return change(repo, contract.id, lambda _: entry)


def _insist_on_resolved(repo: Repository, contract: Contract, offered: offer.Offer) -> None:
    paths = list(offered.unresolved)
    if contract.merge and contract.merge.paths:  # Markers that were committed as they stood.
        markers = ("-E", "-e", "^(<{7,}|>{7,}) [0-9a-f]{40}")
        found = repo.git.ask(
            "grep", "-l", "-z", *markers, offered.head, "--", *contract.merge.paths
        )
        paths += [name.partition(":")[2] for name in (found or "").split("\0") if name]
    if paths := sorted(set(paths)):
        hint = "remove the markers; where there are none, choose with `git add` or `git rm`"
        raise Refused("unresolved", f"conflicts remain in {some(paths)}", hint, paths=paths)


def _insist_on_no_keys(repo: Repository, offered: offer.Offer) -> None:
    """An agent has its own key among its variables, and `env > debug.txt` is soon typed."""
    keys = Keys(os.environ).names
    diff = patch(repo.git, offered.base, offered.head) if keys else ""
    for value, name in keys.items():
        if value not in diff or files_holding(repo.git, offered.base, value):
            continue  # What the target holds already is no secret of this delivery's.
        paths = files_holding(repo.git, offered.head, value)
        message = f"the value of ${name} is in {some(paths)}"
        raise Refused("holds-key", message, "take it out, or have git ignore the file", paths=paths)


def bring_in_conflict(repo: Repository, contract: Contract, by: e.Actor) -> Contract:
    """Merge the target into the worktree, with markers. What was uncommitted is committed first."""
    with repo.lock("contracts", contract.slug):
        offered = offer.take(repo, contract)
        merged = merge(repo.git, offered.tip, offered.head, offered.base)
        entry = e.MergeBegun(offered.tip, merged.conflicts, by=by)
        contract = change(repo, contract.id, lambda _: entry)
        repo.worktree(contract).begin_merge(offered.head, offered.tip, merged, offered.withheld)
    return contract


def judge(
    repo: Repository,
    seen: Contract,
    gate: str,
    satisfied: bool,
    summary: str,
    by: e.Actor,
    change_seen: str | None = None,
    accepts: Sequence[str] = (),
) -> Contract:
    """Record a verdict on the terms as `seen`, and on the worktree as it is (or `change_seen`)."""
    insist_on_open(seen)
    if by.identities & seen.deliverers:
        message = f"{by} delivered {seen.id}, and cannot also judge it"
        raise Refused("own-delivery", message, "ask somebody else")
    subject = change_seen or offer.take(repo, seen).change
    entry = e.Judged(
        gate, satisfied, digest(seen.terms.document), subject, summary, tuple(accepts), by=by
    )
    contract = change(repo, seen.id, lambda _: entry)
    cause = contract.setback.cause if contract.setback else None
    if satisfied and (cause == "blocked" or (cause == "tests-changed" and accepts)):
        return retry(repo, contract.id, by)
    return contract


def notice_merge(repo: Repository, contract: Contract) -> Contract:
    if not contract.pushed:
        return contract
    from keiyaku.contract.pull_requests import refresh

    return refresh(repo, contract)


def retry(repo: Repository, id: str, by: e.Actor) -> Contract:
    return change(repo, id, lambda _: e.Retried(by=by))


def abandon(
    repo: Repository, contract: Contract, note: str, by: e.Actor, progress: Progress
) -> Contract:
    if contract.aim.shared:
        from keiyaku.contract.landing import insist_on_outcome

        contract = insist_on_outcome(repo, contract)
    rescued, left_open = closing.rescue(repo, insist_on_open(contract)), ""
    if contract.pushed:
        from keiyaku.contract.pull_requests import close

        left_open = close(repo, contract)
    contract = change(repo, contract.id, lambda _: e.Abandoned(note, rescued, left_open, by=by))
    return closing.clean_up(repo, contract.id, progress)
