"""Rust's tests live in the code that they test, so they get new names when that code moves."""

from collections.abc import Sequence

from keiyaku.evidence.tests import rust_items
from keiyaku.evidence.tests.regressions import NO_LONGER_RUNS, Lapse
from keiyaku.evidence.tests.reports import RunnerReport
from keiyaku.evidence.tests.rust_items import Read

_DOC_TEST = " (doc)::"


def without_moved_tests(
    found: Sequence[Lapse], before: RunnerReport, now: RunnerReport, target: Read, merged: Read
) -> list[Lapse]:
    """Leave out each missing test that passes under a new name, with the very same source."""
    if not any(_is_missing_rust_test(lapse) for lapse in found):
        return list(found)
    known = {test.id for test in before.tests}
    arrived = []
    for test in now.tests:
        if test.id not in known and test.outcome == "passed" and test.file.endswith(".rs"):
            arrived.append(_source(test.id, test.file, merged))
    kept = []
    for lapse in found:
        source = None
        if _is_missing_rust_test(lapse):
            source = _source(lapse.name, lapse.file, target)
        if source and source in arrived:
            arrived.remove(source)
        else:
            kept.append(lapse)
    return kept


def _is_missing_rust_test(lapse: Lapse) -> bool:
    return lapse.how == NO_LONGER_RUNS and lapse.file.endswith(".rs")


def _source(test: str, file: str, read: Read) -> list[str]:
    """The words of the test's function. Doc tests are only counted, so they are all alike."""
    if _DOC_TEST in test:
        return [_DOC_TEST]
    text = read(file) or ""
    name = test.rpartition(" ")[2].rpartition("::")[2]
    words = []
    for item in rust_items.items(text):
        if item.kind == "test" and item.names[-1] == name:
            words += text[item.start : item.end].split()
    return words or text.split()  # A macro made the test, so the whole file must be the same.
