"""Telling a delivery that only adds tests and their data from one that changes what judges."""

import posixpath
from collections.abc import Collection

from keiyaku.evidence.tests.check_scripts import SCRIPT_ENDINGS
from keiyaku.evidence.tests.file_contents import CODE_ENDINGS
from keiyaku.evidence.tests.file_roles import role
from keiyaku.git.commits import Change
from keiyaku.git.run import Git
from keiyaku.system.patterns import lazy_pattern

_PLAIN_FILE = "100644"
# Only these are known not to be programs, or settings that some tool finds by itself.
_DATA = lazy_pattern(
    r"(.*/)?(?![^/]*(config|setup|requirements|constraints))[^./][^/]*"
    r"\.(json|jsonl|csv|tsv|txt|xml|ya?ml|html|md|sql|in|out|bin|dat|png|jpg|pdf"
    r"|golden|expected|snap|ambr)"
)
_IMPORT = lazy_pattern(r"\s*(import|from|use)\s|.*\brequire\(")


def is_new_data(change: Change) -> bool:
    path = change.path
    if change.status != "A" or change.new_mode != _PLAIN_FILE or role(path) != "support":
        return False
    return bool(_DATA.fullmatch(path)) and not path.endswith((*CODE_ENDINGS, *SCRIPT_ENDINGS))


def readers_of(git: Git, commit: str, data: Collection[str]) -> set[str] | None:
    """The commit's files that name the directory or the kind of some new data.

    None if one of them is a helper, through which any test may come by the data.
    """
    words = set()
    for path in data:
        words.add(posixpath.basename(posixpath.dirname(path)))
        words.add(posixpath.splitext(path)[1])
    patterns = "".join(f"{word}\n" for word in words if word)
    if not patterns:
        return set()
    found = git.attempt("grep", "-lzIF", "-f", "-", commit, stdin=patterns).stdout
    readers = {name.partition(":")[2] for name in found.split("\0") if name}
    if any(role(path) == "support" and path.endswith(CODE_ENDINGS) for path in readers):
        return None
    return readers


def keeps_every_line(before: str, after: str) -> bool:
    """Imports aside, since a new test often needs one more name."""
    remaining = iter(after.splitlines())
    kept = [line for line in before.splitlines() if line.strip() and not _IMPORT.match(line)]
    return all(line in remaining for line in kept)
