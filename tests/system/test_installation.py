"""The hint for a missing extra fits the way that Keiyaku was installed."""

import json
import shlex
from importlib.metadata import PathDistribution

import pytest

from keiyaku.errors import Refused
from keiyaku.system import extras
from keiyaku.system.installation import Installation, command_to_add

METADATA = """Name: keiyaku
Requires-Dist: click>=8.2
Requires-Dist: jinja2>=3.1; extra == 'web'
Requires-Dist: mcp<3,>=2.4; extra == 'mcp'
"""
RECEIPT = """[tool]
python = "3.12"
requirements = [{ name = "keiyaku", extras = ["mcp"] }, { name = "plugin", specifier = ">=2" }]
"""
PIPX = json.dumps({"main_package": {"package_or_url": "/clone[mcp,claude]", "suffix": ""}})
GIT = {"vcs": "git", "commit_id": "abc", "requested_revision": "main"}


def hint(prefix, origin, files):
    files = {"METADATA": METADATA, "direct_url.json": json.dumps(origin), **files}
    for name, text in files.items():
        (prefix / name).write_text(text)
    return shlex.split(command_to_add("web", Installation(prefix, "py", PathDistribution(prefix))))


@pytest.mark.parametrize(
    ("files", "command", "named"),
    [
        ({}, "py -m pip install", "[web]"),
        ({"INSTALLER": "uv"}, "uv pip install --python py", "[web]"),
        (
            {"uv-receipt.toml": RECEIPT},
            "uv tool install --python 3.12 --with plugin>=2",
            "[mcp,web]",
        ),
        ({"pipx_metadata.json": PIPX}, "pipx install --force", "[claude,mcp,web]"),
    ],
)
def test_it_names_the_installer_the_source_and_the_extras_to_keep(tmp_path, files, command, named):
    source = tmp_path / "my clone"
    source.mkdir()
    words = command.split()
    clone = {"url": source.as_uri(), "dir_info": {}}
    assert hint(tmp_path, clone, files) == [*words, f"{source}{named}"]
    editable = clone | {"dir_info": {"editable": True}}
    assert hint(tmp_path, editable, files) == [*words, "--editable", f"{source}{named}"]
    git = {"url": "ssh://git@example.com/k.git", "vcs_info": GIT}
    address = "git+ssh://git@example.com/k.git@main"
    assert hint(tmp_path, git, files) == [*words, f"keiyaku{named} @ {address}"]


@pytest.mark.parametrize("login", ["me:secret@", "secret@", "me:sec@ret@"])
def test_it_shows_no_password(tmp_path, login):
    wheel = {"url": f"https://{login}example.com/k.whl?token=secret", "archive_info": {}}
    assert hint(tmp_path, wheel, {})[-1] == "keiyaku[web] @ https://example.com/k.whl"


def test_without_a_source_it_names_only_the_libraries(tmp_path):
    libraries = ["py", "-m", "pip", "install", "jinja2>=3.1"]
    gone = {"url": (tmp_path / "gone.whl").as_uri(), "archive_info": {}}
    assert hint(tmp_path, gone, {}) == libraries
    assert hint(tmp_path, {}, {}) == libraries
    assert hint(tmp_path, {"url": tmp_path.as_uri()}, {"uv-receipt.toml": "["}) == libraries
    injected = hint(tmp_path, gone, {"pipx_metadata.json": PIPX})
    assert injected == ["pipx", "inject", "--force", tmp_path.name, "jinja2>=3.1"]


def test_a_refusal_carries_the_command_for_this_installation():
    with pytest.raises(Refused) as raised:
        extras.require("web", "no_such_module")
    assert "install" in shlex.split(raised.value.hint)
    assert "keiyaku[web]" not in shlex.split(raised.value.hint)
