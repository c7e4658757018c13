"""Python with pip, in a venv."""

import posixpath
import re

from keiyaku.git.trees import Tree
from keiyaku.init.toolchains import python
from keiyaku.init.toolchains.model import Toolchain
from keiyaku.settings import Hook

INPUTS = ("**/*requirements*.{txt,in}", "**/*constraints*.txt", "requirements", "pyproject.toml")
# Before Python 3.13 a venv does not ignore itself, and would be delivered with the work.
VENV = ("sh", "-c", "python3 -m venv .venv && echo '*' > .venv/.gitignore")
INSTALL = (".venv/bin/python", "-m", "pip", "install", "--quiet")
_REQUIREMENTS = r"((dev|tests?)[-_])?requirements([-_/](base|dev|tests?|testing))?\.txt"
_INCLUDE = r"(?m)^\s*(?:-[rc]\s*|--(?:requirement|constraint)[ =]\s*)(\S+)"
# pip takes a word with a slash or a leading dot, or an archive's name, for a path.
_PATH = r"\.|[^\s:@]*(/|\.(whl|zip|tar\.gz)\b)"
_LOCAL_OPTION = r"(-[ef]\s*|--(editable|find-links)[ =]\s*)(?!\s|\S*://)"
_OWN_FILES = rf"(?m)^\s*((?![-#])({_PATH})|{_LOCAL_OPTION})|^[^#\n]*\bfile:"


def find(tree: Tree) -> Toolchain | None:
    pyproject = python.Pyproject(tree)
    files = [path for path in tree.entries if re.fullmatch(_REQUIREMENTS, path)]
    is_package = "setup.py" in tree.entries or pyproject.has("build-system")
    if not (files or is_package or pyproject.has("project")):
        return None
    texts = _with_included(tree, files)
    listed = "\n".join(texts.values())
    arguments = [f"--requirement={path}" for path in files]
    wanted = [*listed.splitlines(), *pyproject.strings("project", "dependencies")]
    itself = "."
    group = pyproject.group_with_pytest()
    extra = pyproject.extra_with_pytest()
    if extra:
        itself = f".[{extra}]"
        wanted += pyproject.extra(extra)
    elif group:
        arguments += pyproject.group(group)
        wanted += pyproject.group(group)
    if not is_package:
        arguments += pyproject.strings("project", "dependencies") + pyproject.extra(extra or "")
    if "pytest" not in python.names_in(wanted) and python.has_tests(tree):
        arguments.append("pytest")
        wanted.append("pytest")

    inputs = (*INPUTS, *(path for path in texts if path not in files))
    setup = [Hook(VENV, inputs=INPUTS)]
    if re.search(_OWN_FILES, "\n".join([listed, *arguments])):
        setup.append(Hook((*INSTALL, *arguments)))
    elif arguments:
        setup.append(Hook((*INSTALL, *arguments), inputs=inputs))
    if is_package:
        setup.append(Hook((*INSTALL, "--editable", itself)))
    checks = python.checks(tree, python.names_in(wanted), ".venv/bin/")
    return Toolchain("pip", "python3", setup, checks, python.notes(tree))


def _with_included(tree: Tree, files: list[str]) -> dict[str, str]:
    """The text of these files, and of all that they name with `-r` or `-c`."""
    texts: dict[str, str] = {}
    waiting = list(files)
    while waiting:
        path = waiting.pop(0)
        if path in texts or path not in tree.entries:
            continue
        texts[path] = (tree.read(path) or "").removeprefix("\ufeff")
        for name in re.findall(_INCLUDE, texts[path]):
            waiting.append(posixpath.normpath(posixpath.join(posixpath.dirname(path), name)))
    return texts
