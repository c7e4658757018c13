"""An archetype's `network`, and what a worker's child gets of it."""

import sys

import pytest

from keiyaku.akuma.store.database import WorkerStore
from support.model import Model

FETCH = "import sys, urllib.request as web; print(web.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture
def define(project):
    def define(name, network):
        project.archetype(name, provider="command", command=["sh"], network=network)

    return define


def test_a_worker_with_no_network_cannot_reach_an_opened_port(backend, project, akumas, define):
    define("closed", "disabled")
    with Model() as server:
        server.routes["/page"] = lambda _: "The page"
        project.open_port(int(server.url.rpartition(":")[2]))
        script = f"{sys.executable} -c '{FETCH}' {server.url}/page"
        assert "The page" in akumas.call("sh", readonly=True).ask(script).answer
        assert "URLError" in akumas.call("closed", readonly=True).ask(script).error


def test_a_list_of_hosts_refuses_another_by_name(backend, akumas, define):
    define("listed", ["listed.invalid"])
    result = akumas.call("listed", readonly=True).ask(
        f"{sys.executable} -c '{FETCH}' http://other.invalid/"
    )
    assert "403" in result.error


@pytest.mark.parametrize(
    ("users", "parents", "asked", "given"),
    [
        ("web", "disabled", "enabled", "disabled"),
        ("web", "disabled", ["a.invalid"], "disabled"),
        ("web", ["a.invalid"], "enabled", ("a.invalid",)),
        ("web", ["*.a.invalid"], ["x.a.invalid", "b.invalid"], ("x.a.invalid",)),
        ("web", "enabled", ["a.invalid"], ("a.invalid",)),
        ("disabled", "enabled", ["a.invalid"], "disabled"),
    ],
)
def test_a_child_gets_no_more_than_its_parent(
    project, akumas, define, users, parents, asked, given
):
    project.user_settings(sandbox={"network": users})
    define("parent", parents)
    define("child", asked)
    assert akumas.call("parent").ask("keiyaku call child").reason == "answered"
    workers = WorkerStore(akumas.session.world).all_workers()
    (child,) = [worker for worker in workers if worker.birth.parent]
    assert child.birth.archetype.network == given


@pytest.mark.parametrize("sandbox", ["ask", "off"])
def test_a_limit_is_refused_where_nothing_would_hold_it(project, define, sandbox):
    project.user_settings(sandbox=sandbox)
    define("closed", "disabled")
    error = project.json("call", "closed", exit=1)["error"]
    assert error["code"] == "cannot-confine" and "`network`" in error["message"]
