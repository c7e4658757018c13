"""Ordinary builds work in the sandbox with no setting. The registry is a directory on loopback."""

import functools
import json
import tarfile
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.contracts import ungated
from support.project import write
from support.workers import Shell

pytestmark = pytest.mark.confined


@pytest.fixture
def registry(tmp_path):
    files = tmp_path / "registry"
    files.mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=files)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield files, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_python(project, registry):
    files, url = registry
    with zipfile.ZipFile(files / "answer-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("answer.py", "VALUE = 42")
        wheel.writestr(
            "answer-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1"
        )
        wheel.writestr(
            "answer-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        )
        wheel.writestr("answer-1.dist-info/RECORD", "")
    test = "import answer, unittest\nclass T(unittest.TestCase):\n def test(self): assert answer.VALUE == 42"
    project.commit({"test_answer.py": test})
    said = Shell(project, "--workdir", ungated(project).path)(
        f"python -m venv --without-pip .venv && pip --python .venv install --no-index -f {url} answer"
        " && .venv/bin/python -m unittest"
    )
    assert "Ran 1 test" in said
    assert said.endswith("OK")
    assert "WARNING" not in said


@pytest.mark.needs("npm")
def test_node(project, registry, tmp_path):
    files, url = registry
    write(
        tmp_path,
        {
            "package/package.json": '{"name": "answer", "version": "1.0.0"}',
            "package/index.js": "module.exports = 42",
        },
    )
    with tarfile.open(files / "answer.tgz", "w:gz") as archive:
        archive.add(tmp_path / "package", "package")
    manifest = {"scripts": {"test": "node --test"}, "dependencies": {"answer": f"{url}/answer.tgz"}}
    test = "require('node:test')('it', () => require('assert').equal(require('answer'), 42))"
    project.commit({"package.json": json.dumps(manifest), "a.test.js": test})
    shell = Shell(project, "--workdir", ungated(project).path)
    assert "pass 1" in shell("npm install --no-audit --no-update-notifier && npm test")
    assert not (project.home.parent / ".npm").exists()
    assert list(project.home.glob("caches/*/workers/npm/_cacache"))
