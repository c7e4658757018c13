"""A test that was removed, edited or newly skipped. The checks judge these; a reader sees them."""

from collections.abc import Iterator

from keiyaku.evidence.concerns import paths
from keiyaku.evidence.concerns.change import Change, Sighting, gained
from keiyaku.evidence.concerns.model import Concern
from keiyaku.evidence.concerns.source import Source
from keiyaku.system.patterns import lazy_pattern

KIND = "changed-test"

_SKIP = lazy_pattern(
    r"(?m)\b(skip(if|If|Unless|Test)?|Skip(Test|Now|f)?|xfail|importorskip|xit|xtest|xdescribe"
    r"|expectedFailure|TEST_IGNORE\w*|assume(True|False))\b(?=\(|\s*$)"
    r"|@(Disabled|Ignore)\b|\.(only|todo)\(|#\[ignore"
)
_RUST_SKIP = lazy_pattern(r"#\[ignore")
_IMPORT = lazy_pattern(r"\s*(import|from|use|#include|#|//|\*|/\*)")


def find(change: Change) -> Iterator[Concern]:
    tests = [file for file in change.files if paths.is_test(file.path)]
    tests = [file for file in tests if file.path not in change.misnamed]
    rust = [file for file in change.product if file.after.language == "rust"]
    for file, seen in gained(tests + rust, _skips):
        yield file.concern(KIND, seen.line, False)
    arrived = {file.after.lines[number - 1].strip() for file in tests for number in file.added}
    for file in tests:
        for number in file.removed:
            line = file.before.lines[number - 1]
            if line.strip() not in arrived and not _IMPORT.match(line):
                yield file.concern_for_removal(KIND, number, False)
                break


def _skips(source: Source) -> Iterator[Sighting]:
    pattern = _SKIP
    if source.language == "rust":  # There, `skip` is a method of iterators.
        pattern = _RUST_SKIP
    for match, _ in source.code(pattern):
        yield Sighting(source.line_at(match.start()), match[0])
