"""Sets of paths, each relative to a checkout and standing for all beneath it too."""

from collections.abc import Collection, Iterable, Iterator


def above(path: str) -> Iterator[str]:
    """The directories that hold it, innermost first, without the checkout itself."""
    while "/" in path:
        path = path.rpartition("/")[0]
        yield path


def is_within(path: str, tops: Collection[str]) -> bool:
    return path in tops or any(directory in tops for directory in above(path))


def outermost(paths: Iterable[str]) -> list[str]:
    distinct = set(paths)
    return sorted(path for path in distinct if distinct.isdisjoint(above(path)))


def meeting(paths: Iterable[str], others: Iterable[str]) -> list[str]:
    """The paths that are, hold or lie in one of the others, even where case is ignored."""
    folded = {other.casefold() for other in others}
    if not folded:
        return []
    holders = {directory for other in folded for directory in above(other)}
    return [
        path for path in paths if path.casefold() in holders or is_within(path.casefold(), folded)
    ]
