"""Python with Poetry."""

from keiyaku.git.trees import Tree
from keiyaku.init.toolchains import python
from keiyaku.init.toolchains.model import Toolchain
from keiyaku.settings import Hook

INPUTS = ("poetry.lock", "poetry.toml", "**/pyproject.toml")
# Only what is made inside the checkout can be reused. Poetry then finds `.venv` by itself.
INSTALL = ("env", "POETRY_VIRTUALENVS_IN_PROJECT=true", "poetry", "install", "--no-interaction")


def find(tree: Tree) -> Toolchain | None:
    pyproject = python.Pyproject(tree)
    if "poetry.lock" not in tree.entries and not pyproject.has("tool", "poetry"):
        return None
    wanted = pyproject.strings("project", "dependencies")
    wanted += pyproject.table("tool", "poetry", "dependencies")
    wanted += pyproject.table("tool", "poetry", "dev-dependencies")
    install = list(INSTALL)
    groups = [*pyproject.table("tool", "poetry", "group"), *pyproject.table("dependency-groups")]
    for name in dict.fromkeys(groups):
        own = pyproject.group(name)
        own += pyproject.table("tool", "poetry", "group", name, "dependencies")
        if pyproject.get("tool", "poetry", "group", name, "optional"):
            if "pytest" not in python.names_in(own):
                continue
            install.append(f"--with={name}")
        wanted += own
    extra = pyproject.extra_with_pytest()
    if extra and "pytest" not in python.names_in(wanted):
        install.append(f"--extras={extra}")
        wanted += pyproject.extra(extra)
    setup = [Hook((*install, "--no-root", "--no-directory"), inputs=INPUTS), Hook(tuple(install))]
    checks = python.checks(tree, python.names_in(wanted), "poetry run ")
    return Toolchain("Poetry", "poetry", setup, checks)
