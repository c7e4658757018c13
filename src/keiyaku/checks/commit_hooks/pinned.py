"""The files that make up the hooks. They go back to the target's version, as tests do.

A file that a hook only names, as in `grep KEY settings.py`, is what it judges, and stays.
"""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

from keiyaku.checks.commit_hooks.installed import Installed
from keiyaku.git.commits import SYMLINK, Change
from keiyaku.git.trees import Entry, Tree

MOST_SCRIPTS = 200
_MANIFEST = "package.json"
_KEYS = "lint-staged nano-staged commitlint husky simple-git-hooks pre-commit gitHooks secretlint"
_SETTINGS = r"""(?x)(.*/)?(
    \.pre-commit-config\.ya?ml | \.?prek\.toml | \.overcommit\.yml | \.huskyrc.* | \.gitlint
  | \.?lefthook(-local)?\.(ya?ml|toml|jsonc?) | \.lefthook(-local)?/.* | \.?cz\.(toml|json|yaml)
  | \.?(lintstaged|commitlint|secretlint)rc(\.\w+)? | \.?(nano-staged|simple-git-hooks)\.\w+
  | (lint-staged|commitlint|husky)\.config\.\w+ | \.gitleaks\.toml | \.(gitleaks|secretlint)ignore
  | \.talismanrc | \.gitallowed )"""
# After one of these comes a file that is run or obeyed.
_RUNS = r"""(?x)(.*/)?(
    (ba|da|z)?sh | python[\d.]* | node | tsx | ts-node | bun | deno | ruby | perl | php | source
  | \. | exec | env | xargs | run | if | then | else | elif | do | while | ! | --config
  | \w+=.* )"""
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_MODULE_ENDINGS = ("", ".py", "/__init__.py", "/__main__.py", ".js", ".cjs", ".mjs", ".ts", ".rb")


class Pinned:
    def __init__(self, hooks: Installed, target: Tree, merged: Tree) -> None:
        self._hooks = hooks
        self._target = target
        self._merged = merged
        self._files: set[str] = set()
        self._tasks: set[str] = set()  # The scripts of package.json that a hook asks for.
        self._manifest = _parsed(target.read(_MANIFEST))
        for name in hooks.starts:
            self._add(name)
        for commands in hooks.named.values():
            self._follow("\n".join(commands), "")
        for name in target.entries.directory(""):
            if re.fullmatch(_SETTINGS, name):
                self._add(name)
        for key in _KEYS.split():
            self._follow(json.dumps(self._manifest.get(key, ""), indent=1), "")

    def edits(self, changes: Sequence[Change]) -> dict[str, Entry | None]:
        """What gives the merged tree the target's hooks."""
        edits: dict[str, Entry | None] = {}
        for change in changes:
            path = change.path
            if posixpath.basename(path) == _MANIFEST:
                edits |= self._with_targets_keys(path)
            elif (
                self._is_in_the_folder(change)
                or path in self._files
                or re.fullmatch(_SETTINGS, path)
            ):
                edits[path] = self._target.entries.get(path)
        return edits

    def _is_in_the_folder(self, change: Change) -> bool:
        """A new file beside the hooks runs only if one names it. One in `pre-commit.d` would."""
        folder = self._hooks.folder
        if change.status == "A" and posixpath.dirname(change.path) == folder:
            return False
        return change.path.startswith(f"{folder}/")

    def _add(self, name: str) -> None:
        if name in self._files or len(self._files) > MOST_SCRIPTS:
            return
        self._files.add(name)
        text = self._hooks.read(name) or ""
        directory = posixpath.dirname(name)
        if self._target.entries.get(name, ("", ""))[0] == SYMLINK:
            self._follow(f"./{text}", directory)
        else:
            self._follow(text, directory)

    def _follow(self, text: str, directory: str) -> None:
        scripts = self._manifest.get("scripts")
        for line in text.splitlines():
            if line.lstrip().startswith(("#", "//")):
                continue
            for name in _called(line):
                for start in ("", directory):
                    self._add_if_tracked(posixpath.join(start, name))
            words = re.findall(r"[\w:./-]+", line)
            if directory and re.search(r"\b(import|require\w*)\b", line):
                for word in words:
                    for ending in _MODULE_ENDINGS:
                        self._add_if_tracked(f"{directory}/{word}{ending}")
            if isinstance(scripts, dict) and re.search(r"\b(p?npm|yarn|bun|run-[sp])\b", line):
                for task in (f"{when}{word}" for word in words for when in ("", "pre", "post")):
                    if task in scripts and task not in self._tasks:
                        self._tasks.add(task)
                        self._follow(str(scripts[task]), "")

    def _add_if_tracked(self, name: str) -> None:
        name = posixpath.normpath(name)
        if name in self._target.entries and posixpath.basename(name) != _MANIFEST:
            self._add(name)

    def _with_targets_keys(self, path: str) -> dict[str, Entry | None]:
        """The rest of the file stays, since setup needs the delivery's dependencies."""
        old = _parsed(self._target.read(path))
        delivered = _parsed(self._merged.read(path))
        new = _with_keys(delivered, old, _KEYS.split())
        if path == _MANIFEST and self._tasks:
            scripts = delivered.get("scripts")
            if not isinstance(scripts, dict):
                scripts = {}
            new["scripts"] = _with_keys(scripts, old["scripts"], sorted(self._tasks))
        if new == delivered:
            return {}
        text = json.dumps(new, indent=2, ensure_ascii=False)
        return {path: self._merged.entry_for(f"{text}\n")}


def _called(line: str) -> Iterator[str]:
    """The words of a line of a script or of settings that may name a file which it runs."""
    # What a variable or a command gives is taken for the top of the checkout, or this directory.
    line = re.sub(r"""(\$\([^()]*\)|`[^`]*`|\$\{[^{}]*\}|\$\w+)["']?/""", "./", line)
    for command in re.split(r"""[;|&()`{}\[\],]|:\s|:["']|^\s*[-@]""", line):
        may_run = True
        previous = ""
        for word in re.sub(r"""["']""", "", command).replace("--config=", "--config ").split():
            if may_run and previous == "-m":
                yield from (word.replace(".", "/") + ending for ending in _MODULE_ENDINGS)
            elif may_run and word == "make":
                yield from _MAKEFILES
            elif may_run:
                yield word
            may_run = bool(re.fullmatch(_RUNS, word)) or (may_run and word.startswith("-"))
            previous = word


def _with_keys(values: dict[str, Any], old: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    kept = {key: value for key, value in values.items() if key in old or key not in keys}
    return kept | {key: old[key] for key in keys if key in old}


def _parsed(text: str | None) -> dict[str, Any]:
    try:
        value = json.loads((text or "").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return {}
    if not isinstance(value, dict):
        return {}
    return value
