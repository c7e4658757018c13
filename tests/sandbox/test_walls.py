"""A failure at one of the sandbox's walls says so, with a command that works as printed."""

import os
import re
import shlex
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from keiyaku import World
from keiyaku.sandbox import walls
from keiyaku.sandbox.model import Grant, Needs, Rule
from keiyaku.sandbox.site import Site
from support.contracts import verified
from support.hints import follow
from support.project import write

TOKEN = {"MINE_TOKEN": "made-up"}


@pytest.fixture
def site(backend, project, tmp_path):
    world = World.at(project.root)
    workdir = tmp_path / "work"
    workdir.mkdir()

    def open_site(env=None, **grant):
        place = world.home / "scratch/place"
        wanted = Grant(workdir=workdir, writable=[workdir], place=place, **grant)
        return Site(world, wanted, os.environ | TOKEN | (env or {}))

    return open_site


@pytest.fixture
def server():
    """The port of a web server on this machine. It also plays the user's proxy."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")

    with HTTPServer(("127.0.0.1", 0), Handler) as found:
        threading.Thread(target=found.serve_forever, args=(0.01,), daemon=True).start()
        yield found.server_address[1]
        found.shutdown()


def hints(site, script, **options):
    with site(**options) as opened:
        done = opened.run(["bash", "-c", script], 120, bool)
    return done.exit_code, re.findall("(?m)^keiyaku: (.*)", done.output)


def test_each_printed_command_takes_its_wall_away(site, project, tmp_path, server, monkeypatch):
    odd = tmp_path / "a $(touch ran); b/data"
    write(tmp_path, {odd: "x", "out/old": "x", "dotfiles/rc": "x"})
    write(Path.home(), {".tool/settings": "x"})
    (Path.home() / ".linked").symlink_to(tmp_path / "dotfiles/rc")
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [])  # No real resolver is asked.
    options = {"env": {"http_proxy": f"http://127.0.0.1:{server}"}}
    scripts = {
        "curl -fsS http://packages.test/": "--host packages.test",
        f"curl -fsS http://127.0.0.1:{server}/": f"--port {server}",
        f"cat {shlex.quote(str(odd))}": f"--read {shlex.quote(str(odd))}",
        "cat ~/.tool/settings": f"--read {Path.home()}/.tool/settings",
        "cat ~/.linked": f"--read {tmp_path}/dotfiles/rc",
        f"touch {tmp_path}/out/new": f"--write {tmp_path}/out",
        "set -u; echo $MINE_TOKEN": "--variable MINE_TOKEN",
    }
    sources = {
        "--host": "sandbox/network/access: keiyaku allow {}",
        "--port": "sandbox/network/access: keiyaku allow {}",
        "--read": "sandbox/path_walls: keiyaku allow --read {}",
        "--write": "sandbox/path_walls: keiyaku allow --write {}",
        "--variable": "sandbox/walls: keiyaku allow --variable {}",
    }
    options["network"] = ("listed.test",)
    for script, arguments in scripts.items():
        code, (hint,) = hints(site, script, **options)
        command = hint.partition("To allow it: ")[2]
        assert code != 0
        assert command == f"keiyaku allow {arguments}"
        follow(project, hint, sources[arguments.split()[0]])
    assert hints(site, "set -e; " + "; ".join(scripts), **options) == (0, [])
    assert not (project.root / "ran").exists()


def test_a_path_that_can_only_be_read_is_named_for_writing(site, project, tmp_path):
    write(tmp_path, {"data/file": "x"})
    project.user_settings(sandbox={"readable": [str(tmp_path / "data")]})
    _, (hint,) = hints(site, f"echo >> {tmp_path}/data/file")
    assert hint.endswith(f"keiyaku allow --write {tmp_path}/data/file")


def test_ordinary_failures_and_keiyaku_s_own_files_get_no_hint(site, project, tmp_path):
    write(tmp_path, {"exam/test.py": "x", "elsewhere/file": "x"})
    write(project.home, {"akuma/a.md": "x"})
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        scripts = [
            f"cat missing ~/missing /etc/missing {tmp_path}/elsewhere/missing",
            f"cat {project.home}/akuma/a.md ~/.keiyaku/akuma/a.md {tmp_path}/exam/test.py",
            f"touch {project.root}/.git/new",
            "touch script; $PWD/script; /bin/sh -c missing",
            f"echo see {tmp_path}/elsewhere/file and MINE_TOKEN",
            "echo KeyError: OTHER_TOKEN",
            f"curl -sS http://127.0.0.1:{unused.getsockname()[1]}/",
        ]
        needs = Needs(rules=[Rule("hide", tmp_path / "exam")])
        assert hints(site, "; ".join(scripts), needs=needs) == (7, [])


def test_a_process_with_no_network_is_told_so_with_no_command(site, server):
    fetch = "curl -fsS http://packages.test/"
    assert hints(site, fetch, sealed=True)[1] == [walls.HIDDEN_HAS_NO_NETWORK]
    connect = f"exec 9<>/dev/tcp/127.0.0.1/{server}"
    assert hints(site, connect, network="disabled")[1] == [walls.NO_NETWORK]


def test_a_connection_that_bypassed_the_proxy_is_named(site, backend):
    output = "ssh: connect to host a.test port 22: Permission denied"
    if backend.can_remap:
        output = "ssh: Could not resolve hostname a.test: Temporary failure in name resolution"
    with site() as opened:
        assert opened.walls(output) == [walls.DIRECT_CONNECTION]


def test_an_index_that_wants_the_login_that_was_withheld_is_named(site):
    with site({"PIP_INDEX_URL": "https://me:made-up@index.test/simple"}) as opened:
        assert opened.walls("HTTP error 401 from https://other.test/simple") == []
        (hint,) = opened.walls("HTTP error 401 from https://index.test/simple")
    assert hint.endswith("keiyaku allow --variable PIP_INDEX_URL")


def test_an_opened_directory_shows_around_what_the_private_home_already_has(site, project):
    write(Path.home(), {".tool/theirs": "theirs ", ".tool/settings": "real"})
    project.user_settings(sandbox={"readable": ["~/.tool"]})
    with site(needs=Needs(home_files={".tool/settings": b"ours"})) as opened:
        done = opened.run(["bash", "-c", "cat ~/.tool/theirs ~/.tool/settings"], 120, bool)
    assert done.output == "theirs ours"
    assert (Path.home() / ".tool/settings").read_text() == "real"


def test_a_failed_job_s_log_names_the_wall(project):
    script = "set -u; echo $MINE_TOKEN"
    project.run("job", "start", "--key", "k", "--", "bash", "-c", script, env=TOKEN)
    project.run("job", "wait", "k", exit=None)
    assert project.run("job", "logs", "k").stdout.endswith("allow --variable MINE_TOKEN\n")


@pytest.mark.parametrize("ending", ["", "| tail; echo BLOCKED: no data"])
def test_a_worker_s_wall_shows_in_run_status_and_history(project, tmp_path, ending):
    write(tmp_path, {"data": "x"})
    script = f"cat {tmp_path}/data 2>&1 {ending}"
    project.archetype("worker", provider="command", command=["bash", "-c", script])
    command = f"keiyaku allow --read {tmp_path}/data"
    done = project.run("run", "--objective", "Read", "--check", "test -f answer", exit=1)
    assert command in done.stderr
    assert command in done.stdout
    (worker,) = project.json("ls", "aku/")["rows"]
    assert len(worker["walls"]) == 1
    assert command in project.run("status", worker["id"]).stdout
    assert command in project.run("history", worker["id"]).stdout


def test_status_shows_the_whole_cause_of_a_failure(project):
    script = "seq 300 >&2; echo the very $((6 * 7))nd cause >&2; exit 1"
    project.archetype("worker", provider="command", command=["bash", "-c", script])
    project.run("run", "--objective", "Fail", "--check", "test -f answer", exit=1)
    (worker,) = project.json("ls", "aku/")["rows"]
    assert worker["walls"] == []
    assert "the very 42nd cause" in project.run("status", worker["id"]).stdout


def test_a_check_s_wall_is_told_at_once_and_for_a_redirection_too(backend, project, tmp_path):
    (tmp_path / "out").mkdir()
    contract = verified(project, f"echo x > {tmp_path}/out/new").commit({"a": ""})
    progress = project.run("deliver", contract.id, exit=1).stderr
    assert f"keiyaku allow --write {tmp_path}/out" in progress
