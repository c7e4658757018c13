"""What one side of a merge did to the files that are in conflict."""

from collections.abc import Sequence

from msgspec import Struct

from keiyaku.git.run import Git

MOST_PATHS = 200  # They go on the command line.


class Logged(Struct, frozen=True):
    commit: str
    subject: str


def commits_touching(git: Git, old: str, new: str, paths: Sequence[str], most: int) -> list[Logged]:
    """The commits after `old` that changed one of the paths, the latest first."""
    options = (f"--max-count={most}", "--first-parent", "--format=%H %s")
    output = git("rev-list", *options, f"{old}..{new}", "--", *paths[:MOST_PATHS])
    found = []
    for line in output.split("\n"):
        commit, _, subject = line.partition(" ")
        if commit not in ("", "commit"):  # Git puts a line of its own before each of ours.
            found.append(Logged(commit, subject))
    return found


def only_added_to(git: Git, old: str, new: str, paths: Sequence[str]) -> set[str]:
    """Those of the paths that are text files in both commits, and have lost no line."""
    options = ("-r", "-z", "--numstat", "--no-renames", "--diff-filter=M")
    found = set()
    for record in git.fields("diff-tree", *options, old, new, "--", *paths[:MOST_PATHS]):
        _, removed, path = record.split("\t", 2)
        if removed == "0":
            found.add(path)
    return found.intersection(paths)
