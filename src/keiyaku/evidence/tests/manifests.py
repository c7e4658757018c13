"""Separating the runners' settings in a manifest from the project's dependencies there."""

import configparser
import io
import json
import tomllib
from collections.abc import Collection
from copy import deepcopy
from typing import Any

import tomli_w

from keiyaku.evidence.tests import gradle, maven

# The places, in each kind of manifest, that belong to runners and linters.
_TOOLS = "pytest coverage tox nox ruff mypy pyright pylint black isort flake8 poe taskipy".split()
_PYPROJECT = [
    *(("tool", name) for name in _TOOLS),
    ("tool", "pdm", "scripts"),
    ("tool", "poetry", "plugins", "pytest11"),
    ("project", "entry-points", "pytest11"),
]
_PACKAGE = [(key,) for key in "scripts jest vitest mocha ava tap c8 nyc eslintConfig".split()]
_CARGO = [
    ("lints",),
    ("workspace", "lints"),
    *(
        ("profile", profile, key)
        for profile in ("dev", "test", "release")
        for key in ("debug-assertions", "overflow-checks")
    ),
]
_SETUP_CFG = ("tool:pytest", "pytest", "flake8", "mypy", "coverage:", "tox:", "testenv", "pylint")


def with_runner_of(path: str, donor: str, body: str, own_scripts: Collection[str] = ()) -> str:
    """`body` with the runners' settings of `donor`; unchanged if those are the same already.

    Of the package scripts that only `body` has, `own_scripts` stay.
    """
    try:
        if path.endswith(".cfg"):
            return _setup_cfg(donor, body)
        if path.endswith(".json"):
            return _package_json(donor, body, own_scripts)
        if path.endswith("Cargo.toml"):
            return _cargo(donor, body)
        if path.endswith("pom.xml"):
            return maven.with_runner_of(donor, body)
        if path.endswith((".gradle", ".gradle.kts")):
            return gradle.with_runner_of(donor, body)
        return _pyproject(donor, body)
    except (ValueError, TypeError, AttributeError, SyntaxError, RecursionError, configparser.Error):
        return donor  # A file that we cannot take apart goes back whole.


def _package_json(donor: str, body: str, own_scripts: Collection[str]) -> str:
    given = json.loads(donor.removeprefix("\ufeff") or "{}")
    had = json.loads(body.removeprefix("\ufeff") or "{}")
    kept = {name: script for name, script in had.get("scripts", {}).items() if name in own_scripts}
    if kept:
        given["scripts"] = kept | given.get("scripts", {})
    grafted = _graft(given, had, _PACKAGE)
    if grafted == had:
        return body
    return json.dumps(grafted, indent=2) + "\n"


def _pyproject(donor: str, body: str) -> str:
    had = tomllib.loads(body)
    grafted = _graft(tomllib.loads(donor), had, _PYPROJECT)
    if grafted == had:
        return body
    return tomli_w.dumps(grafted)


def _cargo(donor: str, body: str) -> str:
    """What switches off a test that has a name is left alone, since that test is then missed.

    A target without a harness names no tests, so its whole entry goes back.
    """
    given = tomllib.loads(donor)
    had = tomllib.loads(body)
    grafted = _graft(given, had, _CARGO)
    for wanted in given.get("test", []):
        targets = grafted.get("test", [])
        if wanted.get("harness") is False and wanted not in targets:
            others = [each for each in targets if each.get("name") != wanted.get("name")]
            grafted["test"] = [*others, wanted]
    if grafted == had:
        return body
    return tomli_w.dumps(grafted)


def _graft(donor: Any, body: Any, places: Collection[tuple[str, ...]]) -> Any:
    """A copy of `body` that has, at each of these paths of keys, whatever `donor` has there."""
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
    given = sections(donor)
    had = sections(body)
    places = [(name,) for name in {*given, *had} if name.startswith(_SETUP_CFG)]
    grafted = _graft(given, had, [*places, ("options.entry_points", "pytest11")])
    if grafted == had:
        return body
    parser.clear()
    parser.read_dict(grafted)
    written = io.StringIO()
    parser.write(written)
    return written.getvalue()
