"""Ordinary builds work in the sandbox with no setting. The registry is a directory on loopback."""

import functools
import hashlib
import json
import os
import shutil
import subprocess
import tarfile
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support.project import commit, git, write
from support.sandboxes import Sandboxes

SECRET = "made-up-password"
# The tests have a fresh home, where rustup would find no toolchain.
RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")


class Registry:
    def __init__(self, files, port):
        self.files = files
        self.url = f"http://127.0.0.1:{port}"
        self.url_with_login = f"http://me:{SECRET}@127.0.0.1:{port}"

    def add_node_package(self, name):
        manifest = {"name": name, "version": "1.0.0"}
        source = self.files / "source"
        write(source, {"package.json": json.dumps(manifest), "index.js": "module.exports = 42"})
        tarball = self.files / f"{name}.tgz"
        with tarfile.open(tarball, "w:gz") as archive:
            archive.add(source, "package")
        digest = hashlib.sha1(tarball.read_bytes()).hexdigest()
        manifest["dist"] = {"tarball": f"{self.url}/{name}.tgz", "shasum": digest}
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
        write(self.files, {name: json.dumps(listing)})


@pytest.fixture
def registry(project, tmp_path):
    files = tmp_path / "registry"
    files.mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=files)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        project.open_port(server.server_port)
        yield Registry(files, server.server_port)
        server.shutdown()


@pytest.fixture
def box(backend, project, tmp_path):
    return Sandboxes(project, tmp_path)


def write_zip(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)


def write_wheel(directory):
    files = {
        "answer.py": "VALUE = 42",
        "answer-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1",
        "answer-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        "answer-1.dist-info/RECORD": "",
    }
    write_zip(directory / "answer-1-py3-none-any.whl", files)


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_pip_uses_the_users_index(box, registry):
    write_wheel(registry.files / "answer")
    settings = f"[global]\nindex-url = {registry.url_with_login}\ndisable-pip-version-check = 1\n"
    write(Path.home(), {".config/pip/pip.conf": settings})
    box.succeed("python -m venv --without-pip .venv && pip --python .venv install answer")
    assert box.succeed(".venv/bin/python -c 'import answer; print(answer.VALUE)'") == "42"
    assert SECRET not in box.succeed("pip config list")


@pytest.mark.needs("uv")
def test_a_worker_uses_the_venv_that_uv_made_in_setup(box):
    write_wheel(Path.home() / "wheels")
    settings = f'no-index = true\nfind-links = ["{Path.home()}/wheels"]\n'
    write(Path.home(), {".config/uv/uv.toml": settings})
    box.succeed("uv venv && uv pip install answer", runs_target=True)
    script = "uv pip install -q --reinstall answer && uv run python -c 'import answer; print(42)'"
    assert box.succeed(script) == "42"


@pytest.mark.needs("tox")
def test_tox_installs_from_an_index_in_a_variable(box, registry):
    write_wheel(registry.files / "answer")
    settings = "[testenv]\nskip_install = true\ndeps = answer\ncommands = python -m answer\n"
    write(box.workdir, {"tox.ini": settings})
    assert "py: OK" in box.succeed("tox -e py", env={"PIP_INDEX_URL": registry.url_with_login})


@pytest.mark.needs("pre-commit")
def test_pre_commit_keeps_the_hooks_that_setup_fetched(box):
    hooks = box.workdir / "hooks"
    hooks.mkdir()
    git(hooks, "init", "-q")
    hook = {"id": "say", "name": "say", "entry": "true", "language": "system", "always_run": True}
    revision = commit(hooks, {".pre-commit-hooks.yaml": json.dumps([hook])})
    settings = {"repos": [{"repo": str(hooks), "rev": revision, "hooks": [{"id": "say"}]}]}
    write(box.workdir, {"app/.pre-commit-config.yaml": json.dumps(settings)})
    box.succeed("cd app && git init -q && pre-commit install-hooks", runs_target=True)
    shutil.rmtree(hooks)
    assert "Passed" in box.succeed("cd app && pre-commit run --all-files")


@pytest.mark.needs("yarn")
@pytest.mark.parametrize("install", ["npm install --no-audit --no-update-notifier", "yarn add"])
def test_node_uses_the_users_registry(box, registry, install):
    registry.add_node_package("answer")
    npmrc = f"registry={registry.url}\n//example.invalid/:_authToken={SECRET}\n"
    write(Path.home(), {".npmrc": npmrc, ".yarnrc": f'registry "{registry.url}"\n'})
    write(box.workdir, {"package.json": "{}"})
    box.succeed(f"{install} answer")
    said = box.succeed("node --no-warnings -p 'require(`answer`)'; cat ~/.npmrc")
    assert said == f"42\nregistry={registry.url}"
    assert not (Path.home() / ".npm").exists()


