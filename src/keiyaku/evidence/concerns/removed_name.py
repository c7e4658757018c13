"""A public name that is gone. Callers outside the repository may miss it, and no test would."""

from collections.abc import Iterator

from keiyaku.evidence.concerns import nodes
from keiyaku.evidence.concerns.change import Change, Sighting, lost
from keiyaku.evidence.concerns.model import Concern
from keiyaku.evidence.concerns.source import Source
from keiyaku.system.patterns import lazy_pattern

_DECLARATIONS = {
    "python": r"^(?: {4})?(?:async )?(?:def|class) ([A-Za-z]\w*)",
    "javascript": r"^export (?:default |async |abstract |declare )*"
    r"(?:function\*?|class|const|let|var|interface|type|enum) (\w+)"
    r"|^(?:module\.)?exports\.(\w+) ?=",
    "go": r"^(?:func (?:\([^)\n]*\) )?|type |var |const )([A-Z]\w*)",
    "rust": r"\bpub (?:async |const |unsafe )*(?:fn|struct|enum|trait|type|const|static) (\w+)",
    "java": r"\bpublic (?:\w+ ){0,3}(?:class|interface|enum|record) (\w+)"
    r"|\bpublic [^=(;{\n]{1,200}?(\w+)\(",
    "c": r"^(?!static|typedef|return)\w[^=;{#\n]{0,200}?[ *](\w+)\(",
}
_PATTERNS = {language: lazy_pattern(f"(?m){text}") for language, text in _DECLARATIONS.items()}


def find(change: Change) -> Iterator[Concern]:
    for file, seen in lost(change.product, _look):
        yield file.concern_for_removal("removed-name", seen.line, False)


def _look(source: Source) -> Iterator[Sighting]:
    for match, node in source.code(_PATTERNS[source.language]):
        is_local = match[0].startswith(" ") and nodes.enclosing(node, nodes.FUNCTIONS)
        if not is_local:
            yield Sighting(source.line_at(match.start()), match[match.lastindex or 0])
