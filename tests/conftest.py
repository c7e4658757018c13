import os
import shutil
import signal

import pytest
from hypothesis import settings

from keiyaku.sandbox.backends import registry
from support import network
from support.browser import browser, open_page  # noqa: F401
from support.gitea import gitea, gitea_server  # noqa: F401
from support.github import github  # noqa: F401
from support.gitlab import gitlab  # noqa: F401
from support.project import PATH, Project, clean_environment
from support.signals import Signals

IN_CI = bool(os.environ.get("CI"))  # Read now, since tests run without it.
ON_EVERY_BACK_END = ("tests/sandbox/test_conformance.py", "tests/sandbox/test_walls.py")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # A shell has its background jobs ignore SIGINT, and the commands under test would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The xdist workers inherit the namespace, and this variable with it.
    if "TESTS_ISOLATED" not in os.environ:
        os.environ["TESTS_ISOLATED"] = "yes" if network.isolate() else "no"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A second run of a test under nono is long, unless the sandbox's promises are its subject."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if "nono" in parameters and not item.nodeid.startswith(ON_EVERY_BACK_END):
            item.add_marker("long")


def pytest_runtest_setup(item):
    if item.get_closest_marker("agent") and os.environ["TESTS_ISOLATED"] != "yes":
        pytest.skip("a real agent runs only in a network namespace with nothing but loopback")
    if item.get_closest_marker("confined") and (reason := registry.obstacle("bubblewrap")):
        pytest.skip(reason)
    for marker in item.iter_markers("needs"):
        if not shutil.which(marker.args[0], path=PATH):
            pytest.skip(f"{marker.args[0]} is not installed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and IN_CI:
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    """No test sees the developer's variables, home or git configuration."""
    clean = clean_environment(tmp_path / "home")
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST", "TESTS_ISOLATED"}:
        monkeypatch.delenv(name)
    for name, value in clean.items():
        monkeypatch.setenv(name, value)
    yield
    monkeypatch.undo()


@pytest.fixture
def project(tmp_path, environment):
    """A git repository with one commit on main."""
    return Project.create(tmp_path / "project")


@pytest.fixture
def signals(project):
    server = Signals()
    project.open_port(server.port)
    yield server
    server.close()


@pytest.fixture(params=list(registry.BACKENDS))
def backend(request, monkeypatch):
    """The test runs once on each back end, and so does every command that it starts."""
    reason = registry.obstacle(request.param)
    if reason:
        pytest.skip(reason)
    monkeypatch.setenv("KEIYAKU_SANDBOX", request.param)
    return registry.BACKENDS[request.param]
