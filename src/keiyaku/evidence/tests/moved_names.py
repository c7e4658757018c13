"""Whether it is plain where a delivery has moved a name to.

If a name leaves one file and turns up in two, one of them may be a stand-in that only the tests
use. So may a file that had the name all along.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

Read = Callable[[str], str | None]

_DECLARATION = re.compile(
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
            if name in had_already or self._gained[name] > 0:
                return False
        return True

    @cached_property
    def _gained(self) -> Counter[str]:
        """For each name, how many more files declare it now."""
        gained: Counter[str] = Counter()
        for path in self._changed:
            gained.update(_declared([path], self._after))
            gained.subtract(_declared([path], self._before))
        return gained


def _declared(paths: Iterable[str], read: Read) -> set[str]:
    names = set()
    for path in paths:
        for found in _DECLARATION.finditer(read(path) or ""):
            names.add(found[found.lastindex or 0])
    return names
