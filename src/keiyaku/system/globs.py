"""Globs from the repository's root. One that names a directory covers all of it."""

from collections.abc import Iterable, Sequence

from keiyaku.system.patterns import lazy_pattern

WILD = lazy_pattern(r"[*?\[\]{}]")


def glob_covers(pattern: str, path: str) -> bool:
    """`pattern` has no slash at its end."""
    # The pattern is first taken as plain text, because brackets are common in names of routes.
    if f"{path}/".startswith(f"{pattern}/"):
        return True
    if not WILD.search(pattern):
        return False
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
    return glob.globmatch(path, [pattern, f"{pattern}/**"], flags=flags)


def covered(patterns: Sequence[str], paths: Iterable[str]) -> list[str]:
    """Those of many paths that one of a few patterns covers."""
    from wcmatch import glob

    plain = tuple(f"{pattern}/" for pattern in patterns)
    found = {path: f"{path}/".startswith(plain) for path in paths}
    wild = [pattern for pattern in patterns if WILD.search(pattern)]
    if wild:
        flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
        wild += [f"{pattern}/**" for pattern in wild]
        found |= dict.fromkeys(glob.globfilter(found, wild, flags=flags), True)
    return [path for path, is_covered in found.items() if is_covered]
