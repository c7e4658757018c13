"""Only a browser that has followed the link gets in, and the link is given to nobody else."""

import json
import re
import signal
import socket
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import requests

from keiyaku import Tasks, World
from keiyaku.akuma.supervisor.mailbox import MAILBOX_VARIABLE
from keiyaku.api.operation import Session
from keiyaku.web import guard, live
from support.browser import Site, serve
from support.contracts import Bound
from support.project import wait_until, write


def test_a_request_needs_the_cookie_our_host_and_our_origin(project):
    with serve(project) as site:
        prefix = site.prefix
        for _ in range(2):
            assert requests.get(site.link).url == site.url()
        entry = site.request("GET", f"/?{urlsplit(site.link).query}")
        attributes = entry.headers["Set-Cookie"].split("; ")[1:]
        assert sorted(attributes) == ["HttpOnly", f"Path={prefix[:-1]}", "SameSite=lax"]

        wrong_cookie = site.cookie[:-1] + "é"
        strangers = [
            site.request("GET", path, Cookie=wrong_cookie)
            for path in ("/", "/?token=", "/?token=%C3%A9", "/?code=", prefix, f"{prefix}events")
        ]
        for host in ("example.invalid", "localhost.example.invalid", "127.0.0.1:1@x", ""):
            strangers.append(site.request("GET", prefix, Cookie=site.cookie, Host=host))
        assert {response.status for response in strangers} == {403}
        for path in (
            "/static/missing",
            "/static/../guard.py",
            "/static/%00",
            f"/static/..{prefix}",
        ):
            strangers.append(site.request("GET", path))
            assert strangers[-1].status == 404
        for response in strangers:
            assert prefix[1:-1] not in response.text + str(response.headers)
        assert "This page needs its link" in strangers[0].text
        for host in ("localhost:1", "[::1]:8400", "127.0.0.1"):
            assert site.request("GET", prefix, Cookie=site.cookie, Host=host).status == 200

        missing = site.get("nothing")
        assert missing.status == 404 and "There is no such page" in missing.text
        for response in (entry, missing, site.get(), *strangers):
            assert {name: response.headers[name] for name in guard.HEADERS} == guard.HEADERS

        def post(**headers):
            return site.request("POST", f"{prefix}answer", Cookie=site.cookie, **headers).status

        assert post() == 403
        for origin in ("null", "http://127.0.0.1:1", "http://127.0.0.1", f"{site.origin}0"):
            assert post(Origin=origin) == 403
        assert post(Origin=site.origin, Content_Length=guard.MOST_BODY_BYTES + 1) == 413
        assert post(Origin=site.origin, Transfer_Encoding="chunked") == 411

        # Without scripts, a refusal is a page that gives back what was typed.
        refused = site.post(
            "answer", contract="kei/none", text="<i>mine</i> \x1b[2J\u202e" + "x" * 2_000_000
        )
        assert refused.status == 409
        assert "&lt;i&gt;mine&lt;/i&gt; \\x1b[2J\\u202e" in refused.text

        (listener,) = [
            each
            for each in psutil.Process(site.process.pid).net_connections()
            if each.status == "LISTEN"
        ]
        assert listener.laddr.ip == "127.0.0.1"

        stream = HTTPConnection("127.0.0.1", site.port, timeout=60)
        stream.request("GET", f"{prefix}events?seen=0", headers={"Cookie": site.cookie})
        lines = stream.getresponse()
        Tasks.of(World.at(project.root)).add("New")
        assert next(line for line in lines if line.startswith(b"data")) == b'data: ["task/new"]\n'
        site.process.send_signal(signal.SIGINT)
        assert lines.read().strip() == b""  # It is ended in good order, and not cut off.
        assert site.process.wait(10) == 0


def test_the_browser_is_opened_with_a_code_that_works_once_and_no_sandbox_reads(
    project, tmp_path, backend
):
    opened = tmp_path / "opened"
    program = tmp_path / "browser"
    program.write_text(f'#!/bin/sh\n(echo "$1"; env) > {opened}.new; mv {opened}.new {opened}\n')
    program.chmod(0o755)
    process = project.start("--json", "web", env={"BROWSER": str(program)})
    try:
        site = Site(process, json.loads(process.stdout.readline())["url"])
        wait_until(opened.exists)
        page = Path(opened.read_text().splitlines()[0].removeprefix("file://"))
        (link,) = re.findall(r'url=(.*)">', page.read_text())
        assert link.partition("code=")[2] not in opened.read_text()
        Bound(project, check=f"! cat {page}").commit({"a": ""}).deliver()
        assert requests.get(link).url == site.url()
        assert requests.get(link).status_code == 403
    finally:
        process.send_signal(signal.SIGINT)
        rest = "".join(process.communicate(timeout=20))
    token = site.link.partition("token=")[2]
    assert token not in rest
    assert not page.exists()
    for path in tmp_path.rglob("*"):
        assert not path.is_file() or token.encode() not in path.read_bytes(), path


def test_a_code_runs_out(monkeypatch):
    monkeypatch.setattr(guard, "CODE_SECONDS", 0)
    keys = guard.Keys()
    assert not keys.spend_code(keys.new_code())


def test_a_crash_gets_a_page_and_a_log(project, tmp_path):
    broken = "import keiyaku.board.model as model\nmodel.compose = None\n"
    write(tmp_path, {"broken/sitecustomize.py": broken})
    with serve(project, env={"PYTHONPATH": str(tmp_path / "broken")}) as site:
        response = site.get()
    (log,) = project.home.glob("crashes/*.log")
    assert response.status == 500 and str(log) in response.text
    assert response.headers["Content-Security-Policy"] == guard.POLICY
    assert "TypeError" in log.read_text()


def test_ctrl_c_does_not_wait_for_an_operation_that_hangs(project, tmp_path):
    hanging = (
        "import threading, keiyaku.board.model as model\n"
        "model.compose = lambda *_: print('begun', flush=True) or threading.Event().wait()\n"
    )
    write(tmp_path, {"hanging/sitecustomize.py": hanging})
    with serve(project, env={"PYTHONPATH": str(tmp_path / "hanging")}) as site:
        connection = HTTPConnection("127.0.0.1", site.port)
        connection.request("GET", site.prefix, headers={"Cookie": site.cookie})
        assert site.process.stdout.readline() == "begun\n"
        site.process.send_signal(signal.SIGINT)
        assert site.process.wait(10) == 0
        connection.close()


def test_a_busy_port_and_a_worker_are_refused(project, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refusal = project.json("web", "--port", taken.getsockname()[1], exit=1)
    assert refusal["error"]["code"] == "port-busy"
    refusal = project.json("web", env={MAILBOX_VARIABLE: str(tmp_path)}, exit=1)
    assert refusal["error"]["code"] == "not-allowed"


def test_a_page_is_told_what_it_missed_or_else_that_anything_may_have_changed(project):
    feed = live.Feed(Session(World.at(project.root)))
    for id in ("kei/a", "kei/c", "kei/b"):
        feed.publish({id})
    assert feed.since(1) == (3, ["kei/b", "kei/c"])
    assert feed.since(3) == (3, [])
    assert feed.since(4) == (3, ["*"])
    for _ in range(live.KEPT_BURSTS):
        feed.publish({"kei/a"})
    assert feed.since(2)[1] == ["*"]
