"""A conftest.py above the checkout, which pytest loads before any of the project's."""

from __future__ import annotations

import os
import shlex
import sys
from typing import Any

import pytest

ROOM = os.path.dirname(__file__)
INSIDE = "KEIYAKU_IN_RUNNER"  # A runner that a test starts is that test's own business.
NO_RUN = {"-h", "--help", "-V", "-VV", "--version", "--markers", "--cache-show", "--fixtures"}
NO_RUN |= {"--co", "--collect-only", "--fixtures-per-test", "--setup-only", "--setup-plan"}


def pytest_addoption(pluginmanager: Any) -> None:
    config = pluginmanager.get_plugin("pytestconfig")
    # Undo what it took to get here, so that the project's files load as they always do.
    if str(pluginmanager._confcutdir) == ROOM:
        usual = config.rootpath
        if config.inipath:
            usual = config.inipath.parent
        pluginmanager._confcutdir = type(pluginmanager._confcutdir)(usual)
    if ROOM in sys.path:
        sys.path.remove(ROOM)
    if getattr(sys.modules.get("conftest"), "__file__", None) == __file__:
        del sys.modules["conftest"]
    if INSIDE in os.environ:
        open(os.path.join(ROOM, "probes", "nested-pytest"), "w").close()
    elif NO_RUN.isdisjoint(map(str, config.invocation_params.args)):
        pluginmanager.register(RecordingPlugin(config), "keiyaku")


def _new_record() -> Any:
    """Load record.py without an import, so that the project's own modules are left alone."""
    path = os.path.join(ROOM, "probes", "record.py")
    names: dict[str, Any] = {"__file__": path}
    with open(path, "rb") as source:
        exec(source.read(), names)
    return names["ProbeRecord"]("pytest")


def _path_of(node: Any) -> str:
    return str(getattr(node, "path", None) or node.fspath)


class RecordingPlugin:
    def __init__(self, config: Any) -> None:
        self.config = config
        self.record = _new_record()
        self.record.watch_files().note(config.inipath)
        self.pid = os.getpid()
        self.options = os.environ.get("PYTEST_ADDOPTS", "")
        self.expected = 0
        self.ended: set[str] = set()
        self.retried: set[str] = set()
        self.ran_through = False
        self.session: Any = None
        self.failed_reports = 0
        # An xdist worker hands its reports to the controller, which records them.
        self.writes_record = "PYTEST_XDIST_WORKER" not in os.environ
        if self.writes_record:
            self.record.write("started")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Any:
        if self.record.lenient:
            config.option.maxfail = 0
            config.option.continue_on_collection_errors = True
            if not config.option.pyargs and not self.record.only_failures:
                config.args[:] = [a for a in config.args if os.path.exists(a.split("::")[0])]
        result = yield
        os.environ.pop(INSIDE, None)
        os.environ["PYTEST_ADDOPTS"] = self.options
        complete = self.ran_through and len(self.ended) >= self.expected
        failed = "failed" in self.record.outcomes.values()
        if self.writes_record and os.getpid() == self.pid:
            if complete or failed:
                self.record.write("finished")
            else:
                self.record.write("stopped")
        # A run of a few chosen tests cannot meet a threshold, so only its tests may fail it.
        chosen_tests_pass = self.record.chosen and complete and not failed
        overlooked = self.record.lenient
        if self.record.only_failures:
            overlooked = failed and self.ran_through and not self._failed_beside_its_tests()
        if overlooked or chosen_tests_pass:
            result.force_result(0)

    def _failed_beside_its_tests(self) -> bool:
        """pytest-cov, for one, fails a run by adding to the session's count of failures."""
        return bool(self.session.testsfailed > self.failed_reports)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        # Before pytest 8 a package is a module too, and it collects the files within it.
        is_file = isinstance(collector, pytest.Module) and not isinstance(collector, pytest.Package)
        if is_file and not self.record.has_chosen_in(_path_of(collector)):
            collector.collect = list  # So the file is not even imported.
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self.record.chosen:
            items[:] = [item for item in items if self._is_chosen(item)]

    def _is_chosen(self, item: Any) -> Any:
        return self.record.is_chosen(_path_of(item), item.nodeid.partition("::")[2])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection(self) -> Any:
        # This cannot be done sooner: xdist's workers need the option to find this file, and only
        # by now have they started.
        os.environ[INSIDE] = "pytest"
        ours = shlex.quote(f"--confcutdir={ROOM}")
        os.environ["PYTEST_ADDOPTS"] = self.options.replace(ours, "").strip()
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: Any) -> Any:
        self.session = session
        self.expected = len({item.nodeid for item in session.items})
        result = yield
        self.ran_through = result.excinfo is None

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.expected = len(set(ids))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
        result = yield
        report = result.get_result()
        report.keiyaku_path = _path_of(item)
        report.keiyaku_raised = bool(call.excinfo and call.excinfo.errisinstance(AssertionError))

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.failed_reports += 1
        if not report.passed:
            self.record.outcomes[self._test(report)] = report.outcome

    def pytest_runtest_logreport(self, report: Any) -> None:
        test = self._test(report)
        outcomes = self.record.outcomes
        if report.failed:
            self.failed_reports += 1
        if report.when == "teardown":
            self.ended.add(report.nodeid)
        # A plugin may report a pass though an assertion failed. Only a retry excuses that.
        raised = getattr(report, "keiyaku_raised", False) and report.nodeid not in self.retried
        if report.outcome not in ("passed", "failed", "skipped"):
            self.retried.add(report.nodeid)
            outcomes.pop(test, None)
        elif report.failed or (report.passed and raised):
            outcomes[test] = "failed"
        elif outcomes.get(test) == "failed" or hasattr(report, "context"):  # A subtest has one.
            return
        elif report.skipped or hasattr(report, "wasxfail"):
            outcomes[test] = "skipped"
        elif report.when == "call":
            outcomes[test] = "passed"

    def _test(self, report: Any) -> tuple[str, str]:
        file, _, name = report.nodeid.partition("::")
        return getattr(report, "keiyaku_path", str(self.config.rootpath / file)), name
