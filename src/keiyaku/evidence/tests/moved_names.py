"""Whether it is plain where a delivery has moved a name to.

If a name leaves one file and turns up in two, one of them may be a stand-in that only the tests
use. So may a file that had the name all along, or one that the product's own calls have not
followed the name to.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from keiyaku.system.patterns import lazy_pattern

Read = Callable[[str], str | None]

_LONGEST_LINE = 500  # Generated code can have a whole file on one line.
_DECLARATION = lazy_pattern(
    r"""(?mx)
    ^ (?! .* \b(?:require|import)\( )
    (?: (?:(?:export|default|async|public|final|abstract)\ +)*
        (?:def|class|function\*?|func|const|let|var|type|interface|\#define) \ + (\w+)
      | pub (?:\([\w\ :]+\))? \ + (?:(?:async|const|unsafe)\ +)*
        (?:fn|struct|enum|trait|type|const|static) \ + (\w+)
      | (?:module\.)? (?:exports\.)? (\w+) \ * (?::[^=\n]+)? =
      | (?:\w[\w\ *]*[\ *])? (\w+) \( [^\n]* [{;] \ * $ )
    """
)


class MovedNames:
    def __init__(self, changed: Collection[str], before: Read, after: Read) -> None:
        """`changed` holds the product's source files that the delivery touches."""
        self._changed = changed
        self._before = before
        self._after = after

    def is_plain(self, used: Iterable[str], old: Collection[str], new: Collection[str]) -> bool:
        """Whether the `used` names that have left the `old` files can only be in the `new` ones."""
        left = _declared(old, self._before) - _declared(old, self._after)
        had_already = _declared(new, self._before)
        for name in left.intersection(used):
            if name in had_already or self._gained[name] > 0 or name in self._given_up:
                return False
        return True

    @cached_property
    def _given_up(self) -> set[str]:
        """The names in whose place some line of the product now uses a newly declared one."""
        names = set()
        for path in self._changed:
            before = _uses(self._before(path) or "")
            after = _uses(self._after(path) or "")
            new = {context for name, context in after - before if self._gained[name] > 0}
            still_used = {name for name, _ in after}
            names |= {name for name, context in before if context in new} - still_used
        return names

    @cached_property
    def _gained(self) -> Counter[str]:
        """For each name, how many more files declare it now."""
        gained: Counter[str] = Counter()
        for path in self._changed:
            gained.update(_declared([path], self._after))
            gained.subtract(_declared([path], self._before))
        return gained


def _uses(text: str) -> set[tuple[str, tuple[str, str]]]:
    """Each name that is not being declared, with the rest of its line on either side."""
    uses = set()
    for line in text.splitlines():
        if len(line) > _LONGEST_LINE:
            continue
        declaration = _DECLARATION.match(line)
        for word in re.finditer(r"\w+", line):
            if not declaration or word.start() != declaration.start(declaration.lastindex or 0):
                uses.add((word[0], (line[: word.start()], line[word.end() :])))
    return uses


def _declared(paths: Iterable[str], read: Read) -> set[str]:
    names = set()
    for path in paths:
        for found in _DECLARATION.finditer(read(path) or ""):
            names.add(found[found.lastindex or 0])
    return names
