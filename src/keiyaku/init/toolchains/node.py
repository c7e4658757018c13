"""What npm, pnpm and Yarn share: `package.json`, and the scripts in it."""

import re
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from keiyaku.errors import Refused
from keiyaku.evidence.tests.file_roles import role
from keiyaku.git.trees import Tree
from keiyaku.init.toolchains import leavings
from keiyaku.init.toolchains.model import TESTS, Toolchain
from keiyaku.settings import Hook

RUN_BY_INSTALL = (
    *("preinstall", "install", "postinstall", "prepublish", "pnpm:devPreinstall"),
    *("preprepare", "prepare", "postprepare"),
)
CHECKS = {TESTS: ["test"], "lint": ["lint"], "types": ["typecheck", "type-check", "test:types"]}
_BUILDS_NOTHING = r"(husky( install)?|simple-git-hooks|lefthook install|npx only-allow \w+)"

_LOCAL = """: *["']?(file|link|portal):|"injected" *: *true|inject-?workspace-?packages"""


class Package(Struct, frozen=True, rename="camel"):
    scripts: dict[str, object] = {}
    dependencies: object = None
    dev_dependencies: object = None
    optional_dependencies: object = None
    workspaces: object = None
    package_manager: str = ""

    def script(self, name: str) -> str:
        return str(self.scripts.get(name, ""))

    def wanted(self) -> list[str]:
        """The version, address or path of each dependency."""
        tables = (self.dependencies, self.dev_dependencies, self.optional_dependencies)
        return [str(it) for table in tables if isinstance(table, dict) for it in table.values()]


def package(tree: Tree, path: str = "package.json") -> Package:
    text = (tree.read(path) or "{}").removeprefix("\ufeff")
    try:
        return msgspec.json.decode(text.encode(errors="replace"), type=Package)
    except msgspec.DecodeError as error:
        raise Refused("bad-manifest", f"{path} cannot be read: {error}") from error


def is_managed_by(tree: Tree, program: str, lock: str) -> bool:
    if "package.json" not in tree.entries:
        return False
    named = package(tree).package_manager
    if named:
        return named.startswith(f"{program}@")
    return lock in tree.entries


def toolchain(tree: Tree, install: Sequence[str], inputs: Sequence[str]) -> Toolchain:
    program = install[0]
    root = package(tree)
    has_workspaces = bool(root.workspaces) or "pnpm-workspace.yaml" in tree.entries
    setup = []
    notes = []
    if root.wanted() or has_workspaces:
        if _install_builds(tree, has_workspaces=has_workspaces):
            setup.append(Hook(tuple(install)))
            notes.append(f"`{program}` runs the project's own scripts, so its work is not reused")
        elif _install_copies(tree, has_workspaces=has_workspaces):
            setup.append(Hook(tuple(install)))
            notes.append(f"`{program}` installs the project's own files, so its work is not reused")
        else:
            every_input = (*inputs, "**/package.json", ".npmrc", "patches")
            if any(path.endswith(".prisma") for path in tree.entries):
                every_input += ("**/*.prisma",)  # Its client is generated as it is installed.
            setup.append(Hook(tuple(install), inputs=every_input))
        notes += leavings.notes(tree, "node_modules")
    if root.script("build") and _tests_need_a_build(tree, root):
        setup.append(Hook((program, "run", "build")))
    return Toolchain(program, program, setup, _checks(root, program), notes)


def _install_builds(tree: Tree, *, has_workspaces: bool) -> bool:
    scripts = [package(tree).script(name) for name in RUN_BY_INSTALL]
    if any(script and not re.fullmatch(_BUILDS_NOTHING, script) for script in scripts):
        return True
    members = [path for path in tree.entries if path.endswith("/package.json")]
    if has_workspaces and members:
        return bool(tree.mentioning(f'"({"|".join(RUN_BY_INSTALL)})" *:', members))
    return "binding.gyp" in tree.entries


def _install_copies(tree: Tree, *, has_workspaces: bool) -> bool:
    """Whether a dependency is a path, whose files the install may copy or build."""
    if any(re.match(r"\.\.?(/|$)|[^:]*\.(tgz|tar\.gz)$", it) for it in package(tree).wanted()):
        return True
    manifests = ["package.json", "pnpm-workspace.yaml", ".npmrc"]
    if has_workspaces:
        manifests += [path for path in tree.entries if path.endswith("/package.json")]
    return bool(tree.mentioning(_LOCAL, manifests))


def _tests_need_a_build(tree: Tree, root: Package) -> bool:
    """A build is slow, and some rewrite tracked files, so it is a step only where it must be."""
    if re.search(r"\b(run|pnpm|yarn) build\b", f"{root.script('pretest')} {root.script('test')}"):
        return False
    tests = [path for path in tree.entries if role(path) == "test"]
    for output in ("dist", "build", "lib", "out"):
        if tree.has_directory(output):
            continue
        if re.search(rf"\b{output}/", root.script("test")):
            return True
        if tests and tree.mentioning(rf"\./{output}[/\"']", tests):
            return True
    return False


def _checks(root: Package, program: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for check, names in CHECKS.items():
        for name in names:
            script = root.script(name)
            # One that mends what it finds would pass where the delivery is at fault.
            if not script or re.search(r"no test specified|--fix\b|--write\b", script):
                continue
            is_part_of_tests = re.search(rf"(run|pnpm|yarn) {name}(\s|$)", root.script("test"))
            if check == TESTS or not is_part_of_tests:
                found.setdefault(check, f"{program} run {name}")
    return found
