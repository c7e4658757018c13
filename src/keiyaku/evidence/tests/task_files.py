"""The commands that a task runner's file holds, as one shell script."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from keiyaku.system.text import MIB

# Where each task runner looks. Make and the package managers have options that choose the file.
TASK_FILES = {
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "tox": ("tox.ini", "setup.cfg", "pyproject.toml", "tox.toml"),
    "nox": ("noxfile.py",),
}


def task_commands(runner: str, path: str, text: str) -> str:
    if runner == "just":
        lines = re.findall(r"(?m)^[ \t]+[@-]*(.*)", text)
    elif runner == "task":
        lines = re.findall(r"""(?m)^[ \t]+(?:- (?:cmd: )?|cmd: )["']?(.*?)["']?$""", text)
    elif runner == "tox":
        lines = re.findall(r"(?m)^commands\w*[ \t]*=(.*(?:\n[ \t].*)*)", text)
        if path.endswith(".toml"):
            lines = _tox_toml_commands(path, text)
        lines = [
            re.sub(r"\{(toxinidir|tox_root)\}(/|\{/\})|\{posargs.*?\}", "", line) for line in lines
        ]
        lines = [re.sub(r"\{env_?python\}", "python", line) for line in lines]
    else:
        calls = re.findall(r"\.run\(([^)]*)", text)
        lines = [shlex.join(re.findall(r"""["']([^"']*)["']""", call)) for call in calls]
    return "\n".join(lines)


def _tox_toml_commands(path: str, text: str) -> list[str]:
    import tomllib  # Few checks need it, and every delivery would wait for it.

    try:
        settings = tomllib.loads(text)
        if path.endswith("pyproject.toml"):
            settings = settings["tool"]["tox"]
        return list(_tox_commands(settings))
    except (ValueError, LookupError, TypeError, RecursionError):
        return []


def _tox_commands(table: object) -> Iterator[str]:
    if not isinstance(table, dict):
        return
    for key, value in table.items():
        if key == "legacy_tox_ini" and isinstance(value, str):
            yield task_commands("tox", "tox.ini", re.sub(r"(?m)^[ \t]+(?=commands)", "", value))
        elif key.startswith("commands") and isinstance(value, list):
            yield from (shlex.join(_tox_words(command)) for command in value)
        else:
            yield from _tox_commands(value)


def _tox_words(value: object) -> Iterator[str]:
    """A table among a command's words is a replacement, such as `posargs` with its default."""
    if isinstance(value, dict):
        yield from _tox_words(value.get("default"))
    elif isinstance(value, list):
        for item in value:
            yield from _tox_words(item)
    elif isinstance(value, str) and value != "{posargs}":
        yield re.sub(r"^\{posargs:(.*)\}$", r"\1", value)


def cmake_includes(text: str) -> list[str]:
    """The files that a CMake file reads, by `include` or by `add_subdirectory`."""
    files = re.findall(r'(?i)\binclude\s*\(\s*"?([^\s")]+)', text)
    directories = re.findall(r'(?i)\badd_subdirectory\s*\(\s*"?([^\s")]+)', text)
    return files + [f"{directory}/CMakeLists.txt" for directory in directories]


def without_idle_rules(makefile: str, goals: Sequence[str]) -> str:
    """Leave out the rules, such as `run`, that are no goal and that nothing else names."""
    rules = list(re.finditer(r"(?m)^([\w-]+):(?!=).*\n(?:\t.*\n?)*", makefile))
    if not goals or not {rule[1] for rule in rules}.issuperset(goals):
        return makefile
    if any("$" in rule[0].partition("\n")[0] for rule in rules):
        return makefile  # A variable among the prerequisites could spell any name.
    words = Counter(re.findall(r"[\w-]+", re.sub(r"(?m)^\.PHONY.*", "", makefile)))
    for rule in rules:
        if rule[1] not in goals and words[rule[1]] == 1:
            makefile = makefile.replace(rule[0], "")
    return makefile


def recipes_of(makefile: str) -> str:
    """All of a Makefile's recipes as one shell script, with its simple variables filled in."""
    values = {"MAKE": "make"} | dict(re.findall(r"(?m)^(\w+)\s*[:?]?=\s*(.*)", makefile))
    recipes = "\n".join(re.findall(r"(?m)^\t[@+-]*(.*)", makefile))
    for name, value in reversed(values.items()):
        recipes = recipes.replace(f"$({name})", value).replace(f"${{{name}}}", value)
        recipes = recipes[:MIB]  # Variables that name each other can double it each time.
    return recipes.replace("$$", "$")


def package_scripts(manifest: str | None, tasks: Sequence[str]) -> list[str]:
    """What a package.json runs for these tasks, with their `pre` and `post` scripts."""
    names = []
    for task in tasks:
        names += [f"pre{task}", task, f"post{task}"]
    try:
        scripts = json.loads(manifest or "")["scripts"]
        return [str(scripts[name]) for name in names if name in scripts]
    except (ValueError, LookupError, TypeError):
        return []
