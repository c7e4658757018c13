"""A sitecustomize that waits for unittest to be imported, and then records its runs."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Every Python process of the check pays for what is imported here.
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(__file__)
INSIDE = "KEIYAKU_IN_RUNNER"  # A runner that a test starts is that test's own business.


class Finder:
    """An import hook that patches unittest as soon as it has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "unittest":
            return None
        # Imported here, so that only a process that uses unittest pays for it.
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_watch(module: Any) -> None:
                execute(module)
                if hasattr(module, "TextTestRunner"):
                    _watch(module)

            spec.loader.exec_module = execute_and_watch
        return spec


def _begin() -> Any:
    """Start the record of a run, or return None if a test of another run has started this one."""
    if INSIDE in os.environ:
        open(os.path.join(os.path.dirname(HERE), "nested-unittest"), "w").close()
        return None
    path = os.path.join(os.path.dirname(HERE), "record.py")
    names: dict[str, Any] = {"__file__": path}
    with open(path, "rb") as source:
        exec(source.read(), names)
    record = names["ProbeRecord"]("unittest")
    record.write("started")
    os.environ[INSIDE] = "unittest"
    return record


def _watch(unittest: Any) -> None:
    program = unittest.TestProgram
    runner = unittest.TextTestRunner
    create_tests = program.createTests
    run_tests = program.runTests
    run = runner.run

    def watched_create_tests(self: Any, *args: Any, **options: Any) -> None:
        record = _begin()  # Loading runs the project's code, which may end the process.
        create_tests(self, *args, **options)
        if record:
            os.environ.pop(INSIDE, None)
            record.withdraw()
            self.keiyaku_lenient = record.lenient

    def watched_run_tests(self: Any) -> None:
        if getattr(self, "keiyaku_lenient", False):
            self.exit = False
            self.failfast = False
        run_tests(self)

    def watched_run(self: Any, suite: Any) -> Any:
        record = _begin()
        if not record:
            return run(self, suite)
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
        return os.path.abspath(test._testMethodName.replace(".", os.sep) + ".py"), ""
    if module.partition(".")[0] in ("unittest", "doctest"):
        return "", test.id()
    path = getattr(sys.modules.get(module), "__file__", None)
    name = test.id().replace(f"{module}.", "", 1).replace(".", "::", 1)
    if not path:
        return "", name
    return os.path.abspath(path), name


def _run_the_hidden_sitecustomize() -> None:
    """Python loads only the first sitecustomize on its path, so load the one that ours hides."""
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Finder())
    _run_the_hidden_sitecustomize()
