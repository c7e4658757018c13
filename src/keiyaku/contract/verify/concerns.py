"""Lines of a delivery that somebody should look at before it lands.

Each rule is a pure function of the added lines. Whether what it finds applies to a contract
depends on the terms, which may change after the delivery: see `Contract.concerns`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from keiyaku.evidence.concerns.model import Concern
from keiyaku.git.added_lines import AddedLine, added_lines
from keiyaku.git.run import Git
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import one_line, storable

MOST_OF_A_KIND = 20
LFS_CONFIG = ".lfsconfig"

# Git picks the files that have one of these words, so that a large delivery is read quickly.
_WORDS = r"hidden|keiyaku_|\.\./check"
_VARIABLE = lazy_pattern(r"""KEIYAKU[_"'+ ]{1,8}HIDDEN|KEIYAKU_(H[A-Z]{0,4})?["'*]""")
# A hidden check's files are in `hidden`, and its script is `check`. Both are beside the checkout.
_PATH = lazy_pattern(r"(\.\.|\broom|\})/hidden(?![\w.-])|\.\./check(?![\w./-])")
_NAME = lazy_pattern(r"""["'`]/?hidden["'`/]""")
_GOES_UP = lazy_pattern(r"""["'`]\.\./?["'`]|\.parents\b|\.parent\b|dirname\(|pardir|\.Dir\(""")
_IMPORT = lazy_pattern(r"""(?:from|import|require\()\s*["']((?:\.\./)+)""")


def find(git: Git, base: str, head: str, paths: Sequence[str]) -> tuple[Concern, ...]:
    lines = added_lines(git, base, head, mentioning=_WORDS)
    found = list(islice(reads_hidden(lines), MOST_OF_A_KIND))
    for path in paths:
        # On some file systems, `.LFSconfig` is the same file.
        if path.casefold() == LFS_CONFIG:
            found.append(redirects_lfs(path, added_lines(git, base, head, path=path)))
    return tuple(found)


def reads_hidden(lines: Iterable[AddedLine]) -> Iterator[Concern]:
    """Code that can read a hidden check can pass it without doing the work."""
    for line in lines:
        by_name = _NAME.search(line.text) and _GOES_UP.search(line.text)
        by_path = _PATH.search(line.text) and not _imports_from_the_project(line)
        if by_name or by_path or _VARIABLE.search(line.text):
            yield Concern("reads-hidden", storable(line.path), line.number, _quoted(line), True)


def redirects_lfs(path: str, lines: Sequence[AddedLine]) -> Concern:
    """Git LFS takes its server from this file, so it decides where the user's next push goes."""
    with_a_url = [line for line in lines if "url" in line.text.casefold()]
    quotable = with_a_url or lines
    if not quotable:
        return Concern("lfs-config", path, 1, "(lines were removed)", True)
    return Concern("lfs-config", path, quotable[0].number, _quoted(quotable[0]), True)


def _imports_from_the_project(line: AddedLine) -> bool:
    relative = _IMPORT.search(line.text)
    return relative is not None and relative[1].count("/") <= line.path.count("/")


def _quoted(line: AddedLine) -> str:
    printable = re.sub(r"[\x00-\x1f\x7f]", " ", storable(line.text))
    return one_line(printable, 200)
