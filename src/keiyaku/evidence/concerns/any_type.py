"""A type that admits anything, and so ends a type checker's complaint without mending it."""

from collections.abc import Iterator

from keiyaku.evidence.concerns import nodes
from keiyaku.evidence.concerns.change import Change, Sighting, gained
from keiyaku.evidence.concerns.model import Concern
from keiyaku.evidence.concerns.source import Source, squeezed
from keiyaku.system.patterns import lazy_pattern

_PATTERNS = {
    "python": lazy_pattern(r"\bAny\b|\bcast\("),
    "javascript": lazy_pattern(
        r"(?<![.\w])any\b(?!\s*[(:])|\bas\s+(unknown\s+as|never)\b|(?<=[\w)\]])!(?=[.\[),;])"
    ),
    "go": lazy_pattern(r"\binterface\s*\{\s*\}|\bany\b|\bunsafe\.Pointer\b"),
    "rust": lazy_pattern(r"\bdyn\s+(std::any::)?Any\b|\btransmute\b"),
    "java": lazy_pattern(r"\(Object\)"),
    "c": lazy_pattern(r"\(void ?\*\)"),
}
_IMPORTS = ("import_from_statement", "import_statement")


def find(change: Change) -> Iterator[Concern]:
    for file, seen in gained(change.code, _look):
        yield file.concern("any-type", seen.line, False, ("types",))


def _look(source: Source) -> Iterator[Sighting]:
    for match, node in source.code(_PATTERNS[source.language]):
        is_a_name = match[0] == "any" and "type" not in node.type
        if not is_a_name and not nodes.enclosing(node, _IMPORTS):
            line = source.line_at(match.start())
            yield Sighting(line, squeezed(source.lines[line - 1][:2000]))
