"""Records the runs of unittest. `python_startup.py` loads this once unittest is imported."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Every process that imports unittest pays for what is imported here.
if TYPE_CHECKING:
    from typing import Any

HOME = os.path.dirname(__file__)
INSIDE = "KEIYAKU_IN_RUNNER"  # A runner that a test starts is that test's own business.
NO_TESTS = 5  # An exit status.


class Recorder:
    def __init__(self, load: Any) -> None:
        self._load = load
        self._record_class: Any = None

    def begin(self) -> Any:
        """Start the record of a run, or return None if a test of another run started this one."""
        if INSIDE in os.environ:
            open(os.path.join(HOME, "nested-unittest"), "w").close()
            return None
        if self._record_class is None:
            self._record_class = self._load("record.py")["ProbeRecord"]
            self._record_class("unittest").watch_files()
        record = self._record_class("unittest")
        record.write("started")
        os.environ[INSIDE] = "unittest"
        return record


def watch(unittest: Any, load: Any) -> None:
    recorder = Recorder(load)
    program = unittest.TestProgram
    runner = unittest.TextTestRunner
    create_tests = program.createTests
    run_tests = program.runTests
    run = runner.run

    def watched_create_tests(self: Any, *args: Any, **options: Any) -> None:
        record = recorder.begin()  # Loading runs the project's code, which may end the process.
        create_tests(self, *args, **options)
        if record:
            os.environ.pop(INSIDE, None)
            record.withdraw()
            self.keiyaku_lenient = record.lenient
            self.keiyaku_choosing = bool(record.chosen)

    def watched_run_tests(self: Any) -> None:
        if getattr(self, "keiyaku_lenient", False):
            self.exit = False
            self.failfast = False
        try:
            run_tests(self)
        except SystemExit as end:
            # Since Python 3.12 a run of no tests fails, but the chosen ones may be another run's.
            if end.code == NO_TESTS and getattr(self, "keiyaku_choosing", False):
                raise SystemExit(0) from None
            raise

    def watched_run(self: Any, suite: Any) -> Any:
        record = recorder.begin()
        if not record:
            return run(self, suite)
        if record.chosen:
            chosen = [test for test in _cases(suite) if record.is_chosen(*_name(test))]
            suite = unittest.TestSuite(chosen)
        # List the tests now, because a suite lets go of them as they run.
        record.outcomes = {_name(test): "skipped" for test in _cases(suite)}
        make_result = self._makeResult
        self._makeResult = lambda: _noting_starts(make_result(), record)
        try:
            result = run(self, suite)
        finally:
            del self._makeResult
            os.environ.pop(INSIDE, None)
        _note_ends(result, record)
        if result.shouldStop and result.wasSuccessful():
            record.write("stopped")
        else:
            record.write("finished")
        return result

    program.createTests = watched_create_tests
    program.runTests = watched_run_tests
    runner.run = watched_run


def _noting_starts(result: Any, record: Any) -> Any:
    start = result.startTest

    def note_start(test: Any) -> None:
        record.outcomes[_name(test)] = "passed"
        start(test)

    result.startTest = note_start
    return result


def _note_ends(result: Any, record: Any) -> None:
    for test, _ in result.skipped + result.expectedFailures:
        if _name(test) in record.outcomes:  # Not a subtest, nor a class's setup.
            record.outcomes[_name(test)] = "skipped"
    failed = [test for test, _ in result.failures + result.errors]
    for test in failed + result.unexpectedSuccesses:
        record.outcomes[_name(getattr(test, "test_case", test))] = "failed"


def _cases(suite: Any) -> list[Any]:
    if hasattr(suite, "__iter__"):
        cases = []
        for member in suite:
            cases.extend(_cases(member))
        return cases
    if hasattr(suite, "id"):
        return [suite]
    return []


def _name(test: Any) -> tuple[str, str]:
    module = type(test).__module__
    if type(test).__name__ == "_FailedTest":  # It stands for a module that did not load.
        return _file_of_broken_module(test._testMethodName), ""
    if type(test).__name__ == "_ErrorHolder":
        return _owner_of_fixture(test.id())
    if module.partition(".")[0] in ("unittest", "doctest"):
        return "", test.id()
    path = getattr(sys.modules.get(module), "__file__", None)
    name = test.id().replace(f"{module}.", "", 1).replace(".", "::", 1)
    if not path:
        return "", name
    return os.path.abspath(path), name


def _file_of_broken_module(name: str) -> str:
    """Discovery names a module from where it started, and puts that directory on the path."""
    stem = name.replace(".", os.sep)
    for directory in sys.path:
        for file in (stem + ".py", os.path.join(stem, "__init__.py")):
            if os.path.isfile(os.path.join(directory, file)):
                return os.path.abspath(os.path.join(directory, file))
    return os.path.abspath(stem + ".py")


def _owner_of_fixture(description: str) -> tuple[str, str]:
    """The file and the class that a description such as `setUpClass (module.Class)` names."""
    fixture, _, owner = description.rstrip(")").partition(" (")
    name = ""
    if fixture.endswith("Class"):
        owner, _, name = owner.rpartition(".")
    path = getattr(sys.modules.get(owner), "__file__", None)
    if not path:
        return "", description
    return os.path.abspath(path), name
