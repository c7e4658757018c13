"""The operations that change contracts."""

import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec import ValidationError, convert
from msgspec.structs import asdict, replace

from keiyaku import task_link
from keiyaku.api.contract_queries import ContractQueries
from keiyaku.api.contract_results import GivenUp, HandedIn, Rehearsal, Undone
from keiyaku.api.operation import DEFAULT_ROWS, Session, operation
from keiyaku.contract.commands import bind, deliver, waiver
from keiyaku.contract.commands.abandon import abandon
from keiyaku.contract.commands.amend import amend
from keiyaku.contract.commands.audit import audit
from keiyaku.contract.commands.change import change, require_open
from keiyaku.contract.commands.judge import judge
from keiyaku.contract.landing import watch
from keiyaku.contract.record import project_settings, targets
from keiyaku.contract.record.entries import ANY_CHANGE, Actor, ArcOpened, Comment, TaskLink
from keiyaku.contract.record.gates import PROVEN, REVIEWED, VERIFIED, choose
from keiyaku.contract.record.proof import waived_by
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.record.targets import Target
from keiyaku.contract.terms.model import Terms
from keiyaku.contract.views.status import ContractView, Overlap, overlaps
from keiyaku.contract.worktree import hidden_files
from keiyaku.errors import Refused, Usage
from keiyaku.sandbox import modes


