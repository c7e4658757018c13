"""Commits that reached a target without a contract."""

from msgspec import Struct

from keiyaku.contract.landing.commit_message import TRAILER
from keiyaku.contract.record.store import Repository
from keiyaku.git.commits import resolve
from keiyaku.system.text import storable

RECENT_COMMITS = 100
RECENT_TARGETS = 3


class Bypass(Struct, frozen=True):
    target: str
    commit: str
    subject: str


def recent(repo: Repository) -> list[Bypass]:
    """Among each target's latest commits since its first contract, newest first."""
    found = []
    fields = f"--format=%H%n%(trailers:key={TRAILER},valueonly,separator=%x20)%n%s"
    for target, since in repo.journal.targets(RECENT_TARGETS):
        span = f"{since}..{target}"
        options = ("-z", "--first-parent", "--no-show-signature", f"-{RECENT_COMMITS}", fields)
        log = repo.git.attempt("log", *options, span, "--")[1]
        commits = [record.split("\n", 2) for record in log.split("\0") if record]
        ours = repo.journal.landings_among(commit for commit, _, _ in commits)
        # Anybody can write a trailer, but on a shared branch it is all that another machine leaves.
        shared = "/" in target and not resolve(repo.git, f"refs/heads/{target}")
        found += [
            Bypass(target, commit, storable(subject))
            for commit, trailer, subject in commits
            if commit not in ours and not (trailer and shared)
        ]
    return found
