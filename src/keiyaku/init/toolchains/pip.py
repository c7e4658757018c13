"""Python with pip, in a venv."""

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
_OWN_CODE = r"(?m)^\s*(-e\s*|--editable[ =])?(\.|file:)|^\s*-e\s+[\w/-]+\s*$"


def find(tree: Tree) -> Toolchain | None:
    pyproject = python.Pyproject(tree)
    files = [path for path in tree.entries if re.fullmatch(_REQUIREMENTS, path)]
    is_package = "setup.py" in tree.entries or pyproject.has("build-system")
    if not (files or is_package or pyproject.has("project")):
        return None
    listed = "\n".join(tree.read(path) or "" for path in files)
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

    setup = [Hook(VENV, inputs=INPUTS)]
    if re.search(_OWN_CODE, listed):
        setup.append(Hook((*INSTALL, *arguments)))
    elif arguments:
        setup.append(Hook((*INSTALL, *arguments), inputs=INPUTS))
    if is_package:
        setup.append(Hook((*INSTALL, "--editable", itself)))
    checks = python.checks(tree, python.names_in(wanted), ".venv/bin/")
    return Toolchain("pip", "python3", setup, checks)
