"""A review by a fresh worker, in a checkout that is thrown away."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from keiyaku.checks import setup
from keiyaku.checks.base import Base
from keiyaku.checks.workspaces.moving import check_out_for_worker
from keiyaku.contract.commands.judge import judge
from keiyaku.contract.record.entries import ANY_CHANGE, Actor, Delivered
from keiyaku.contract.record.gates import REVIEWED
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import snapshot
from keiyaku.errors import Refused
from keiyaku.git.commits import patch, private_commit
from keiyaku.run import review_prompt
from keiyaku.run.workers import RunWorkers
from keiyaku.sandbox.places import reviews_of
from keiyaku.system.digests import digest
from keiyaku.system.files import remove_tree, write_atomically
from keiyaku.system.progress import silent
from keiyaku.system.text import storable


class Verdict(Struct, frozen=True):
    satisfied: Annotated[bool, Meta(description="Whether the delivery meets the contract.")]
    summary: Annotated[str, Meta(description="Why; if it does not, what must change.")]
    accepted_test_changes: Annotated[
        list[str],
        Meta(description="The names of the changed tests, or their files, that you accept."),
    ] = []


def review(repo: Repository, workers: RunWorkers, contract: Contract, archetype: str) -> None:
    """Have a new worker judge the contract's delivery, and put its verdict in the journal."""
    delivery = contract.delivery
    assert delivery
    said = contract.accounts
    subject = digest(contract.id, contract.terms.document, delivery.change, archetype, said)[:12]
    checkout = _checkout_directory(repo, subject)
    with ExitStack() as afterwards:
        afterwards.callback(remove_tree, checkout)
        # It lies beside the checkout, where neither setup nor the reviewer can write.
        setup_note = checkout.with_name(f".{checkout.name}.ready")
        afterwards.callback(setup_note.unlink, missing_ok=True)
        if not setup_note.exists():
            remove_tree(checkout)
            write_atomically(setup_note, _prepare(repo, contract, delivery, checkout).encode())
        reviewer = workers.call(archetype, checkout, contract.id, f"review {checkout.name}")
        afterwards.callback(workers.stop, reviewer)

        diff = patch(repo.git, delivery.base, delivery.head)
        prompt = review_prompt.compose(contract, repo.settings(), diff)
        prompt += setup_note.read_text(encoding="utf-8")
        result = workers.ask(reviewer, prompt, "verdict", Verdict)
        if result.reason != "answered":
            why = result.error or result.reason
            raise Refused("no-verdict", f"{reviewer} gave no verdict: {why}")
        verdict: Verdict = result.answer
        # A reviewing worker must name each test change that it accepts. It cannot accept all.
        accepted = [name for name in verdict.accepted_test_changes if name != ANY_CHANGE]
        judge(
            repo,
            contract,
            REVIEWED,
            verdict.satisfied,
            verdict.summary,
            Actor(worker=reviewer),
            delivery.change,
            accepted,
        )


def _prepare(repo: Repository, contract: Contract, delivery: Delivered, checkout: Path) -> str:
    """Make the checkout as a check's is made. Returns what the reviewer must be told of that."""
    tree = f"{delivery.head}^{{tree}}"
    commit = private_commit(repo.git, tree, [delivery.base], contract.terms.title)
    target = contract.destination
    base = Base(delivery.base, target.branch, target.remote)
    hooks = repo.settings().worktree.create
    left = check_out_for_worker(repo.world, checkout, commit, hooks, snapshot.tools(), base)
    try:
        setup.run_hooks(repo.world, left, checkout, silent)
    except Refused as refusal:
        if refusal.code != "setup-failed":
            raise
        # The delivery may be what broke it, and that is for the reviewer to judge.
        return storable(f"\n\nYour checkout is not fully set up: {refusal}")
    return ""


def _checkout_directory(repo: Repository, subject: str) -> Path:
    """A checkout that is still there belongs to a review that a crash left running.

    Its name is the reviewer's key, so to use it again is to take up that review.
    """
    reviews = reviews_of(repo.world)
    left_over = list(reviews.glob(f"{subject}-*"))
    if left_over:
        return left_over[0]
    return reviews / f"{subject}-{os.urandom(4).hex()}"
