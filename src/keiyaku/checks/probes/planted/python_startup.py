"""A sitecustomize that waits for unittest, tox, nox or coverage to be imported, and adapts it."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Every Python process of the check pays for what is imported here.
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(__file__)
HOME = os.path.dirname(HERE)
INSIDE = "KEIYAKU_IN_RUNNER"  # A runner that a test starts is that test's own business.


def _load(name: str) -> dict[str, Any]:
    """Load a planted file without an import, so that the project's own modules are left alone."""
    path = os.path.join(HOME, name)
    names: dict[str, Any] = {"__file__": path}
    with open(path, "rb") as source:
        exec(source.read(), names)
    return names


def _check() -> Any:
    import json

    with open(os.path.join(HOME, "check.json"), "rb") as file:
        return json.loads(file.read())


def _watch_unittest(unittest: Any) -> None:
    if hasattr(unittest, "TextTestRunner"):
        _load("unittest_probe.py")["watch"](unittest, _load)


def _keep_our_variables(_launcher: Any) -> None:
    """tox and nox give their commands an environment of their own, which would lack the probes."""
    if INSIDE in os.environ:
        return
    import subprocess

    additions = _check()["variables"]
    start: Any = subprocess.Popen.__init__

    def start_with_probes(self: Any, *args: Any, **options: Any) -> None:
        if options.get("env") is not None:
            env = dict(options["env"])
            for name, value, separator in additions:
                if not env.get(name):
                    env[name] = value
                elif separator and value not in env[name]:
                    env[name] = value + separator + env[name]
            options["env"] = env
        start(self, *args, **options)

    subprocess.Popen.__init__ = start_with_probes  # type: ignore[method-assign]


def _waive_threshold(results: Any) -> None:
    """A run of a few chosen tests cannot meet it. pytest-cov asks this same function."""
    if INSIDE not in os.environ and _check()["chosen"]:
        results.should_fail_under = lambda *args, **options: False


ADAPTERS = {
    "unittest": _watch_unittest,
    "tox": _keep_our_variables,
    "nox": _keep_our_variables,
    "coverage.results": _waive_threshold,
}


class Finder:
    """An import hook that adapts a module as soon as it has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in ADAPTERS:
            return None
        # Imported here, so that only a process that uses such a module pays for it.
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if not spec or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def execute_and_adapt(module: Any) -> None:
            execute(module)
            if module.__name__ == name:  # The loader of a zip file serves many modules.
                ADAPTERS[name](module)

        spec.loader.exec_module = execute_and_adapt
        return spec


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
