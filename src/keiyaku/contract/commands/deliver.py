"""Handing in the work that a contract's worktree holds."""

from functools import partial

from msgspec import Struct, convert
from msgspec.structs import asdict, replace

from keiyaku.contract.commands.change import change, require_open
from keiyaku.contract.landing import commit_message, own_commits
from keiyaku.contract.record import entries as e
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify import concerns, keys
from keiyaku.contract.worktree import ignored_work, snapshot
from keiyaku.errors import BadDelivery
from keiyaku.git.added_lines import added_lines
from keiyaku.git.commits import files_holding, merge
from keiyaku.system.meanwhile import meanwhile
from keiyaku.system.text import first_few


class _Words(Struct, frozen=True):
    """The fields of a delivery from which its commit's message is made."""

    message: str
    trailers: tuple[str, ...]
    given_trailers: tuple[str, ...]
    subjects: tuple[str, ...]
    signer: str
    message_by_worker: bool


def deliver(
    repo: Repository,
    contract: Contract,
    include_dirty: bool,
    by: e.Actor,
    message: str | None = None,
    *,
    by_run: bool = False,
) -> Contract:
    with repo.locks.contract(contract.id):
        contract = require_open(repo.journal.get(contract.id))
        work = snapshot.take(repo, contract, store_large=include_dirty)
        _require_resolved(repo, contract, work)
        again = snapshot.is_delivered(contract, work)
        given = own_commits.given(contract, message, by)
        known = keys.known_keys(repo.world)
        find_words = partial(_words, repo, contract, work, given, known)
        if again and contract.proposed and _is_worded_so(repo, contract, find_words()):
            return contract
        if not include_dirty and not again:
            snapshot.require_commits(work, "deliver")
        if not work.paths:
            ignored = ignored_work.find(repo, contract, work.head).names
            message = (
                f"{contract.id} has nothing to deliver: no file differs from {contract.target}"
            )
            if work.has_leftovers:
                message += ", apart from what setup or git's own conversions changed"
            if ignored:
                message += f", and git ignores {first_few(ignored)}"
            raise BadDelivery(
                "empty", message, f"the work belongs in {repo.worktree(contract).path}"
            )
        with (
            meanwhile(lambda: ignored_work.find(repo, contract, work.head)) as ignored_found,
            meanwhile(find_words) as words_found,
        ):
            _require_no_keys(repo, work, known, given)
            found = concerns.find(repo.git, work.base, work.head, work.changes)
            ignored = ignored_found().names
            words = words_found()
        # The ref comes first: the journal must never name a commit that git may collect.
        ref = f"refs/keiyaku/delivered/{contract.slug}/{work.head[:12]}"
        repo.git("update-ref", ref, work.head)
    entry = e.Delivered(work.head, work.base, work.change, snapshot.tools(), ignored, found, by=by)
    entry = replace(entry, by_run=by_run, **asdict(words))
    return change(repo, contract.id, lambda _: entry)


def with_words(
    repo: Repository, contract: Contract, work: snapshot.Snapshot, entry: e.Delivered
) -> e.Delivered:
    """The entry with what the work's commits would give to the landed commit's message."""
    given = own_commits.given(contract, None, entry.by)
    words = _words(repo, contract, work, given, keys.known_keys(repo.world))
    return replace(entry, **asdict(words))


def _words(
    repo: Repository,
    contract: Contract,
    work: snapshot.Snapshot,
    given: own_commits.Given,
    known: list[keys.Key],
) -> _Words:
    not_own = [work.base, work.tip, contract.bound.base, *contract.pushed]
    secrets = [key.value for key in known]
    found = own_commits.read(repo.git, work.head, not_own, secrets)
    trailers = own_commits.merged(given.trailers + found.trailers)
    signer = own_commits.signer(repo.git)
    return _Words(given.text, trailers, given.trailers, found.subjects, signer, given.by_worker)


def _is_worded_so(repo: Repository, contract: Contract, words: _Words) -> bool:
    """Whether the pull request's commit has these words, as the settings now want them."""
    if words != convert(contract.delivery, _Words, from_attributes=True):
        return False
    shown = repo.git.attempt("cat-file", "commit", contract.pushed[-1]).stdout
    message = shown.partition("\n\n")[2]
    return not message or not commit_message.breaks_the_rules(message, contract, repo.settings())


def _require_resolved(repo: Repository, contract: Contract, work: snapshot.Snapshot) -> None:
    paths = list(work.unresolved)
    if contract.merge and contract.merge.paths:  # Markers that were committed as they stood.
        markers = ("-E", "-e", "^(<{7,}|>{7,}) [0-9a-f]{40}")
        found = repo.git.ask("grep", "-l", "-z", *markers, work.head, "--", *contract.merge.paths)
        paths += [name.partition(":")[2] for name in (found or "").split("\0") if name]
    paths = sorted(set(paths))
    if paths:
        hint = (
            "remove the markers; where there are none, choose with `git add PATH` or `git rm PATH`"
        )
        raise BadDelivery(
            "unresolved", f"conflicts remain in {first_few(paths)}", hint, paths=paths
        )


def _require_no_keys(
    repo: Repository, work: snapshot.Snapshot, known: list[keys.Key], given: own_commits.Given
) -> None:
    """A worker can read its own variables and `.env`, and `env > debug.txt` is soon typed."""
    if not known:
        return
    lines = added_lines(repo.git, work.base, work.head)
    all_added = "\n".join(line.text for line in lines)
    for key in known:
        if any(key.value in text for text in (given.text, *given.trailers)):
            raise BadDelivery("holds-key", f"the value of {key.name} is in the message")
        if key.value not in all_added:
            continue
        holders = sorted({line.path for line in lines if key.value in line.text})
        paths = [path for path in holders if not keys.is_a_dummy_in_an_example(key, path)]
        if not paths:
            continue
        if any(files_holding(repo.git, commit, key.value) for commit in {work.base, work.tip}):
            continue  # What the target holds already is no secret of this delivery's.
        message = f"the value of {key.name} is in {first_few(paths)}"
        raise BadDelivery(
            "holds-key", message, "take it out, or have git ignore the file", paths=paths
        )


def bring_in_conflict(repo: Repository, contract: Contract, by: e.Actor) -> Contract:
    """Merge the target into the worktree, with markers. What was uncommitted is committed first."""
    with repo.locks.contract(contract.id):
        work = snapshot.take(repo, contract)
        merged = merge(repo.git, work.tip, work.head, work.base)
        entry = e.MergeBegun(work.tip, merged.conflicts, by=by)
        contract = change(repo, contract.id, lambda _: entry)
        repo.worktree(contract).begin_merge(work.head, work.tip, merged, work.withheld)
    return contract


def notice_merge(repo: Repository, contract: Contract) -> Contract:
    """The contract, once a merge, a closing or a conflict of its pull request has been noticed."""
    if contract.closed or not contract.pushed:
        return contract
    from keiyaku.contract.landing import polling  # Other deliveries load no forge's code.

    return polling.notice_end_or_conflict(repo, contract)