@pytest.mark.needs("pnpm")
@pytest.mark.long
def test_setup_a_worker_and_the_user_can_each_add_with_pnpm(box, registry):
    for name in ("first", "second", "third"):
        registry.add_node_package(name)
    write(Path.home(), {".npmrc": f"registry={registry.url}\nupdate-notifier=false\n"})
    write(box.workdir, {"package.json": "{}"})
    box.succeed("pnpm add first", runs_target=True)
    subprocess.run(["pnpm", "add", "second"], cwd=box.workdir, check=True)
    store = contents(Path.home() / ".local/share/pnpm")
    box.succeed("pnpm add third")
    assert (
        box.succeed(
            "node --no-warnings -p 'require(`first`) + require(`second`) + require(`third`)'"
        )
        == "126"
    )
    assert store == contents(Path.home() / ".local/share/pnpm")
    assert (box.workdir / "node_modules/first/index.js").stat().st_nlink == 1
    assert "pnpmfile" not in (box.workdir / "pnpm-lock.yaml").read_text()


@pytest.mark.needs("cargo")
def test_cargo_uses_the_users_source_of_crates(box):
    settings = '[source.crates-io]\nreplace-with = "mine"\n[source.mine]\ndirectory = "crates"\n'
    users = {
        ".cargo/config.toml": f'{settings}[registry]\ntoken = "{SECRET}"\n',
        "crates/answer/Cargo.toml": '[package]\nname = "answer"\nversion = "1.0.0"\n',
        "crates/answer/src/lib.rs": "pub const VALUE: u8 = 42;",
        "crates/answer/.cargo-checksum.json": '{"files": {}}',
    }
    write(Path.home(), users)
    app = {
        "Cargo.toml": '[package]\nname = "app"\nedition = "2021"\n[dependencies]\nanswer = "1"\n',
        "src/main.rs": 'fn main() { println!("{}", answer::VALUE) }',
    }
    write(box.workdir, app)
    said = box.succeed("cargo run -q && cat ~/.cargo/config.toml", env={"RUSTUP_HOME": RUSTUP_HOME})
    assert said.startswith("42\n")
    assert SECRET not in said


@pytest.mark.needs("go")
def test_go_uses_the_users_proxy(box, registry):
    versions = registry.files / "example.invalid/answer/@v"
    module = "module example.invalid/answer\n"
    write(versions, {"v1.0.0.mod": module, "v1.0.0.info": '{"Version": "v1.0.0"}', "list": ""})
    inside = "example.invalid/answer@v1.0.0"
    files = {f"{inside}/go.mod": module, f"{inside}/a.go": "package answer\nconst Value = 42\n"}
    write_zip(versions / "v1.0.0.zip", files)
    write(Path.home(), {".config/go/env": f"GOPROXY={registry.url_with_login}\nGOSUMDB=off\n"})
    library = 'package app\nimport "example.invalid/answer"\nconst Value = answer.Value\n'
    write(box.workdir, {"go.mod": "module app\n", "app.go": library})
    box.succeed(f"go get {inside}", runs_target=True)
    assert box.succeed("GOPROXY=off go build -v .").endswith("app")


@pytest.mark.needs("cmake")
def test_cmake_finds_a_package_under_the_home(box):
    package = {"include/answer.h": "#define VALUE 42\n", "lib/pkgconfig/answer.pc": ""}
    write(Path.home() / "sdk", package)
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(app C)
        find_path(ANSWER answer.h REQUIRED)
        include_directories(${ANSWER})
        add_executable(app app.c)
    """
    source = '#include "answer.h"\nint main(void) { return VALUE - 42; }\n'
    write(box.workdir, {"CMakeLists.txt": lists, "app.c": source})
    env = {"CMAKE_PREFIX_PATH": str(Path.home() / "sdk")}
    box.succeed("cmake -B build && cmake --build build && build/app", env=env)


@pytest.mark.needs("mvn")
def test_maven_builds_offline_from_the_users_repository(box):
    names = "<groupId>mine</groupId><artifactId>parent</artifactId><version>1</version>"
    pom = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
    settings = f"""<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
        <servers><server><id>mine</id><password>{SECRET}</password></server></servers>
        <mirrors><mirror>
            <id>mine</id><mirrorOf>*</mirrorOf><url>https://me:{SECRET}@example.invalid</url>
        </mirror></mirrors>
    </settings>"""
    users = Path.home() / ".m2"
    write(users, {"repository/mine/parent/1/parent-1.pom": pom.format(names)})
    write(users, {"settings.xml": settings})
    before = contents(users)
    child = f"<parent>{names}</parent><artifactId>app</artifactId>"
    write(box.workdir, {"pom.xml": pom.format(child)})
    said = box.succeed(
        f"mvn -B -o validate && cat ~/.m2/settings.xml && ! cat {users}/settings.xml"
        f" && ! touch {users}/repository/new"
    )
    assert "BUILD SUCCESS" in said
    assert "https://example.invalid" in said
    assert SECRET not in said
    assert contents(users) == before


@pytest.mark.needs("gradle")
@pytest.mark.long
def test_gradle_has_the_users_properties_and_init_scripts(box):
    quick = "org.gradle.daemon=false\norg.gradle.jvmargs=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    users = {
        "gradle.properties": f"colour=green\nnexusPassword={SECRET}\n{quick}",
        "init.d/plain.gradle": 'settingsEvaluated { println "It is ${it.colour}." }',
        "init.d/login.gradle": f'def password = "{SECRET}"; println password',
    }
    write(Path.home() / ".gradle", users)
    write(box.workdir, {"settings.gradle": ""})
    said = box.succeed("gradle --offline -q help && cat $GRADLE_USER_HOME/gradle.properties")
    assert "It is green." in said
    assert SECRET not in said
