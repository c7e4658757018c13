"""Tokens are priced by the archetype, or by the model's list price, if the agent gives no cost."""

import socket
import subprocess
import sys

import pytest

from keiyaku import Contracts, World
from keiyaku.akuma.model import prices
from keiyaku.akuma.model.events import Usage
from keiyaku.akuma.model.records import Archetype, Birth, Price
from keiyaku.akuma.store import budgets, costs, turns
from keiyaku.akuma.store.database import WorkerStore
from support.contracts import document

SONNET = (
    "claude-sonnet-4-20250514"  # $3 in, $15 out, $0.30 to read the cache and $3.75 to write it.
)
CACHED = Usage(100_000, 1000, cache_read_tokens=80_000, cache_write_tokens=10_000)
LIST_PRICE = 0.03 + 0.015 + 0.024 + 0.0375


def archetype(**keys):
    return Archetype(name="w", provider="api", **keys)


@pytest.mark.parametrize(
    ("keys", "usd"),
    [
        ({"model": SONNET}, LIST_PRICE),
        ({"model": f"anthropic/{SONNET}"}, LIST_PRICE),
        ({"model": SONNET, "base_url": "http://127.0.0.1:1/v1"}, LIST_PRICE),
        ({"model": SONNET, "price": Price(1, 10)}, 0.11),
        ({"price": Price(1, 10, cache_read=0, cache_write=2)}, 0.04),
        ({"model": "nobody/knows-this"}, None),
        ({}, None),
    ],
)
def test_tokens_are_priced_with_no_network(keys, usd, monkeypatch):
    monkeypatch.setattr(
        socket.socket, "connect", lambda *_: pytest.fail("it went online"), raising=False
    )
    assert prices.of(CACHED, archetype(**keys)) == pytest.approx(usd)


def test_costs_are_shown_for_workers_and_contracts_and_an_unknown_model_still_spends_a_budget(
    project,
):
    world = World.at(project.root)
    Contracts.of(world).bind(document("It"))
    store = WorkerStore(world)

    def spend(usage, **keys):
        id = store.new_id("w")
        place = str(project.root)
        birth = Birth(
            archetype=archetype(**keys),
            workdir=place,
            actions=(),
            mode="confined",
            contract="kei/it",
            budget_usd=9,
        )
        store.add(id, birth, "")
        turns.record(store, id, 1, usage)
        worker = store.worker(id)
        return costs.of_worker(worker), budgets.tightest(store, worker).spent_usd

    assert spend(Usage(100_000, 1000, 2.0), model=SONNET) == (costs.Cost(2.0), 2.0)
    assert spend(CACHED, model="unknown") == (costs.Cost(None), pytest.approx(0.525))
    assert spend(CACHED, price=Price(0, 0)) == (costs.Cost(0, estimated=True), 0)
    assert spend(Usage(100_000, 0, 0.0, model=SONNET))[1] == pytest.approx(0.3)

    assert "cost: ~$2.30" in project.run("status", "kei/it").stdout
    assert project.run("ls", "kei/").stdout.split() == ["kei/it", "~$2.30", "open"]
    assert "~$2.30" in project.run("status").stdout
    assert {"$2.00", "~$0.30"} <= set(project.run("ls", "aku/").stdout.split())


def test_the_table_of_prices_is_not_loaded_until_there_are_tokens_to_price():
    script = "import sys, keiyaku.processes.supervisor, keiyaku.cli.akuma; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
