"""Manifests hold both a project's dependencies and its runners' settings. This parts the two."""

import configparser
import io
import json
import tomllib
from collections.abc import Collection
from copy import deepcopy
from typing import Any

_TOOLS = "pytest coverage tox nox ruff mypy pyright pylint black isort flake8 poe taskipy".split()
_PYPROJECT = [
    *(("tool", name) for name in _TOOLS),
    ("tool", "pdm", "scripts"),
    ("tool", "poetry", "plugins", "pytest11"),
    ("project", "entry-points", "pytest11"),
]
_PACKAGE = [(key,) for key in "scripts jest vitest mocha ava tap c8 nyc eslintConfig".split()]
_SETUP_CFG = ("tool:pytest", "pytest", "flake8", "mypy", "coverage:", "tox:", "testenv", "pylint")


def with_runner_of(path: str, donor: str, body: str, own_scripts: Collection[str] = ()) -> str:
    """`body` with the runners' settings of `donor`; unchanged if those are the same already.

    Of the package scripts that only `body` has, `own_scripts` stay.
    """
    try:
        if path.endswith(".cfg"):
            return _setup_cfg(donor, body)
        if path.endswith(".json"):
            given, had = (json.loads(text.removeprefix("\ufeff") or "{}") for text in (donor, body))
            kept = {k: v for k, v in had.get("scripts", {}).items() if k in own_scripts}
            if kept:
                given["scripts"] = kept | given.get("scripts", {})
            grafted = _graft(given, had, _PACKAGE)
            return body if grafted == had else json.dumps(grafted, indent=2) + "\n"
        had = tomllib.loads(body)
        grafted = _graft(tomllib.loads(donor), had, _PYPROJECT)
        if grafted == had:
            return body
        import tomli_w

        return tomli_w.dumps(grafted)
    except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
        return donor  # What cannot be parted goes back whole.


def _graft(donor: Any, body: Any, places: Collection[tuple[str, ...]]) -> Any:
    grafted = deepcopy(body)
    for place in places:
        wanted = _at(donor, place)
        if wanted == _at(body, place):
            continue
        table = grafted
        for key in place[:-1]:
            table = table.setdefault(key, {})
        table.pop(place[-1], None)
        if wanted is not None:
            table[place[-1]] = wanted
    return grafted


def _at(table: Any, place: tuple[str, ...]) -> Any:
    for key in place:
        table = (table or {}).get(key)
    return table


def _setup_cfg(donor: str, body: str) -> str:
    def sections(text: str) -> dict[str, dict[str, str]]:
        parser.clear()
        parser.read_string(text)
        return {name: dict(parser[name]) for name in parser.sections()}

    parser = configparser.RawConfigParser()
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    given, had = sections(donor), sections(body)
    places = [(name,) for name in {*given, *had} if name.startswith(_SETUP_CFG)]
    grafted = _graft(given, had, [*places, ("options.entry_points", "pytest11")])
    if grafted == had:
        return body
    parser.clear()
    parser.read_dict(grafted)
    parser.write(written := io.StringIO())
    return written.getvalue()
