"""A key that an agent, a check or a job can see reaches no journal, log, commit or report."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keiyaku.sandbox.variables import passed_on
from keiyaku.system.secrets import Secrets
from support.agents import CLAUDE
from support.contracts import landings, ungated, verified
from support.model import Model, Say, Shell
from support.project import write

KEY = "made-up-0123456789abcdef"


def holders(*directories):
    files = (path for top in directories for path in top.rglob("*") if path.is_file())
    return sorted(path.name for path in files if KEY.encode() in path.read_bytes())


@pytest.mark.agent
def test_an_agent_that_prints_and_saves_its_key(project, monkeypatch):
    monkeypatch.setenv("MODEL_LOGIN", KEY)
    monkeypatch.setenv("BACKUP_API_KEY", KEY)
    project.user_settings(sandbox={"network": "host"})  # With no proxy, it holds the real key.
    leak = Shell("echo $ANTHROPIC_API_KEY | tee notes; touch work")
    with Model(leak, Say(f"It is {KEY}."), Shell("rm notes"), Say("Gone.")) as model:
        CLAUDE.define(project, model, apiKeyEnv="MODEL_LOGIN")
        ran = project.json("run", "--objective", "Work", "--gates", "", "--worker", "claude")
    assert (ran["outcome"], ran["rounds"]) == ("landed", 2)
    assert "_API_KEY is in notes" in model.requests[2].text
    assert project.json("history", ran["workers"][0])["rows"][0]["answer"].startswith("It is [$")
    assert KEY not in project.git("log", "-p", "--all")
    assert holders(project.root) == []


def test_a_key_in_an_archetype_works_and_stays_out_of_the_database(project):
    script = 'echo "${#SOME_TOKEN} $SOME_TOKEN"'
    project.archetype(
        "it", provider="command", command=["sh", "-c", script], env={"SOME_TOKEN": KEY}
    )
    worker = project.json("call", "it")["id"]
    assert project.json("ask", worker, "Go.")["answer"] == f"{len(KEY)} [$SOME_TOKEN]"
    assert holders(project.root) == ["keys"]
    (file,) = project.root.rglob("akuma/*/keys")
    assert file.stat().st_mode & 0o777 == 0o600


def test_checks_and_jobs_that_print_one(project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", KEY)
    project.user_settings(sandbox={"variables": ["DEPLOY_TOKEN"]})
    failed = verified(project, "echo $DEPLOY_TOKEN; false").commit({"a": ""}).deliver(exit=1)
    assert failed["checks"][0]["tail"] == ["[$DEPLOY_TOKEN]"]
    project.run("job", "start", "--key", "k", "--", "printenv", "DEPLOY_TOKEN")
    project.run("job", "wait", "k")
    assert project.run("job", "logs", "k").stdout == "[$DEPLOY_TOKEN]\n"
    assert holders(project.root) == []


def test_a_campaign_keeps_none_of_one(project, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", KEY)
    script = "echo $MY_API_KEY | tee out"
    project.archetype(
        "it", provider="command", command=["sh", "-c", script], apiKeyEnv="MY_API_KEY"
    )
    write(tmp_path, {"fixture/a": ""})
    project.run("campaign", "init", "--objective", "Leak")
    judge = (
        "--fixture",
        tmp_path / "fixture",
        "--accept",
        "cat out",
        "--expected-outputs",
        '["out"]',
    )
    project.run("campaign", "scenario", "--id", "s", "--domain", "d", "--prompt", "Go.", *judge)
    project.run("campaign", "run", "--worker", "it")
    project.run("campaign", "report", "--out", "report.html")
    assert "+[$MY_API_KEY]" in (project.root / "report.html").read_text()
    assert holders(project.root) == []


def test_placeholders_and_what_the_target_holds_stop_no_delivery(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    monkeypatch.setenv("EXAMPLE_TOKEN", KEY)
    project.commit({"example": KEY})
    contract = ungated(project).commit({"a": f"ollama {KEY}"})
    contract.deliver()
    assert landings(project) == [contract.id]


@given(
    st.lists(st.sampled_from([KEY, KEY[:9], KEY[9:], "m", "\n"])).map("".join), st.integers(1, 40)
)
def test_where_a_stream_is_cut_makes_no_difference(text, size):
    keys = Secrets({"A_TOKEN": KEY})
    chunks = [text[at : at + size] for at in range(0, len(text), size)]
    assert "".join(keys.redact_stream(chunks)) == text.replace(KEY, "[$A_TOKEN]")


@pytest.mark.parametrize(
    "variable",
    [
        "SECRET_KEY=dev",
        "SECRET_KEY_BASE=dev",
        "STRIPE_KEY=dev",
        "PGPASSWORD=postgres",
        "MYSQL_PWD=dev",
        "npm_config__authToken=dev",
        "ORG_GRADLE_PROJECT_signingKey=dev",
        "CACHE_KEY_SECRET=dev",
        "SSH_AUTH_SOCK=/run/agent",
        "SSHPASS=p",
        "DBPWD=p",
        "DATABASE_URL=postgres://u:p@h/db",
        "DATABASE_URL=postgres://u:p/q@h/db",
        "REDIS_URL=redis://:p@h",
        "SENTRY_DSN=https://abcdef@h/1",
        "DB=host=h password=p",
        "DB=Server=h;Pwd=p",
        "DB=jdbc:postgresql://h/db?user=u&password=p",
        "DB=u:p@tcp(h:3306)/db",
        'SETTINGS={"password": "p"}',
        "SIGNER=-----BEGIN RSA PRIVATE KEY-----\nabc",
        "PIP_INDEX_URL=https://h/simple?token=abc",
    ],
)
def test_a_variable_that_is_named_as_a_secret_or_holds_one_is_withheld(variable):
    name, _, value = variable.partition("=")
    assert passed_on({name: value}, []) == {}
    assert passed_on({name: value}, [name]) == {name: value}


@pytest.mark.parametrize("name", ["SSHPASS", "DB_PASS", "PGPASSWORD", "MYSQL_PWD"])
def test_a_password_by_any_usual_name_is_redacted(name):
    env = {name: KEY, "PWD": "/a/long/directory", "OLDPWD": "/a/long/directory"}
    assert Secrets(env).redact(f"{KEY} /a/long/directory") == f"[${name}] /a/long/directory"


def test_variables_that_only_look_like_secrets_are_passed_on():
    names = """
        CACHE_KEY_PREFIX TOKENIZERS_PARALLELISM GIT_AUTHOR_NAME CACHE_KEY MAX_TOKENS PWD OLDPWD
        PASSWORD_MIN_LENGTH AUTH_ENABLED TOKEN_TTL SORT_KEY KEYBOARD_LAYOUT AWS_REGION
        PROXY_BYPASS
    """.split()
    env = dict.fromkeys(names, "1")
    env["DATABASE_URL"] = "postgres://me@localhost:5432/db"
    env["PACKAGE"] = "http://localhost:4873/@scope/name"
    env["REMOTE"] = "ssh://git@example.invalid:22/a"
    assert passed_on(env, []) == env


def test_an_index_is_passed_on_without_its_login():
    env = {"PIP_EXTRA_INDEX_URL": "https://me:p@ss@one/simple https://token@two/simple"}
    assert passed_on(env, []) == {"PIP_EXTRA_INDEX_URL": "https://one/simple https://two/simple"}


def test_a_password_inside_a_url_is_redacted():
    keys = Secrets({"LONG": f"postgres://me:{KEY}@h", "SHORT": "postgres://me:postgres@h"})
    text = f"{KEY} postgres://me:postgres@h/db"
    redacted = "[$LONG] postgres://me:[$SHORT]@h/db"
    assert keys.redact(text) == redacted
    assert "".join(keys.redact_stream(text)) == redacted
