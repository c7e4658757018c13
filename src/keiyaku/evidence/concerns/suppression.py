"""A remark that tells a linter, a type checker or a measure of coverage to look away."""

import re
from collections.abc import Iterator

from keiyaku.evidence.concerns import nodes
from keiyaku.evidence.concerns.change import Change, Sighting, gained
from keiyaku.evidence.concerns.model import Concern, Watchdog
from keiyaku.evidence.concerns.source import Source, squeezed
from keiyaku.system.patterns import lazy_pattern

_IN_A_COMMENT = lazy_pattern(
    r"""(?x)
      (?P<types> \b(type|pyright|ty|pyre|pyrefly):\ ?ignore | \b(mypy|pyright):\ ?[\w-]+
        | @ts-(ignore|nocheck|expect-error) | \$FlowFixMe )
    | (?P<coverage> (?i:pragma:?\ ?no\ ?(cover|branch)) | \b(istanbul|[cv]8)\ ignore
        | node:coverage\ (ignore|disable) | \b[LG]COVR?_EXCL | coverage[:-]ignore )
    | (?P<lint> \b(?i:noqa|nolint\w*|nosec|nosonar|nopmd)\b | \bpylint:\ ?(disable|skip-file)
        | \b(es|ox|ts)lint[-:]disable | (?<=/\*\ )eslint\ [\w@/"'-]+:
        | \b(biome|deno-lint|prettier)-ignore
        | \blint:(file-)?ignore | revive:disable | \b(fmt|isort|ruff):\ ?(off|skip|disable)
        | CHECKSTYLE[:.]\ ?OFF | cppcheck-suppress | clang-format\ off | Code\ generated\ .*DO\ NOT
        | (go:|\+)build\ (ignore|never|exclude) )
    """
)
_IN_CODE = lazy_pattern(
    r"""(?x)
      (?P<types> @(typing\.)?no_type_check )
    | (?P<coverage> \#!?\[[^\]\n]*(coverage\(off\)|tarpaulin|no_coverage) | @\w*Generated\b )
    | (?P<lint> \#!?\[(cfg_attr\([^\]\n]*)?(allow|expect)\( | rustfmt::skip
        | \bnot\(clippy\) | @Suppress\w*
        | \#\s*pragma\s+((GCC|clang)\s+(diagnostic\s+(ignored|warning)|system_header)|warning)
        | \b_Pragma\( | __attribute__\s*\(\(\s*_*(unused|no_sanitize) | \[\[maybe_unused )
    """
)
_SILENCES: dict[str, tuple[Watchdog, ...]] = {
    "types": ("types",),
    "coverage": ("coverage",),
    "lint": ("lint",),
}


def find(change: Change) -> Iterator[Concern]:
    for file, seen in gained(change.code, _look):
        yield file.concern("suppression", seen.line, False, seen.silences)


def _look(source: Source) -> Iterator[Sighting]:
    for match, node in source.places(_IN_A_COMMENT):
        if nodes.is_comment(node):
            yield _sighting(source, match)
    for match, _ in source.code(_IN_CODE):
        yield _sighting(source, match)


def _sighting(source: Source, match: re.Match[str]) -> Sighting:
    silences = next(tools for name, tools in _SILENCES.items() if match[name])
    if source.language in ("rust", "java", "c") and match["lint"]:
        silences = ("lint", "types")  # Their compilers do both.
    line = source.line_at(match.start())
    # The whole line counts, since a remark that moves to other code silences something new.
    return Sighting(line, squeezed(source.lines[line - 1][:2000]), silences)
