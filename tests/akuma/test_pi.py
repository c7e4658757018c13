"""What is particular to Pi. test_conformance.py has the rest."""

import json
import time

import pytest

from support.agents_npm import MODEL, PI, pi_env
from support.model import Fail, Hold, Model, Say, Shell
from support.project import write

pytestmark = pytest.mark.agent

LOGIN_EXTENSION = """
export default (pi) => pi.registerProvider("scripted", {oauth: {
  name: "Scripted",
  login: async () => { throw new Error("no browser"); },
  refreshToken: async () => ({refresh: "second", access: "fresh", expires: Date.now() + 864e5}),
  getApiKey: (login) => login.access,
}});
"""


def test_a_subscription_pays_and_its_refresh_reaches_the_user(project, akumas, monkeypatch):
    root = project.home.parent / ".pi/agent"
    stale = {"type": "oauth", "refresh": "first", "access": "stale", "expires": 1}
    write(root, {"auth.json": json.dumps({"scripted": stale}), "extensions/a.js": LOGIN_EXTENSION})
    for name in "SCRIPTED_API_KEY", "OPENAI_API_KEY":
        monkeypatch.setenv(name, "metered-key")
    with Model(Shell("env"), Say("Done.")) as model:
        env = pi_env(model, project.home.parent, key=None)
        del env["SCRIPTED_API_KEY"]
        project.archetype("it", provider="pi", env=env)
        worker = akumas.call("it")
        assert worker.ask("Go.").answer == "Done."
    assert "Bearer fresh" in model.requests[0].headers.values()
    assert "PI_OFFLINE=1" in model.requests[1].text and "metered-key" not in model.requests[1].text
    assert json.loads((root / "auth.json").read_text())["scripted"]["refresh"] == "second"
    assert worker.idle().payer == "subscription login (scripted)"


def test_large_texts_pass_through_the_archetypes_own_endpoint(project, akumas, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", "other-key")
    large = "word\N{LINE SEPARATOR}" * 1_500_000
    with Model() as usual, Model(Say(large)) as other:
        keys = {"baseUrl": f"{other.url}/v1", "apiKeyEnv": "OTHER_API_KEY", "model": MODEL}
        project.archetype("it", provider="pi", env=pi_env(usual, project.home.parent), **keys)
        assert akumas.call("it").ask("long " * 200_000).answer == large
    assert "Bearer other-key" in other.requests[0].headers.values()


def test_a_steer_outlives_an_interruption_and_a_lost_file_is_an_error(project, akumas):
    held = Hold(Say("Never heard."))
    with Model(held, Say("Heard."), Say("Heard.")) as model:
        worker = akumas.call(PI.define(project, model), "One.")
        held.wait_until_reached()
        worker.tell("Two.")
        assert worker.ask("Three.", interrupt=True).answer == "Heard."
        worker.idle()
        assert [model.requests[-1].text.count(words) for words in ("Two.", "Three.")] == [1, 1]

        worker.kill()
        next(project.home.rglob("pi-conversation.jsonl")).unlink()
        assert worker.ask("Four.").failure == "resume"


def test_an_empty_account_is_not_retried_and_a_limit_pauses(project, akumas):
    empty = Fail(429, "No money.", {"code": "insufficient_quota"})
    with Model(empty, Fail(429, "Rate limit reached. Try again in 1 hour.")) as model:
        worker = akumas.call(PI.define(project, model))
        assert worker.ask("Go.").failure == "billing"
        pause = worker.ask("Again.").pause
    assert (pause.kind, pause.until) == ("usage-limit", pytest.approx(time.time() + 3600, abs=120))
