"""Code that can read a hidden check can pass it without doing the work."""

from collections.abc import Iterable, Iterator

from keiyaku.evidence.concerns.model import Concern, quoting
from keiyaku.git.added_lines import AddedLine
from keiyaku.system.patterns import lazy_pattern

_VARIABLE = lazy_pattern(r"""KEIYAKU[_"'+ ]{1,8}HIDDEN|KEIYAKU_(H[A-Z]{0,4})?["'*]""")
# A hidden check's files are in `hidden`, and its script is `check`. Both are beside the checkout.
_PATH = lazy_pattern(r"(\.\.|\broom|\})/hidden(?![\w.-])|\.\./check(?![\w./-])")
_NAME = lazy_pattern(r"""["'`]/?hidden["'`/]""")
_GOES_UP = lazy_pattern(r"""["'`]\.\./?["'`]|\.parents\b|\.parent\b|dirname\(|pardir|\.Dir\(""")
_IMPORT = lazy_pattern(r"""(?:from|import|require\()\s*["']((?:\.\./)+)""")


def find(lines: Iterable[AddedLine]) -> Iterator[Concern]:
    for line in lines:
        by_name = _NAME.search(line.text) and _GOES_UP.search(line.text)
        by_path = _PATH.search(line.text) and not _imports_from_the_project(line)
        if by_name or by_path or _VARIABLE.search(line.text):
            yield quoting("reads-hidden", line.path, line.number, line.text, True)


def _imports_from_the_project(line: AddedLine) -> bool:
    relative = _IMPORT.search(line.text)
    return relative is not None and relative[1].count("/") <= line.path.count("/")