class Contracts(ContractQueries):
    """`contract` is an id or a slug. Left out, it is the one whose worktree the session is in.

    A delivery that does not land is no exception: the view's `setback` says why.
    """

    @operation("contract.bind", needs="contract.bind")
    def bind(
        self,
        document: str | None = None,
        *,
        fork_of: str | None = None,
        rival: bool = False,
        task: str | None = None,
        unattended: bool = False,
        after: Sequence[str] = (),
        gates: Sequence[str] | None = None,
        target: str | None = None,
        pull_request: bool = False,
        proof: str | None = None,
        hidden_dir: str | None = None,
        source: str | None = None,
        actor: str | None = None,
    ) -> ContractView:
        """Make a contract, with a worktree, from a Markdown document or another's terms.

        `source` is the file that the document came from, to be masked if it has hidden checks.
        Of a fork that is a `rival` and its original, only one can land. A later `run` takes up an
        `unattended` contract. `proof` is `none` for work that no test could prove.
        """
        if (document is None) == (fork_of is None):
            raise Usage("usage", "bind takes a document or --fork-of, and not both")
        repo = self._healed()
        chosen_gates = choose(gates, repo.settings())
        original = None
        link = None
        issue = ""
        users_words = not self.session.worker
        if fork_of:
            original = repo.find(fork_of, self.session.cwd)
            users_words = original.is_in_users_words
            after = after or original.after
            target = target or original.target
            pull_request = pull_request or original.destination.pull_request
            if gates is None:
                chosen_gates = original.chosen_gates
            if not original.landed:
                link = original.bound.task
                issue = original.bound.issue
        aim = self._target(target, pull_request)
        terms = self._terms(document, original, hidden_dir)
        if task:
            self.session.require("task.start")
            link = task_link.link(repo, self.session.world, task, beside_others=bool(original))
            issue = task_link.issue_of(repo, link)
            users_words = users_words and task_link.is_in_users_words(repo, link)
        waives_proof = waived_by(proof, original is not None and original.waives_proof)
        if self.session.worker and (proof == "none" or terms.waives_proof):
            self._require_users_waiver(proof, original, link)
        contract = bind.bind(
            repo,
            terms,
            target=aim,
            chosen_gates=chosen_gates,
            after=after,
            fork_of=original,
            rival=rival,
            task=link,
            issue=issue,
            users_words=users_words,
            unattended=unattended,
            waives_proof=waives_proof,
            by=self._actor(actor),
            progress=self.session.progress,
        )
        self.session.effects.append(f"bound {contract.id}")
        if link:
            started = task_link.start(repo, link)
            if not started and unattended and task:
                # Somebody else claimed the task meanwhile. A plain `Repository` knows nothing of
                # tasks, so abandoning through it does not open their task again.
                plain = Repository(repo.world)
                abandon(plain, contract, "claimed", Actor(), self.session.progress)
                raise Refused("claimed", f"{link.id} was taken by somebody else")
        notes = self._conceal(contract, source, hidden_dir)
        view = self._view(contract)
        return replace(
            view,
            notes=view.notes + notes + project_settings.untrusted_notes(repo.world),
            overlaps=self._overlaps(contract),
            confinement=self._confinement(),
        )

    @operation("contract.amend", needs="contract.amend")
    def amend(
        self,
        contract: str | None = None,
        document: str | None = None,
        *,
        after: Sequence[str] = (),
        clear_after: bool = False,
        gates: Sequence[str] | None = None,
        target: str | None = None,
        pull_request: bool = False,
        proof: str | None = None,
        source: str | None = None,
        actor: str | None = None,
    ) -> ContractView:
        """Change the terms, prerequisites, gates or target. New terms make a review stale."""
        has_option = after or clear_after or target or pull_request or proof
        if document is None and gates is None and not has_option:
            message = "amend needs a document, --after, --clear-after, --gates, --target or --proof"
            raise Usage("usage", message)
        found, since = self._watch(contract)
        by = self._actor(actor)
        aim = None
        if target:
            self.session.require("contract.bind")  # To choose a target is a part of binding.
            aim = self._target(target, pull_request or found.destination.pull_request)
        changes = (document, after, clear_after, gates, pull_request, proof)
        amended = amend(self._repository, found.id, *changes, by, aim)
        self._conceal(amended, source)
        view = self._outcome(amended, since, f"amended {found.id}")
        return replace(view, overlaps=self._overlaps(amended))

    @operation("contract.arc", needs="contract.amend")
    def arc(
        self, contract: str | None = None, *, document: str, actor: str | None = None
    ) -> ContractView:
        """Begin a named chapter of the work: a title, an Objective and a Brief."""
        from keiyaku.contract.terms.parse import parse_arc  # It loads markdown-it.

        entry = ArcOpened(parse_arc(document), by=self._actor(actor))
        return self._view(change(self._repository, self._find(contract).id, lambda _: entry))

    @operation("contract.audit", needs="contract.deliver")
    def audit(
        self, contract: str | None = None, *, diff: bool = False, include_dirty: bool = False
    ) -> Rehearsal:
        """Preview a delivery and run its checks. Nothing is delivered."""
        found = require_open(self._find(contract))
        audited = audit(self._repository, found, include_dirty, diff, self.session.progress)
        return Rehearsal(**asdict(audited))

    @operation("contract.deliver", needs="contract.deliver")
    def deliver(
        self,
        contract: str | None = None,
        *,
        include_dirty: bool = False,
        materialize_conflict: bool = False,
        message: str | None = None,
        wait: float | None = None,
        actor: str | None = None,
    ) -> HandedIn:
        """Hand in the worktree, and watch until it lands, fails, or waits for somebody.

        After `wait` seconds the watching ends, and the queue goes on. `message` is the landed
        commit's, in place of the title and the objective. It stands until another is given.
        """
        repo = self._repository
        by = self._actor(actor)
        found, since = self._watch(contract)
        found = deliver.notice_merge(repo, found)
        if not found.landed:
            try:
                with watch.readying_driver(repo, found.target):
                    takes_dirty = include_dirty or materialize_conflict
                    found = deliver.deliver(repo, found, takes_dirty, by, message)
            except Refused:
                # The queue may have landed an earlier delivery of it since we looked.
                found = repo.journal.get(found.id)
                if not found.landed:
                    raise
        view = self._outcome(found, since, f"delivered {found.id}; the queue goes on", wait)
        if materialize_conflict and view.setback and view.setback.cause == "conflict":
            view = self._view(deliver.bring_in_conflict(repo, repo.journal.get(found.id), by))
        return HandedIn(**asdict(view))

    @operation("contract.review", needs="contract.review")
    def review(
        self,
        contract: str | None = None,
        *,
        satisfied: bool,
        summary: str = "",
        accept_test_changes: bool = False,
        accept_tests: Sequence[str] = (),
        change: str | None = None,
        terms: str | None = None,
        comments: Sequence[Comment] = (),
        wait: float | None = None,
        actor: str | None = None,
    ) -> HandedIn | ContractView:
        """Judge the worktree as it is. The verdict holds for these terms and this exact change.

        `change` is the `digest` that `diff` gave, or its start. The verdict is then refused if the
        work has changed since, and `terms` does the same with its `terms_digest`. `accept_tests`
        names some of its `test_changes`. Each of `comments` is about one line, and reaches the
        worker. After `wait` seconds the watching ends, and the queue goes on.
        """
        if accept_test_changes and not satisfied:
            raise Usage("usage", "--accept-test-changes goes with --satisfied")
        if accept_tests and not satisfied:
            raise Usage("usage", "--accept-test goes with --satisfied")
        if terms is not None and self.session.worker:
            # By trying digits it could learn the hash, and then test guesses at the hidden checks.
            message = "a worker cannot name the terms, since their hash covers the hidden checks"
            raise Refused("not-allowed", message, "leave out --terms")
        found, since = self._watch(contract)
        by = self._actor(actor)
        accepts = []
        if accept_test_changes:
            accepts.append(ANY_CHANGE)
        found = judge(
            self._repository,
            found,
            REVIEWED,
            satisfied,
            summary,
            by,
            accepts=accepts,
            named=change,
            named_terms=terms,
            named_tests=accept_tests,
            comments=_as_comments(comments),
        )
        view = self._outcome(found, since, f"reviewed {found.id}; the queue goes on", wait)
        return _after_verdict(view, satisfied)

    @operation("contract.attest", needs="contract.attest")
    def attest(
        self,
        contract: str | None = None,
        *,
        gate: str,
        satisfied: bool,
        summary: str = "",
        actor: str | None = None,
    ) -> HandedIn | ContractView:
        """Give evidence for a custom gate. Like a review, it holds for this exact change."""
        found, since = self._watch(contract)
        custom = [name for name in found.gates or () if name not in (REVIEWED, VERIFIED, PROVEN)]
        if gate not in custom:
            hint = f"its custom gates are: {', '.join(custom) or 'none'}"
            raise Refused("bad-gate", f"{gate!r} is not a gate of {found.id} to attest", hint)
        found = judge(self._repository, found, gate, satisfied, summary, self._actor(actor))
        view = self._outcome(found, since, f"attested {found.id}; the queue goes on")
        return _after_verdict(view, satisfied)

    @operation("contract.abandon", needs="contract.abandon")
    def abandon(
        self, contract: str | None = None, *, note: str = "", actor: str | None = None
    ) -> GivenUp:
        """Give a contract up. All its work is saved on a ref, and its worktree is removed."""
        found = require_open(self._find(contract))
        by = self._actor(actor)
        lock = self._repository.locks.abandoning()
        lock.share()
        try:
            self._stop_work_on(found, apart_from=by.worker)
            abandoned = abandon(self._repository, found, note, by, self.session.progress)
        finally:
            lock.release()
        return GivenUp(**asdict(self._view(abandoned)))

    @operation("contract.revert", needs=None)
    def revert(
        self,
        contract: str,
        *,
        reason: str = "",
        dry_run: bool = False,
        wait: float | None = None,
        actor: str | None = None,
    ) -> Undone:
        """Undo a landing through the queue, with the project's checks and no further review.

        Its task is opened again, and the next worker is told the `reason`. The result is the
        contract that does the undoing, and names what was built on the landing. A `dry_run`
        changes nothing, and names the same beside the contract that would be undone.
        """
        from keiyaku.api.built_on import built_on
        from keiyaku.contract.commands.revert import landing_of, revert  # It loads markdown-it.

        worker = self.session.worker
        if worker:  # That would change the target with no review.
            raise Refused("not-allowed", f"{worker.id} cannot revert", "ask whoever called it")
        repo = self._repository
        original = self._find(contract)
        reopens = None
        if original.bound.task:
            reopens = original.bound.task.id
        if dry_run:
            landing_of(original)
            view = self._view(original)
            return Undone(**asdict(view), reopens=reopens, built_on=built_on(repo, original))
        if original.landed:  # Its task must be closed before it can be opened again.
            original = watch.outcome(repo, original, None, self.session.progress, 0)
        found = revert(repo, original.id, reason, self._actor(actor), self.session.progress)
        since = watch.progress_so_far(repo, found.id)
        view = self._outcome(found, since, f"delivered {found.id}; the queue goes on", wait)
        return Undone(**asdict(view), reopens=reopens, built_on=built_on(repo, original))

    def _target(self, name: str | None, pull_request: bool) -> Target:
        """Where a new contract lands. By default, that is the branch that the caller is on."""
        repo = self._repository
        session = self.session
        here = session.cwd
        if session.repo != session.world or (session.worker and not repo.containing(here)):
            here = repo.world.root
        name = name or bind.default_target(repo, here)
        target = targets.choose(repo.git, name, pull_request, repo.settings())
        # The target's own name counts, since a pull request turns `main` into `origin/main`.
        if target.shared and session.worker:
            used_before = dict(repo.journal.targets(DEFAULT_ROWS))
            if target.name not in used_before:
                message = f"only the user can first choose to push to {target.name}"
                raise Refused("not-allowed", message)
        return target

    def _terms(
        self, document: str | None, original: Contract | None, hidden_dir: str | None
    ) -> Terms:
        from keiyaku.contract.terms.parse import parse  # It loads markdown-it.

        terms = original.terms if original else parse(document or "")
        if hidden_dir is None:
            return terms
        if self.session.worker:
            raise Refused("not-allowed", "a worker cannot name a directory of hidden files")
        return hidden_files.attach(self._repository, terms, self._path(hidden_dir))

    def _require_users_waiver(
        self, proof: str | None, original: Contract | None, task: TaskLink | None
    ) -> None:
        """A worker may pass on a waiver that stands in another contract or in a task."""
        from keiyaku.contract.terms.parse import waives_proof  # It loads markdown-it.

        if proof == "none":
            raise waiver.refusal()
        if original:
            return
        if not task or not waives_proof(task_link.body_of(self._repository, task)):
            raise waiver.refusal()

    def _stop_work_on(self, contract: Contract, apart_from: str | None) -> None:
        from keiyaku.api.akuma_handles import Akumas  # Other verbs start faster without workers.

        # The session has no worker, since whoever may end a contract may stop all work on it.
        akumas = Akumas(Session(self.session.world, repo=self.session.repo))
        # After a move, a worker has the old place until `reconcile` gives it the new one.
        places = (contract.bound.worktree, str(self._repository.worktree(contract).path))
        for worker in akumas.ls(contract.id, limit=sys.maxsize).rows:
            if worker.id != apart_from and worker.workdir in places:
                akumas.stop_turn(worker.id)

    def _path(self, typed: str) -> Path:
        return (self.session.cwd / typed).resolve()

    def _watch(self, name: str | None) -> tuple[Contract, int]:
        """The contract, and where its progress lines end, so that only new ones are shown."""
        found = self._find(name)
        return found, watch.progress_so_far(self._repository, found.id)

    def _outcome(
        self, contract: Contract, since: int, effect: str, wait: float | None = None
    ) -> ContractView:
        self.session.effects.append(effect)
        progress = self.session.progress
        contract = watch.outcome(self._repository, contract, wait, progress, since)
        view = self._left_to_its_run(self._view(contract), contract)
        if not view.checks:
            return view
        return replace(view, confinement=self._confinement())

    def _left_to_its_run(self, view: ContractView, contract: Contract) -> ContractView:
        """Nobody is told to do by hand what a watching run is about to have its worker do."""
        conflict = view.setback and view.setback.cause == "conflict"
        needs_a_turn = view.held and not view.question and not contract.task_stop
        if not contract.run_options or not (conflict or needs_a_turn):
            return view
        from keiyaku.run_store import RunStore  # Most commands start faster without it.

        run = RunStore(self.session.world).taker_of(self.session.repo, contract)
        if not run:
            return view
        words = f"{run} goes back to its worker"
        if conflict and view.setback:
            return replace(view, setback=replace(view.setback, hint=words), next="")
        return replace(view, next=words)

    def _conceal(self, contract: Contract, *originals: str | None) -> tuple[str, ...]:
        """Mask the user's own copies of hidden checks, and say if that cannot be enough."""
        if self.session.worker or not any(check.hidden for check in contract.terms.checks):
            return ()
        paths = [self._path(path) for path in originals if path]
        hidden_files.conceal(self._repository, contract.slug, paths)
        tracked = [path for path in paths if hidden_files.is_tracked(self._repository, path)]
        return tuple(
            f"{path} is in git, where workers can read its hidden checks" for path in tracked
        )

    def _confinement(self) -> str:
        return modes.label(modes.mode(self.session.repo))

    def _overlaps(self, contract: Contract) -> tuple[Overlap, ...]:
        if not contract.terms.region:
            return ()
        return overlaps(contract, self._repository.journal.live())

    def _actor(self, name: str | None) -> Actor:
        worker = self.session.worker
        name = self.session.actor_name(name)
        if worker:
            return Actor(name, worker.id, worker.forked_from, worker.parent)
        return Actor(name)


def _as_comments(given: Sequence[Comment]) -> list[Comment]:
    """A script gives each as a mapping, just as MCP does."""
    try:
        return convert(list(given), list[Comment])
    except ValidationError as error:
        raise Usage("usage", f"a comment has a path, a line and a text: {error}") from error


def _after_verdict(view: ContractView, satisfied: bool) -> HandedIn | ContractView:
    """An objection that was recorded is a command done as asked, whatever the contract's state."""
    if satisfied:
        return HandedIn(**asdict(view))
    return view
