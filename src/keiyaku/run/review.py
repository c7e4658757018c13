"""A review by a fresh worker, in a checkout that is thrown away."""

import os
from typing import Annotated

from msgspec import Meta, Struct

from keiyaku.contract.commands.judge import judge
from keiyaku.contract.record.entries import ANY_CHANGE, Actor
from keiyaku.contract.record.gates import REVIEWED
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Refused
from keiyaku.git.checkout import throwaway
from keiyaku.git.commits import changes, patch, private_commit
from keiyaku.run import prompts, review_hints
from keiyaku.run.workers import Crew
from keiyaku.sandbox import reviews_of
from keiyaku.system.digests import digest
from keiyaku.system.files import remove_tree


class Verdict(Struct, frozen=True):
    satisfied: Annotated[bool, Meta(description="Whether the delivery meets the contract.")]
    summary: Annotated[str, Meta(description="Why; if it does not, what must change.")]
    accepted_test_changes: Annotated[
        list[str],
        Meta(description="The names of the changed tests, or their files, that you accept."),
    ] = []


def review(repo: Repository, crew: Crew, contract: Contract, archetype: str, claim: str) -> Verdict:
    delivery = contract.delivery
    assert delivery
    # A checkout that is still there marks a review that a crash left running: take that one up.
    subject = digest(contract.id, contract.terms.document, delivery.change, archetype, claim)[:12]
    reviews = reviews_of(repo.world)
    directory = next(reviews.glob(f"{subject}-*"), reviews / f"{subject}-{os.urandom(4).hex()}")
    reviewer = None
    try:
        if not (directory / ".git/index").exists():
            tree = f"{delivery.head}^{{tree}}"
            commit = private_commit(repo.git, tree, [delivery.base], contract.terms.title)
            throwaway(repo.git_dir, directory, commit)
        reviewer = crew.hire(archetype, directory, contract.id, f"review {directory.name}")
        diff = patch(repo.git, delivery.base, delivery.head)
        points = review_hints.points(changes(repo.git, delivery.base, delivery.head), diff)
        prompt = prompts.review(contract, diff, points, claim)
        result = crew.ask(reviewer, prompt, "verdict", Verdict)
        if result.reason != "answered":
            raise Refused(
                "no-verdict", f"{reviewer} gave no verdict: {result.error or result.reason}"
            )
        verdict: Verdict = result.answer
        by = Actor(worker=reviewer)
        accepts = [name for name in verdict.accepted_test_changes if name != ANY_CHANGE]
        satisfied, summary = verdict.satisfied, verdict.summary
        judge(repo, contract, REVIEWED, satisfied, summary, by, delivery.change, accepts)
        return verdict
    finally:
        if reviewer:
            crew.stop(reviewer)
        remove_tree(directory)
