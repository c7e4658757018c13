"""What is particular to Pi. test_conformance.py has the rest."""

import json
import time

import pytest

from support.agents_npm import MODEL, PI, SEARCH, pi_env
from support.model import Fail, Hold, Model, Say, Shell
from support.project import wait_until, write

pytestmark = pytest.mark.agent

LOGIN_EXTENSION = """
export default (pi) => pi.registerProvider("scripted", {oauth: {
  name: "Scripted",
  login: async () => { throw new Error("no browser"); },
  refreshToken: async (login) => {
    if (login.refresh === "revoked") throw new Error("That token is spent.");
    return {refresh: `${login.refresh}+`, access: "fresh", expires: Date.now() + 864e5};
  },
  getApiKey: (login) => login.access,
}});
"""


def log_in(root, refresh, access="stale", seconds_left=-60):
    entry = {"type": "oauth", "refresh": refresh, "access": access}
    entry["expires"] = (time.time() + seconds_left) * 1000
    logins = {"scripted": entry, "other": {"type": "api_key", "key": "other-secret"}}
    write(root, {"auth.json": json.dumps(logins), "extensions/a.js": LOGIN_EXTENSION})


@pytest.mark.usefixtures("backend")
def test_a_subscription_pays_and_is_refreshed_once_outside(project, akumas, monkeypatch):
    root = project.home.parent / ".pi/agent"
    log_in(root, "refresh-secret")
    for name in "SCRIPTED_API_KEY", "OPENAI_API_KEY":
        monkeypatch.setenv(name, "metered-key")
    search = SEARCH.format(f"~/.pi/agent/auth.json {root}/auth.json")

    def step(request):
        if "PI_OFFLINE=1" in request.text:
            return Say("Done.")
        return Shell(f"{search}; echo >{root}/auth.json")

    with Model(*[step] * 4) as model:
        env = pi_env(model, project.home.parent, key=None)
        del env["SCRIPTED_API_KEY"]
        project.archetype("it", provider="pi", env=env, network="disabled")
        workers = [akumas.call("it", readonly=True) for _ in range(2)]
        messages = [worker.tell("Go.").message for worker in workers]
        assert [akumas.result(message).answer for message in messages] == ["Done.", "Done."]
    assert "Bearer fresh" in model.requests[0].headers.values()
    assert '"access": "fresh"' in model.requests[-1].text
    for words in "metered-key", "refresh-secret", "other-secret":
        assert words not in model.requests[-1].text
    assert json.loads((root / "auth.json").read_text())["scripted"]["refresh"] == "refresh-secret+"
    assert workers[0].idle().payer == "subscription login (scripted)"


def test_a_dead_login_is_refused_and_a_live_one_is_kept_fresh_through_a_turn(project, akumas):
    root = project.home.parent / ".pi/agent"
    held = Hold(Shell("true"))
    with Model(held, Say("Done.")) as model:
        project.archetype("it", provider="pi", env=pi_env(model, project.home.parent, key=None))
        log_in(root, "revoked")
        worker = akumas.call("it")
        refused = worker.ask("Go.")
        assert refused.failure == "login" and "/login" in refused.error

        log_in(root, "good", "first", seconds_left=3600)
        message = worker.tell("Again.").message
        held.wait_until_reached()
        log_in(root, "good", "first", seconds_left=120)
        (own,) = project.home.glob("workers/*/*/state/private/-agent/auth.json")
        wait_until(lambda: '"fresh"' in own.read_text())
        held.release()
        assert akumas.result(message).answer == "Done."
    assert "Bearer first" in model.requests[0].headers.values()
    assert "Bearer fresh" in model.requests[1].headers.values()


@pytest.mark.usefixtures("backend")
def test_the_users_settings_work_inside_and_the_key_stays_outside(project, akumas):
    home = project.home.parent
    extension = """
        import words from "./words.js";
        export default (pi) => pi.on("before_agent_start", (event) => (
          {systemPrompt: event.systemPrompt + words}
        ));
    """
    with Model(Shell(SEARCH.format(f"~/prompts/review.md {home}/diary.md")), Say("Done.")) as model:
        env = pi_env(model, home)
        settings = json.loads((home / PI.settings).read_text())
        settings |= {"extensions": ["~/mine/main.js"], "prompts": ["../../prompts", "~"]}
        files = {
            PI.settings: json.dumps(settings),
            "mine/main.js": extension,
            "mine/words.js": 'export default "Speak softly.";',
            "mine/package.json": '{"type": "module"}',
            "prompts/review.md": "Review it twice.",
            "diary.md": "Dear diary.",
            ".agents/skills/knots/SKILL.md": "---\nname: knots\ndescription: A bowline.\n---\n",
        }
        write(home, files)
        project.archetype("it", provider="pi", env=env)
        result = akumas.call("it", readonly=True).ask("Go.")
        assert result.answer == "Done.", result.error
    seen = model.requests[1].text
    assert "Speak softly." in seen and "Review it twice." in seen and "A bowline." in seen
    assert "made-up-key" not in seen and "Dear diary." not in seen
    assert "Bearer made-up-key" in model.requests[0].headers.values()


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
