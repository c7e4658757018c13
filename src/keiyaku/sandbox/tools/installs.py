"""The programs on PATH, and the installs that they lead to."""

import os
from pathlib import Path

from keiyaku.sandbox.tools import prefixes, pythons
from keiyaku.sandbox.tools.outfit import Outfit, first_bytes, names_in
from keiyaku.system.patterns import lazy_pattern

# The system's own packages fill these, with thousands of programs that lead nowhere else.
_PACKAGED = ("/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/", "/nix/", "/gnu/", "/snap/")
# Each version manager's variable, its default place in the home, and where its installs are.
_MANAGERS = (
    ("PYENV_ROOT", ".pyenv", "versions"),
    ("RBENV_ROOT", ".rbenv", "versions"),
    ("NODENV_ROOT", ".nodenv", "versions"),
    ("GOENV_ROOT", ".goenv", "versions"),
    ("NVM_DIR", ".nvm", "versions/node"),
    ("VOLTA_HOME", ".volta", "tools/image/node"),
    ("RUSTUP_HOME", ".rustup", "toolchains"),
    ("ASDF_DATA_DIR", ".asdf", "installs/nodejs"),
    ("MISE_DATA_DIR", ".local/share/mise", "installs/node"),
    ("SDKMAN_DIR", ".sdkman", "candidates/maven"),
)
_NAMING_INSTALLS = """
    JAVA_HOME JDK_HOME GRAALVM_HOME GOROOT MAVEN_HOME M2_HOME GRADLE_HOME KOTLIN_HOME ANDROID_HOME
    ANDROID_SDK_ROOT ANDROID_NDK_HOME DOTNET_ROOT CUDA_HOME CUDA_PATH CONDA_PREFIX GEM_HOME
    PLAYWRIGHT_BROWSERS_PATH
""".split()
_NAMING_LIBRARIES = """
    PYTHONPATH NODE_PATH LD_LIBRARY_PATH DYLD_LIBRARY_PATH LIBRARY_PATH CPATH C_INCLUDE_PATH
    CPLUS_INCLUDE_PATH PKG_CONFIG_PATH SSL_CERT_DIR
""".split()
_NAMING_PROGRAMS = ("CC", "CXX", "RUSTC_WRAPPER", "UV_PYTHON", "CONDA_EXE", "SHELL")
_NAMING_CERTIFICATES = """
    SSL_CERT_FILE NIX_SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT
    GIT_SSL_CAINFO AWS_CA_BUNDLE CARGO_HTTP_CAINFO npm_config_cafile NPM_CONFIG_CAFILE DENO_CERT
""".split()
_SYSTEM_SETTINGS = """
    /etc/pip.conf /etc/xdg/pip/pip.conf /etc/uv/uv.toml /etc/npmrc /usr/etc/npmrc
    /usr/local/etc/npmrc /etc/conda/.condarc /etc/conda/condarc /etc/maven/settings.xml
""".split()
_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")
# When the interpreter's path is too long for a `#!` line, pip and uv name it on the second line.
_INTERPRETER = lazy_pattern(rb"""#!/bin/sh\n'''exec' ["']?(/.+?)["']? "\$0"|#! *(/\S+)""")


def add(outfit: Outfit) -> None:
    room = outfit.room
    finder = _Finder(outfit)
    _add_managers(outfit)
    for entry in finder.search_path:
        finder.add_path_entry(entry)
    finder.add_variables()
    for word in room.grant.programs:
        finder.add_word(word)
    for checkout in {room.world.root, room.grant.workdir}:
        pythons.show_interpreter_of(outfit, f"{checkout}/.venv")
    pythons.add_user_site(outfit)
    pythons.add_uv_pythons(outfit)
    if any(entry.endswith("/shims") for entry in finder.search_path):
        pythons.quiet_pyenv(outfit)
    for path in _SYSTEM_SETTINGS:
        prefixes.hide_if_login(outfit, path)


