"""Finding how much of a stack can land, when the whole of it may fail its checks."""

from collections.abc import Callable


def passing_prefix(size: int, passes: Callable[[int], bool]) -> int:
    """How many of a stack's first members pass together. `passes(n)` checks the first n.

    The whole stack is tried first, because it usually passes. The answer is 0 or a number for
    which `passes` was true. Unless it is `size`, `passes` was false for the number after it, so
    the next member is to blame. A longer prefix that was never tried might still pass.
    """
    good = 0
    bad = size + 1
    trying = size
    while good < trying:
        if passes(trying):
            good = trying
        else:
            bad = trying
        trying = (good + bad) // 2
    return good
