"""Successive releases of public packages, each fetched with its registry's ordinary client."""

import json
import re
import subprocess
import sys
from functools import cmp_to_key

MOST_RELEASES = 13
DEBIAN_SUITES = ("oldoldstable", "oldstable", "stable", "unstable")


def output(*argv, cwd=None):
    return subprocess.run(argv, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def newest(versions):
    """The last final releases, oldest first."""
    final = [version for version in versions if re.fullmatch(r"\d+(\.\d+)*", version)]
    final.sort(key=lambda version: [int(part) for part in version.split(".")])
    return final[-MOST_RELEASES:]


def untar(archive, directory):
    directory.mkdir()
    generated = ["--exclude=*.egg-info", "--exclude=PKG-INFO"]
    output("tar", "xf", archive, "-C", directory, "--strip-components=1", *generated)


class Python:
    def __init__(self, scratch):
        self.pip = (sys.executable, "-m", "pip")

    def versions(self, name):
        listed = re.search("Available versions: (.*)", output(*self.pip, "index", "versions", name))
        return newest(listed[1].split(", "))

    def fetch(self, name, version, place):
        """Put the release's files in `place / "files"`."""
        options = ("-q", "--no-deps", "--no-binary", name)
        output(*self.pip, "download", *options, f"{name}=={version}", cwd=place)
        (archive,) = place.iterdir()
        untar(archive, place / "files")

    def install_tools(self, root):
        """Pytest is beside this Python already."""

    def check(self, files):
        return f'{sys.executable} -m pytest -q -o "pythonpath=src ."'


class Npm:
    """For packages that ship their tests, and need nothing but tape to run them."""

    def __init__(self, scratch):
        pass

    def versions(self, name):
        return newest(json.loads(output("npm", "view", "--json", name, "versions")))

    def fetch(self, name, version, place):
        output("npm", "pack", "--silent", f"{name}@{version}", cwd=place)
        (archive,) = place.iterdir()
        untar(archive, place / "files")

    def install_tools(self, root):
        output("npm", "install", "--silent", "--no-save", "--prefix", root, "tape@5")
        (root / ".worktreeinclude").write_text("node_modules/\n")
        (root / ".git/info/exclude").write_text("node_modules/\n.worktreeinclude\n")

    def check(self, files):
        return "node_modules/.bin/tape test/*.js"


class Debian:
    """The upstream source in each suite of the machine's mirror. Apt's own lists are left alone."""

    def __init__(self, scratch):
        targets = ("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
        mirror = next(uri for uri in output(*targets).split() if uri.endswith("/debian/"))
        place = scratch / "apt"
        (place / "lists/partial").mkdir(parents=True)
        lines = [f"deb-src {mirror} {suite} main\n" for suite in DEBIAN_SUITES]
        (place / "sources.list").write_text("".join(lines))
        self.options = [
            f"-oDir::Etc::SourceList={place}/sources.list",
            "-oDir::Etc::SourceParts=-",
            f"-oDir::State::Lists={place}/lists",
            f"-oDir::Cache={place}",
        ]
        # A suite that is gone, or whose key this machine lacks, only means one release fewer.
        subprocess.run(["apt-get", *self.options, "-qq", "update"])

    def versions(self, name):
        shown = output("apt-cache", *self.options, "showsrc", "--only-source", name)
        by_upstream = {}
        for version in sorted(re.findall("(?m)^Version: (.*)", shown), key=cmp_to_key(_compare)):
            by_upstream[version.rpartition("-")[0] or version] = version
        return list(by_upstream.values())

    def fetch(self, name, version, place):
        wanted = ("--download-only", "--only-source", f"{name}={version}")
        output("apt-get", *self.options, "-qq", "source", *wanted, cwd=place)
        (description,) = place.glob("*.dsc")
        output("dpkg-source", "-q", "--skip-debianization", "-x", description, "files", cwd=place)

    def install_tools(self, root):
        """The machine's own compilers are used."""

    def check(self, files):
        if (files / "CMakeLists.txt").exists():
            return "cmake -S . -B out && cmake --build out && ctest --test-dir out"
        if (files / "t").is_dir():
            return "prove -l t"
        return "make check"


def _compare(one, other):
    if subprocess.run(["dpkg", "--compare-versions", one, "lt", other]).returncode == 0:
        return -1
    return 1


REGISTRIES = {"pypi": Python, "npm": Npm, "deb": Debian}