def show_certificates(outfit: Outfit, path: str) -> None:
    real = outfit.resolve(path)
    if real is None:
        return
    if outfit.is_shown(real):
        outfit.show(path)
        return
    text = outfit.read(real) or ""
    if "BEGIN CERTIFICATE" in text and "PRIVATE KEY" not in text:
        outfit.show(path)


def _add_managers(outfit: Outfit) -> None:
    for variable, default, versions in _MANAGERS:
        root = outfit.place(variable, default)
        if variable == "MISE_DATA_DIR" and variable not in outfit.room.user_env:
            root = outfit.place("XDG_DATA_HOME", ".local/share") + "/mise"
        if _show_manager(outfit, root, versions):
            outfit.home_links[default] = Path(root)


def _show_manager(outfit: Outfit, root: str, versions: str) -> bool:
    real = prefixes.show_whole(outfit, root)
    if real is None:
        return False
    for name in names_in(f"{real}/{versions}"):
        prefixes.hide_logins(outfit, f"{real}/{versions}/{name}")
    return True


class _Finder:
    """Follows programs to their installs, and looks at each place only once."""

    def __init__(self, outfit: Outfit) -> None:
        self._outfit = outfit
        entries = outfit.room.user_env.get("PATH", "").split(os.pathsep)
        self.search_path = [entry.rstrip("/") for entry in entries if entry.startswith("/")]
        self._scanned: set[str] = set()
        self._followed: set[str] = set()
        self._installs: dict[str, bool] = {}

    def add_path_entry(self, entry: str) -> None:
        outfit = self._outfit
        real = outfit.resolve(entry)
        if real is None:
            parent = os.path.dirname(entry)
            outfit.show_in_other_checkout(entry)
            if os.path.isfile(f"{parent}/pyvenv.cfg"):
                outfit.show_in_other_checkout(parent)
                pythons.show_interpreter_of(outfit, parent)
            return
        if outfit.is_bare(real) or prefixes.is_project(real):
            for name in names_in(real):
                self._add_program(f"{entry}/{name}")
            return
        if real not in self._scanned and not f"{real}/".startswith(_PACKAGED):
            self._scanned.add(real)
            in_install = self._add_install_around(real)
            outfit.show(real)
            self._follow_programs(real, links_only=in_install)
        outfit.show(entry)

    def add_variables(self) -> None:
        outfit = self._outfit
        env = outfit.room.user_env
        for name in _NAMING_INSTALLS:
            if name in env and not prefixes.is_project(env[name]):
                prefixes.show_whole(outfit, env[name])
        for prefix in env.get("CMAKE_PREFIX_PATH", "").split(os.pathsep):
            if outfit.resolve(prefix) and prefixes.is_install(prefix):
                prefixes.show_whole(outfit, prefix)
        for name in _NAMING_LIBRARIES:
            for directory in env.get(name, "").split(os.pathsep):
                pythons.show_modules(outfit, directory)
        for name in _NAMING_PROGRAMS:
            self._add_program(env.get(name, ""))
        for name in _NAMING_CERTIFICATES:
            show_certificates(outfit, env.get(name, ""))
        if env.get("VIRTUAL_ENV"):
            self.add_path_entry(f"{env['VIRTUAL_ENV']}/bin")

    def add_word(self, word: str) -> None:
        """Show the file that a word of a command names, by its path or on PATH."""
        outfit = self._outfit
        if word.startswith("-"):
            word = word.partition("=")[2]
        if "/" not in word:
            for entry in self.search_path:
                self._add_program(f"{entry}/{word}")
            return
        path = os.path.normpath(outfit.room.grant.workdir / word)
        real = outfit.resolve(path)
        if real is None:
            if "\0" not in path and os.path.basename(os.path.dirname(path)) == "bin":
                pythons.show_interpreter_of(outfit, path.rsplit("/", 2)[0])
            return
        if not os.path.isfile(real):
            return
        if os.access(real, os.X_OK) or real.endswith(_SCRIPT_SUFFIXES):
            self._add_script(path, real)
            outfit.show(f"{os.path.dirname(real)}/node_modules")
        elif not outfit.is_among_credentials(real):
            outfit.show(path)

    def _follow_programs(self, directory: str, links_only: bool) -> None:
        """The scripts of an install run on its own interpreter, so they need not be opened."""
        try:
            with os.scandir(directory) as listing:
                entries = list(listing)
            for entry in entries:
                if entry.is_symlink():
                    target = os.path.normpath(os.path.join(directory, os.readlink(entry.path)))
                    if not links_only or not self._outfit.is_shown(target):
                        self._add_program(entry.path)
                elif not links_only:
                    self._add_interpreter(entry.path)
        except OSError:
            return  # It cannot be listed, or somebody is installing into it.

    def _add_program(self, path: str) -> None:
        real = self._outfit.resolve(path)
        if real and os.path.isfile(real) and os.access(real, os.X_OK):
            self._add_script(path, real)

    def _add_script(self, path: str, real: str) -> None:
        if path in self._followed:
            return
        self._followed.add(path)
        # A venv is known by where its `python` link lies, and not by where that leads.
        for directory in (self._outfit.resolve(os.path.dirname(path)), os.path.dirname(real)):
            if directory and not f"{directory}/".startswith(_PACKAGED):
                self._add_install_around(directory)
        if not self._is_in_sight(path, real):
            self._outfit.show(path)
        self._add_interpreter(real)

    def _is_in_sight(self, path: str, real: str) -> bool:
        """Whether the file, and the one link that may lead to it, are shown already."""
        directory = os.path.dirname(path)
        if self._outfit.resolve(directory) != directory:
            return False
        if not self._outfit.is_shown(path) or not self._outfit.is_shown(real):
            return False
        return path == real or os.path.normpath(os.path.join(directory, os.readlink(path))) == real

    def _add_interpreter(self, script: str) -> None:
        found = _INTERPRETER.match(first_bytes(script, 512))
        if found:
            interpreter = os.fsdecode(found[1] or found[2])
            if interpreter not in self._followed and not interpreter.startswith(_PACKAGED):
                self._add_program(interpreter)

    def _add_install_around(self, directory: str) -> bool:
        """Show the install that this directory of programs is a part of, if there is one."""
        if directory not in self._installs:
            self._installs[directory] = self._find_install(directory)
        return self._installs[directory]

    def _find_install(self, directory: str) -> bool:
        outfit = self._outfit
        prefix, name = os.path.split(directory)
        outer, found, _ = f"{directory}/".partition("/node_modules/")
        if found:
            return bool(outfit.show(f"{outer}/node_modules"))
        if name == "shims" and os.path.isdir(f"{prefix}/versions"):
            return outfit.is_shown(prefix) or _show_manager(outfit, prefix, "versions")
        if name not in ("bin", "sbin", "condabin"):
            if prefixes.is_named_for_a_version(directory) and not prefixes.is_project(directory):
                return bool(prefixes.show_whole(outfit, directory))
            return False
        if os.path.isfile(f"{prefix}/pyvenv.cfg"):
            pythons.show_venv(outfit, prefix)
            return True
        if os.path.basename(prefix) in (".local", ".yarn"):
            for part in ("lib", "lib64", "libexec", "include", "package.json"):
                outfit.show(f"{prefix}/{part}")
            for part in names_in(f"{prefix}/share"):
                if part.startswith("cmake-"):
                    outfit.show(f"{prefix}/share/{part}")
            return False
        if outfit.is_bare(prefix) or not prefixes.is_install(prefix):
            return False
        prefixes.show_whole(outfit, prefix)
        return prefix != "/usr/local"  # Programs of every origin are put there.
