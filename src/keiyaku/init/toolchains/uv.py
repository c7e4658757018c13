"""Python with uv."""

from keiyaku.git.trees import Tree
from keiyaku.init.toolchains import python
from keiyaku.init.toolchains.model import Toolchain
from keiyaku.settings import Hook

INPUTS = ("uv.lock", "uv.toml", ".python-version", "**/pyproject.toml")


def find(tree: Tree) -> Toolchain | None:
    if "uv.lock" not in tree.entries:
        return None
    pyproject = python.Pyproject(tree)
    groups = pyproject.strings("tool", "uv", "default-groups") or ["dev"]
    if pyproject.get("tool", "uv", "default-groups") == "all":
        groups = list(pyproject.table("dependency-groups"))
    wanted = pyproject.strings("project", "dependencies")
    wanted += pyproject.strings("tool", "uv", "dev-dependencies")
    for name in groups:
        wanted += pyproject.group(name)

    sync = ["uv", "sync", "--frozen"]
    if pyproject.has("tool", "uv", "workspace"):
        sync.append("--all-packages")
    if "pytest" not in python.names_in(wanted):
        group = pyproject.group_with_pytest()
        extra = pyproject.extra_with_pytest()
        if group:
            sync.append(f"--group={group}")
            wanted += pyproject.group(group)
        elif extra:
            sync.append(f"--extra={extra}")
            wanted += pyproject.extra(extra)

    # A dependency that is a directory of this repository is the project's own code too.
    only_others = "--no-install-workspace"
    sources = pyproject.table("tool", "uv", "sources").values()
    if any(isinstance(source, dict) and "path" in source for source in sources):
        only_others = "--no-install-local"
    setup = [Hook((*sync, only_others), inputs=INPUTS), Hook(tuple(sync))]
    checks = python.checks(tree, python.names_in(wanted), "uv run --no-sync ")
    return Toolchain("uv", "uv", setup, checks, python.notes(tree))
