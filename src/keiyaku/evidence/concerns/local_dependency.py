"""A dependency that now comes from a directory, where the delivery can make it anything."""

import posixpath
import re
from collections.abc import Iterator

from keiyaku.evidence.concerns.change import Change, Sighting, gained
from keiyaku.evidence.concerns.config_files import lines_of
from keiyaku.evidence.concerns.model import Concern
from keiyaku.evidence.concerns.source import Source
from keiyaku.system.patterns import lazy_pattern

_PLACE = r"""(?P<place>[^\s"',;)}\]<]+)"""
_HERE = r"(?=\.\.?/|/|~/)"
# For each kind of file, what comes before a local place.
_LEADS = {
    r"package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-.*\.yaml|(yarn|bun)\.lock": r"""
        \b(file|link|portal):(?!\s) | "resolved":\ ?"(?!\w+[:+]) | \bdirectory:\ """,
    r".*\.(txt|in)": rf"""
        ^\s*(-e|--editable)[\ =]+(?!\w+\+) | ^\s*{_HERE} | \bfile: | @\ ?{_HERE}
        | ^\s*(-f|--find-links)[\ =]+(?!http) | ^(?=[\w/.-]+\.(whl|tar\.gz)$)""",
    r"setup\.(py|cfg)|tox\.ini": r"@\ ?file:",
    r"(uv|poetry|pdm)\.lock": r"""\b(path|directory|editable)\ =\ " | ^url\ =\ "(?!\w+[:+])""",
    r"pyproject\.toml|Pipfile|uv\.toml": r"""@\ ?file: | find-links\ ?=\ ?\[["'](?!http)""",
    r"go\.(mod|work)": rf"=>\s*{_HERE}",
    r"config(\.toml)?": r"""^\s*(paths\ ?=\ ?\[|(directory|local-registry)\ ?=\ ?)["']""",
    r"pom\.xml": r"<systemPath>\s* | <url>\s*file:",
    r".*\.gradle(\.kts)?": r"""
        \b(\w*([iI]mplementation|[cC]ompile|[rR]untime)(Only)?|api|classpath)[\ (]+
        file(s|Tree)\([^"']*["'] | \bincludeBuild[\ (]+["'] | (?=flatDir\b|mavenLocal\b)""",
    r"CMakeLists\.txt|.*\.cmake": r"""FETCHCONTENT_SOURCE_DIR_\w+\s+"?""",
}
_PATTERNS = {
    name: lazy_pattern(f"(?:{lead}\n){_PLACE}", re.VERBOSE) for name, lead in _LEADS.items()
}
_TOML_TABLE = lazy_pattern(r"\s*\[+([^\]]+)\]")
_OF_DEPENDENCIES = lazy_pattern(r"dependencies|^patch|^replace|uv\.sources|^(dev-)?packages$")
_TOML_PATH = lazy_pattern(rf"""\b(path|file) ?= ?["']{_PLACE}""")
_JSON_TABLE = lazy_pattern(r'"(\w*[dD]ependencies|overrides|resolutions)"\s*:\s*\{([^{}]|\{)*\}')
_JSON_PATH = lazy_pattern(rf'": ?"{_HERE}{_PLACE}')
_ITSELF = lazy_pattern(r"[./]*(\[.*)?")


def find(change: Change) -> Iterator[Concern]:
    for file, seen in gained(change.configuration, _look):
        name, _, place = seen.key.rpartition(" ")
        # A workspace's crates name each other by path, so only a change of source counts there.
        was_there = re.search(rf"(?m)(^\s*|\.){re.escape(name)}\b", file.before.text)
        is_a_new_crate = file.path.endswith("Cargo.toml") and name and not was_there
        if not is_a_new_crate and not _ITSELF.fullmatch(place):
            yield file.concern("local-dependency", seen.line, True)


def _look(source: Source) -> Iterator[Sighting]:
    name = posixpath.basename(source.path)
    patterns = [pattern for names, pattern in _PATTERNS.items() if re.fullmatch(names, name)]
    if name == "CMakeLists.txt":
        patterns = patterns[-1:]
    for number, line in lines_of(source):
        for pattern in patterns:
            for found in pattern.finditer(line):
                yield Sighting(number, found["place"])
    if name.endswith(".toml") or name == "Pipfile":
        yield from _in_toml(source)
    if name == "package.json":
        for table in _JSON_TABLE.finditer(source.text):
            for found in _JSON_PATH.finditer(source.text, table.start(), table.end()):
                source.budget.spend(source.path)
                yield Sighting(source.text.count("\n", 0, found.start()) + 1, found["place"])


def _in_toml(source: Source) -> Iterator[Sighting]:
    table = ""
    for number, line in lines_of(source):
        header = _TOML_TABLE.match(line)
        if header:
            table = header[1]
        found = _TOML_PATH.search(line)
        if not found or not _OF_DEPENDENCIES.search(table):
            continue
        name = re.split(r"[\s=.]", line.strip())[0]
        if name == "path":
            name = table.rpartition(".")[2]
        if table.startswith(("patch", "replace")):
            name = ""
        yield Sighting(number, f"{name} {found['place']}")
