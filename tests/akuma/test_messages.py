"""call, tell, ask, wait and history, with `command` workers."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from keiyaku import Akuma, KeiyakuError, World


def test_call_returns_after_birth_and_ask_prints_only_the_answer(project, akumas):
    born = project.json("call", "echo", "--alias", "@scout")
    assert re.fullmatch(r"aku/echo/[0-9a-f]{8}", born["id"])
    assert (born["life"], born["confinement"]) == ("asleep", "confined")
    for name in born["id"], "@scout", "scout", born["id"][-8:]:
        assert project.run("ask", name, "héllo").stdout == "héllo\n"
    assert project.run("call", "echo", "-", "--wait", "1m", stdin="piped").stdout == "piped\n"
    assert project.git("status", "--porcelain") == ""


def test_a_worker_runs_where_it_was_called_or_in_its_workdir(project, akumas):
    inner = project.root / "in ner"
    inner.mkdir()
    assert project.json("call", "sh", "pwd", "--wait", "1m", cwd=inner)["answer"] == str(inner)
    answer = project.json("call", "sh", "pwd", "--wait", "1m", "--workdir", "in ner")["answer"]
    assert answer == str(inner)


def test_a_failed_turn_strands_the_worker_until_its_next_message(project, akumas):
    failed = project.json("call", "sh", "echo broken >&2; exit 7", "--wait", "1m", exit=1)
    assert failed["life"] == "stranded"
    assert "exited with 7\nbroken" in failed["error"]["message"]
    assert project.json("ask", failed["id"], "echo fine")["life"] == "asleep"


def test_a_wait_that_runs_out_stops_nothing(project, akumas, gate):
    late = project.json("call", "sh", f"{gate.script}; echo late", "--wait", "10ms", exit=124)
    assert late["life"] == "running"
    assert project.json("wait", late["id"], "--timeout", "10ms", exit=124)["life"] == "running"
    gate.open()
    assert project.json("wait", late["id"])["rows"][0]["answer"] == "late"


def test_wait_takes_any_by_default_and_globs_and_contracts(project, akumas, gate):
    slow = akumas.call("sh", gate.script, contract="kei/one")
    akumas.call("echo", "quick", contract="one")
    assert {row["life"] for row in project.json("wait", "kei/one")["rows"]} == {"running", "asleep"}
    project.run("wait", "aku/*/*", "--all", "--timeout", "10ms", exit=124)
    gate.open()
    assert project.json("wait", "aku/*/*", "--all")["total"] == 2
    assert slow.status().life == "asleep"


def test_messages_sent_as_turns_end_arrive_once_and_in_order(project, akumas):
    worker = akumas.call("sh")
    for number in range(200):
        receipt = worker.tell(f"echo {number} >> seen")
        if number % 40 == 0:
            worker.idle()  # The next one meets a supervisor on its way out.
        elif number % 2:
            assert akumas.result(receipt.message).reason == "answered"
    assert worker.idle().turns == 200
    assert (project.root / "seen").read_text().split() == list(map(str, range(200)))


def test_racing_askers_each_get_their_own_answer(akumas):
    worker = akumas.call("echo")
    prompts = [f"prompt {number}" for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert [result.answer for result in pool.map(worker.ask, prompts)] == prompts


def test_a_mistyped_recipient_gets_near_names_and_nothing_is_stored(project, akumas):
    worker = akumas.call("echo", alias="@scout")
    error = project.json("tell", "@scuot", "hello", exit=1)["error"]
    assert (error["code"], error["hint"]) == ("unknown-akuma", "did you mean @scout?")
    assert (worker.status().pending, worker.status().turns) == (0, 0)


def test_large_prompts_and_answers_and_a_stdin_that_never_closes(project, akumas):
    prompt = "é" * 500_000
    assert project.run("call", "echo", "-", "--wait", "1m", stdin=prompt).stdout == prompt + "\n"
    worker = akumas.call("sh")
    assert worker.ask("head -c 10000000 /dev/zero | tr '\\0' x").answer == "x" * 10_000_000
    assert len(str(worker.status())) + len(str(worker.history())) < 5000
    argv = ["keiyaku", "-C", project.root, "ask", worker.id, "echo heard"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as asking:
        assert asking.stdout.read() == b"heard\n"


def test_a_worker_never_starts_once_its_directory_is_gone(project, akumas, gate, signals, tmp_path):
    (tmp_path / "work").mkdir()
    worker = akumas.call("sh", gate.script, workdir=tmp_path / "work")
    queued = worker.tell(f"bash -c '{signals.command('ran')}'")
    gate.reached()
    shutil.rmtree(tmp_path / "work")
    assert project.json("tell", worker.id, "true", exit=1)["error"]["code"] == "no-directory"
    gate.open()
    assert "is gone" in akumas.result(queued.message).error
    assert "ran" not in signals.seen


def test_a_key_returns_the_first_result_and_starts_nothing(project, akumas, gate):
    with ThreadPoolExecutor(4) as pool:
        calls = pool.map(lambda _: akumas.call("sh", "echo a >> log", key="k").id, range(4))
    (name,) = set(calls)
    worker = Akuma.select(World.at(project.root), name)
    assert worker.ask(f"{gate.script}; echo b | tee -a log", key="q", timeout=0).reason == "timeout"
    gate.open()
    assert worker.ask("echo other", key="q").answer == "b"
    assert project.run("ask", name, "echo other", "--key", "q").stdout == "b\n"
    assert (project.root / "log").read_text() == "a\nb\n"


def test_an_interrupt_ends_the_turn_in_progress_and_no_other(akumas, gate):
    worker = akumas.call("sh")
    stuck, queued = worker.tell(gate.script), worker.tell("echo queued")
    gate.reached()
    assert worker.ask("echo next", interrupt=True).answer == "next"
    assert akumas.result(stuck.message).failure == "interrupted"
    assert akumas.result(queued.message).answer == "queued"


def test_an_alias_moves_to_the_newest_worker(akumas):
    old, new = akumas.call("echo", alias="@a"), akumas.call("echo", alias="a")
    assert (akumas.select("@a").id, old.status().alias) == (new.id, None)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["call", "echo", "--wait", "1s"], "no-prompt"),
        (["call", "echo", "--schema", "schema.json"], "no-prompt"),
        (["call", "echo", " "], "no-prompt"),
        (["call", "echo", "--alias", "a b"], "bad-alias"),
        (["call", "echo", "--allowed", "contract.reveiw"], "unknown-action"),
        (["call", "echo", "--workdir", "nowhere"], "no-directory"),
        (["call", "ehco"], "unknown-archetype"),
        (["tell", "@a", "hello", "--wait", "1s"], "use-ask"),
        (["tell", "@a", "hello", "--schema", "schema.json"], "use-ask"),
    ],
)
def test_refusals_come_before_birth(project, akumas, arguments, code):
    (project.root / "schema.json").write_text("{}")
    assert project.json(*arguments, exit=1)["error"]["code"] == code
    assert akumas.ls().total == 0


def test_a_prompt_past_the_limit_is_refused(akumas):
    with pytest.raises(KeiyakuError, match="limit of 8 MiB"):
        akumas.call("echo", "x" * (8 << 20) + "x")


def test_history_pages_through_turns_and_status_and_ls_show_the_worker(project, akumas):
    worker = akumas.call("echo", alias="@log")
    for prompt in "one", "two", "\x1b[31mthree":
        worker.ask(prompt)

    def turns(*options):
        return [row["id"] for row in project.json("history", "@log", *options)["rows"]]

    assert turns() == ["turn/1", "turn/2", "turn/3"]
    assert turns("--before", 3, "--limit", 1) == turns("--since", 1, "--limit", 1) == ["turn/2"]
    assert project.run("history", "@log", "--last").stdout == "three\n"
    assert "> two\n  $ cat\n  < two" in project.run("history", "@log", "--id", "turn/2").stdout
    assert "2 more turns" in project.run("history", "@log", "--limit", 1).stdout
    assert project.run("status", "@log").stdout.startswith(f"{worker.id} @log is asleep\n")
    assert json.loads(project.run("ls", "aku/", "--json").stdout)["rows"][0]["id"] == worker.id
    assert project.json("ls", "aku/sh/*")["total"] == 0


@pytest.mark.parametrize("sandboxed", [True, False])
def test_the_environment_is_passed_on_less_markers_and_never_stored(project, akumas, sandboxed):
    if not sandboxed:
        project.user_settings(sandbox="off")
    env = {"A_SETTING": "made-up-secret", "CLAUDECODE": "1", "CODEX_THREAD_ID": "t"}
    script = 'echo "${#A_SETTING}[$CLAUDECODE$CODEX_THREAD_ID]"'
    asked = project.json("call", "sh", script, "--wait", "1m", env=env)
    assert asked["answer"] == "14[]"
    akumas.idle(asked["id"])
    stored = [path for path in (project.root / ".git/keiyaku").rglob("*") if path.is_file()]
    found = subprocess.run(["grep", "-ls", "made-up-secret", *stored], capture_output=True)
    assert stored and found.stdout == b""
