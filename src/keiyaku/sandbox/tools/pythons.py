"""Python's kinds of install: a venv, the interpreter behind it, and `pip install --user`."""

import os
import re

from keiyaku.sandbox.rules import MOST_LINKS
from keiyaku.sandbox.tools import prefixes
from keiyaku.sandbox.tools.outfit import Outfit, first_bytes, names_in

_VENV_PARTS = ("pyvenv.cfg", "bin", "lib", "lib64", "include", "share")
_NO_REHASH = b"pyenv-rehash() { :; }\nexport -f pyenv-rehash\n"
_VERSIONED = r"(python|pypy)\d[\d.]*t?"


def show_venv(outfit: Outfit, venv: str) -> None:
    """Show a venv of the user's own, with its Python and its editable installs."""
    if prefixes.is_project(venv):  # As after `python -m venv .`.
        for part in _VENV_PARTS:
            outfit.show(f"{venv}/{part}")
    else:
        prefixes.show_whole(outfit, venv)
    show_interpreter_of(outfit, venv)
    for name in names_in(f"{venv}/lib"):
        _show_editable_installs(outfit, f"{venv}/lib/{name}/site-packages")


def show_interpreter_of(outfit: Outfit, venv: str) -> None:
    """The venv may be a stranger's, so what it leads to counts only if it is truly a Python."""
    program = f"{venv}/bin/python"
    for _ in range(MOST_LINKS):
        if not program.startswith(f"{venv}/") or not os.path.islink(program):
            break
        program = os.path.normpath(os.path.join(os.path.dirname(program), os.readlink(program)))
    _show_if_python(outfit, program)
    text = os.fsdecode(first_bytes(f"{venv}/pyvenv.cfg", 4096))
    for directory in re.findall(r"(?m)^home *= *(.+)$", text)[:1]:
        _show_if_python(outfit, f"{directory}/python3")


def add_user_site(outfit: Outfit) -> None:
    """The private user site names the real one, so `pip install --user` still works inside."""
    base = outfit.place("PYTHONUSERBASE", ".local")
    sites = {}
    for name in names_in(f"{base}/lib"):
        sites[f".local/lib/{name}/site-packages"] = f"{base}/lib/{name}/site-packages"
    for version in names_in(f"{outfit.user_home}/Library/Python"):
        name = f"Library/Python/{version}/lib/python/site-packages"
        sites[name] = f"{outfit.user_home}/{name}"
    for name, site in sites.items():
        if outfit.show(site):
            line = f"import site; site.addsitedir({site!a})\n"
            outfit.home_files[f"{name}/users-own.pth"] = line.encode()
            _show_editable_installs(outfit, site)


def add_uv_pythons(outfit: Outfit) -> None:
    """uv downloads into the cache. It finds the Pythons that the user has at the end of PATH."""
    data = outfit.place("XDG_DATA_HOME", ".local/share")
    directory = outfit.room.user_env.get("UV_PYTHON_INSTALL_DIR") or f"{data}/uv/python"
    found = [f"{directory}/{name}/bin" for name in reversed(names_in(directory))]
    found = [path for path in found if outfit.resolve(f"{path}/python3")]
    if found and outfit.show(directory):
        path = outfit.room.user_env.get("PATH", os.defpath)
        outfit.env["PATH"] = os.pathsep.join([path, *found])


def quiet_pyenv(outfit: Outfit) -> None:
    """pyenv rewrites its shims after each `pip install`, and fails the command if it cannot."""
    hooks = ".config/pyenv-hooks"
    outfit.home_files[f"{hooks}/exec/no-rehash.bash"] = _NO_REHASH
    users = outfit.room.user_env.get("PYENV_HOOK_PATH", "")
    outfit.env["PYENV_HOOK_PATH"] = f"{outfit.room.home}/{hooks}:{users}".rstrip(":")


def show_modules(outfit: Outfit, directory: str) -> None:
    """Show what can be imported from a directory, which may be the root of another project."""
    real = outfit.resolve(directory)
    if real is None or outfit.is_bare(real) or outfit.is_among_credentials(real):
        return
    if not prefixes.is_project(real):
        outfit.show(directory)
        return
    for name in names_in(real):
        path = f"{directory}/{name}"
        is_module = name.endswith((".py", ".so", ".egg-info"))
        if not os.path.islink(path) and (is_module or os.path.exists(f"{path}/__init__.py")):
            outfit.show(path)
    outfit.let_list(real)


def _show_if_python(outfit: Outfit, program: str) -> None:
    real = outfit.resolve(program)
    if real is None or not re.fullmatch(r".*/bin/(python|pypy)[\d.]*t?", real):
        return
    prefix = real.rsplit("/", 2)[0]
    libraries = [name for name in names_in(f"{prefix}/lib") if re.fullmatch(_VERSIONED, name)]
    if not any(os.path.isfile(f"{prefix}/lib/{name}/os.py") for name in libraries):
        return
    if outfit.is_bare(prefix) or prefixes.is_project(prefix):
        for name in libraries:
            outfit.show(f"{prefix}/lib/{name}")
    elif not outfit.is_shown(prefix):
        prefixes.show_whole(outfit, prefix)
    outfit.show(program)


def _show_editable_installs(outfit: Outfit, site: str) -> None:
    for name in names_in(site):
        if name.endswith((".pth", ".egg-link")):
            for line in (outfit.read(f"{site}/{name}") or "").splitlines():
                show_modules(outfit, line.rstrip())
        elif name.startswith("__editable__") and name.endswith("_finder.py"):
            # Setuptools maps each package to its directory, and each module to its file's stem.
            mapping = re.search(r"(?m)^MAPPING\b.*", outfit.read(f"{site}/{name}") or "")
            if mapping:
                for path in re.findall(r"'(/[^']+)'", mapping[0]):
                    show_modules(outfit, path)
                    outfit.show(f"{path}.py")
