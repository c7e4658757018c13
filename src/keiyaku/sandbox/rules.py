"""Reading a list of rules: which one decides about a path, and what they name on this disk."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from keiyaku.sandbox.model import WRITABLE_KINDS, Kind, Rule

MOST_LINKS = 40  # As many as Linux follows.
_PRECEDENCE = get_args(Kind)
_ABOUT_REAL_FILES = ("read", "write", "protect", "hide")


def by_path(rules: Iterable[Rule]) -> dict[Path, Rule]:
    """The one rule that holds at each path, with shallower paths first."""
    ranked = sorted(rules, key=lambda rule: (len(rule.path.parts), _PRECEDENCE.index(rule.kind)))
    return {rule.path: rule for rule in ranked}


def above(rules: Mapping[Path, Rule], path: Path) -> Rule | None:
    """The rule for the nearest directory above `path`."""
    for parent in path.parents:
        if parent in rules:
            return rules[parent]
    return None


def deciding(rules: Mapping[Path, Rule], path: Path) -> Rule | None:
    return rules.get(path) or above(rules, path)


def shows_real_files(rule: Rule | None) -> bool:
    return rule is not None and rule.kind in ("read", "write", "protect")


def can_write(rule: Rule | None) -> bool:
    return rule is not None and rule.kind in WRITABLE_KINDS


def settle(rules: Iterable[Rule]) -> tuple[dict[Path, Rule], dict[Path, Path]]:
    """The rules that make a difference, by real path; and the links on the way to those paths."""
    links: dict[Path, Path] = {}
    real = []
    for rule in rules:
        if rule.kind not in _ABOUT_REAL_FILES:
            real.append(rule)
        elif not os.path.exists(rule.path):
            continue
        elif rule.kind in ("protect", "hide"):
            real.append(replace(rule, path=rule.path.resolve()))
        else:
            real.append(replace(rule, path=_follow(rule.path, links)))
    settled: dict[Path, Rule] = {}
    granted = {rule.path for rule in real if rule.kind in ("read", "write")}
    for path, rule in by_path(real).items():
        outer = above(settled, path)
        # A guarded name may be a stranger's link, so guarding it must never open what it leads to.
        if rule.kind == "protect" and path not in granted and not shows_real_files(outer):
            continue
        if _makes_a_difference(rule, outer):
            settled[path] = rule
    return settled, links


def _makes_a_difference(rule: Rule, outer: Rule | None) -> bool:
    if outer and outer.kind == "link":  # What is behind the link has its own rules.
        return False
    if rule.kind == "read":  # It asks for reading at least, and takes no writing away.
        return not shows_real_files(outer)
    if rule.kind == "hide" and outer and outer.kind == "replace" and outer.source:
        return os.path.lexists(outer.source / rule.path.relative_to(outer.path))
    if rule.kind == "hide":
        return shows_real_files(outer)
    return True


def _follow(path: Path, links: dict[Path, Path]) -> Path:
    """The real path. Each link on the way is added to `links`."""
    done = Path("/")
    left = list(path.parts[1:])
    followed = 0
    while left:
        name = left.pop(0)
        step = done / name
        if name == "..":
            done = done.parent
        elif followed < MOST_LINKS and step.is_symlink():
            followed += 1
            links[step] = step.readlink()
            left[:0] = (done / links[step]).parts[1:]
            done = Path("/")
        else:
            done = step
    return done
