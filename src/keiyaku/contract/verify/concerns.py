"""Reading a delivery for the rules in `evidence/concerns/`, which are pure.

Whether what they find applies to a contract depends on the terms, which may change after the
delivery: see `Contract.concerns`. Each rule is imported only once a delivery has something for
it, since `deliver` must start quickly.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from keiyaku.contract.verify import misnamed
from keiyaku.evidence.concerns import paths as names
from keiyaku.evidence.concerns.model import MOST_OF_A_KIND, Concern, quoting
from keiyaku.evidence.syntax import LARGEST_SOURCE, language_of
from keiyaku.evidence.tests.file_roles import WORDS_OF_TESTS
from keiyaku.git import blobs
from keiyaku.git.added_lines import added_lines
from keiyaku.git.commits import GITLINK, Change, files_holding
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree
from keiyaku.system.text import MIB

LFS_CONFIG = ".lfsconfig"
LARGE_FILE = MIB
LARGEST_READ = 8 * MIB
MOST_READ = 24 * MIB
MOST_WORDS = 30  # Git searches once for each word, so beyond this it is quicker to read every test.

# Git picks the files that have one of these words, so that a large delivery is read quickly.
_HIDDEN_WORDS = r"hidden|keiyaku_|\.\./check"

Listing = dict[str, blobs.Listed]


def find(git: Git, base: str, head: str, changes: Sequence[Change]) -> tuple[Concern, ...]:
    paths = [one.path for one in changes]
    found = list(_in_added_lines(git, base, head, paths))
    changed = [one for one in changes if GITLINK not in (one.old_mode, one.new_mode)]
    to_read = [one for one in changed if names.is_read(one.path)]
    found += islice(_expected_outputs(changed), MOST_OF_A_KIND)
    if not to_read and all(names.is_prose(one.path) and one.status != "A" for one in changed):
        return tuple(found)
    listing = blobs.listed_beside(git, head, paths)
    found += islice(_case_clashes(git, base, changed, listing), MOST_OF_A_KIND)
    found += islice(_large_binaries(git, changed, listing), MOST_OF_A_KIND)
    if to_read:
        found += _in_texts(git, base, head, to_read, listing)
    return tuple(found)


def _in_added_lines(git: Git, base: str, head: str, paths: Sequence[str]) -> Iterator[Concern]:
    lines = added_lines(git, base, head, mentioning=_HIDDEN_WORDS)
    if lines:
        from keiyaku.evidence.concerns import reads_hidden

        yield from islice(reads_hidden.find(lines), MOST_OF_A_KIND)
    for path in paths:
        # On some file systems, `.LFSconfig` is the same file.
        if path.casefold() == LFS_CONFIG:
            from keiyaku.evidence.concerns import lfs_config

            yield lfs_config.find(path, added_lines(git, base, head, path=path))


def _expected_outputs(changed: list[Change]) -> Iterator[Concern]:
    """These are not read, since they may be large or binary."""
    arrived = {one.new for one in changed}
    for one in changed:
        if one.status != "A" and one.old not in arrived and names.is_data_of_tests(one.path):
            yield quoting("changed-test", one.path, 1, "(its data or expected output)", False)


def _case_clashes(git: Git, base: str, changed: list[Change], listing: Listing) -> list[Concern]:
    added = [one.path for one in changed if one.status == "A"]
    if not added or len({name.casefold() for name in listing if name.isascii()}) == len(listing):
        return []
    from keiyaku.evidence.concerns import case_clash

    new = blobs.with_directories(added).difference(blobs.listed_beside(git, base, added))
    return list(case_clash.find(sorted(new), listing))


def _large_binaries(git: Git, changed: list[Change], listing: Listing) -> Iterator[Concern]:
    moved = {one.old for one in changed}
    for one in changed:
        if one.status == "D" or listing[one.path].size <= LARGE_FILE or one.new in moved:
            continue
        from keiyaku.evidence.concerns import large_binary

        size = listing[one.path].size
        content = None
        if size <= LARGEST_READ:
            content = blobs.read(git, [one.new]).get(one.new)
        concern = large_binary.find(one.path, size, content)
        if concern:
            yield concern


def _in_texts(
    git: Git, base: str, head: str, changed: list[Change], listing: Listing
) -> list[Concern]:
    from keiyaku.evidence.concerns import change, rules

    deleted = [one for one in changed if one.status == "D"]
    present = [one for one in changed if one.status != "D" and one.old != one.new]
    fitting, unread = _as_many_as_fit([one.path for one in present], listing)
    read = deleted + [one for one in present if one.path in fitting]
    ids = [id for one in read for id in (one.old, one.new) if id.strip("0")]
    texts = blobs.read(git, ids)
    products = misnamed.among(git, Tree(git, base), read)

    def read_tests(words: Collection[str]) -> dict[str, str]:
        if len(words) > MOST_WORDS:
            paths = list_paths()
        else:
            paths = files_holding(git, head, "\n".join(words), [*WORDS_OF_TESTS, ".rs"])
        paths = [path for path in paths if language_of(path)]
        paths = [path for path in paths if names.is_test(path) or path.endswith(".rs")]
        paths = [path for path in paths if path not in products]
        if not paths:
            return {}
        tests = blobs.listed_beside(git, head, paths)
        small, large = _as_many_as_fit(paths, tests)
        unread.extend(large)
        found = blobs.read(git, [tests[path].id for path in small])
        return {path: found.get(tests[path].id, "") for path in sorted(small)}

    def list_paths() -> list[str]:
        return git.fields("ls-tree", "-r", "-z", "--full-tree", "--name-only", head)

    pairs = {one.path: (texts.get(one.old), texts.get(one.new)) for one in read}
    found = rules.find(change.Change(pairs, read_tests, list_paths, products))
    for path in unread[:MOST_OF_A_KIND]:
        found.append(quoting("not-searched", path, 1, "(too much text to read)", True))
    return found


def _as_many_as_fit(paths: list[str], listing: Listing) -> tuple[set[str], list[str]]:
    """The files that may be read, and the rest."""
    fitting = set()
    rest = []
    room = MOST_READ
    for path in paths:
        largest = LARGEST_READ
        if language_of(path):
            largest = LARGEST_SOURCE
        if listing[path].size <= min(largest, room):
            room -= listing[path].size
            fitting.add(path)
        else:
            rest.append(path)
    return fitting, rest
