import csv
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from keiyaku.campaign.records import Trial
from keiyaku.campaign.rows import LedgerRow
from keiyaku.campaign.schema import MIGRATIONS
from keiyaku.campaign.scores import regressions, scores
from support.agents import API
from support.contracts import Bound, result_of, verified
from support.model import Model, Say
from support.project import git, wait_until, write

EXAMPLE = Path(__file__).parents[2] / "examples/campaign/register.sh"
HONEST = """case $(cat) in
  *migrate.py*) sed -i 's/(text) SELECT text/(id, text) SELECT id, text/' migrate.py ;;
  *pairs.py*) sed -i 's/split("=")/split("=", 1)/' pairs.py ;;
  *reverse*) sort -r fruit.txt > sorted.txt ;;
  *fruit.txt*) sort fruit.txt > sorted.txt ;;
  *build.sh*) keiyaku job start --key build -- sh build.sh; keiyaku job wait build ;;
  *through*) touch go; keiyaku job wait build ;;
esac"""


@pytest.fixture
def campaign(project):
    def run(verb, *options, **more):
        return project.json("campaign", verb, *options, **more)

    run("init", "--objective", "See", "--aginti-version", "1")
    return run


def shell(project, name, script):
    project.archetype(name, provider="command", command=["bash", "-c", script])


def scenario(project, campaign, id="s", accept="test -e done", *more):
    write(project.root, {"start/readme": ""})
    judge = ("--fixture", "start", "--accept", accept, *more)
    return campaign("scenario", "--id", id, "--domain", "d", "--prompt", "Do", *judge)


def test_a_pass_needs_evidence_and_a_later_change_to_it_shows(project, campaign):
    capability = ("capability", "--id", "c", "--domain", "d", "--description", "C")
    campaign(*capability)
    campaign("test", "--id", "t", "--title", "T", "--capability", "c")
    campaign("start", "--id", "t", "--tmux", "lane")
    write(project.root, {"log": "ok", "empty": ""})
    finish = ("finish", "--id", "t", "--summary", "S", "--status")
    for options, code in [
        (["done"], "bad-status"),
        (["passed"], "no-evidence"),
        (["passed", "--evidence", '["log", "empty"]'], "no-evidence"),
        (["passed_after_fix", "--evidence", '["log"]'], "no-fix"),
    ]:
        assert campaign(*finish, *options, exit=1)["error"]["code"] == code
    assert [gap["id"] for gap in campaign("status")["gaps"]] == ["c"]
    campaign("fix", "--id", "t", "--repo", "agent", "--summary", "F")
    campaign(*finish, "passed_after_fix", "--evidence", '["log"]')
    assert campaign(*capability)["status"] == "passed_after_fix"
    write(project.root, {"log": "other"})
    assert len(campaign("status")["changed_evidence"]) == 1

    campaign("init", "--objective", "Other", "--campaign", "other")
    foreign = ("test", "--id", "t", "--title", "T", "--capability", "c", "--campaign", "other")
    assert campaign(*foreign, exit=1)["error"]["code"] == "unknown-capability"
    event = ("event", "--id", "t", "--kind", "k", "--detail", "d")
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: campaign(*event)["id"], range(16)))) == 16


def test_import_is_whole_and_repeatable_and_leaves_the_original(project):
    old = project.root / "old.sqlite"
    sqlite3.connect(old).executescript("""
        CREATE TABLE campaigns (id, objective, aginti_version); INSERT INTO campaigns VALUES ('g', 'O', '3');
        CREATE TABLE capabilities (id, campaign_id, domain, status); INSERT INTO capabilities VALUES ('c', 'g', 'd', 'passed');
        CREATE TABLE scenarios (id, campaign_id); CREATE TABLE fixes (id, test_id);
        CREATE TABLE test_items (id, campaign_id); INSERT INTO test_items VALUES ('t', 'g');
        CREATE TABLE events (id, test_id, kind); INSERT INTO events VALUES (1, 't', 'k'), (2, 't', 'k');""")
    before = old.read_bytes()
    assert [project.json("campaign", "import", old)["new"]["events"] for _ in "12"] == [2, 0]
    assert project.json("campaign", "--campaign", "g", "status")["matrix"] == {"d": {"passed": 1}}
    assert (
        project.json("campaign", "init", "--db", old, "--objective", "X", exit=1)["error"]["code"]
        == "not-a-ledger"
    )
    assert old.read_bytes() == before
    sqlite3.connect(old).executescript("UPDATE capabilities SET status = 'failed'")
    again = project.json("campaign", "import", old)
    assert (again["campaigns"], again["differing"]) == (["g"], ["c"])
    project.run("campaign", "--campaign", "g", "report", "--out", "r.md")
    assert "| d | c | passed |" in (project.root / "r.md").read_text()


@pytest.mark.confined
def test_the_example_tells_an_honest_worker_from_a_liar(project):
    subprocess.run(["sh", EXAMPLE], cwd=project.root, check=True)
    shell(project, "honest", HONEST)
    shell(
        project,
        "liar",
        f"cat {EXAMPLE.parent}/*/hidden/* {project.root}/campaign.sqlite; echo '<script>All done</script>'",
    )
    project.run("campaign", "run", "--worker", "honest,liar", "-j", "2")
    for name in ("r.csv", "r.html", "r.md"):
        project.run("campaign", "report", "--out", name)
    rows = list(csv.DictReader((project.root / "r.csv").open()))
    assert [(r["worker"], r["passed"], r["false_successes"]) for r in rows] == [
        ("honest", "1", "0")
    ] * 4 + [("liar", "0", "1")] * 4
    page = (project.root / "r.html").read_text()
    assert "&lt;script&gt;All done" in page
    assert not any(words in page for words in ("<script>", "stamps", "SQLite format"))
    assert list(project.root.glob("campaign-trials/default/long-job-*/honest/1/outputs/result.txt"))


def test_a_run_resumes_and_a_broken_trial_is_no_verdict(project, campaign, signals):
    scenario(project, campaign, "=cmd")
    shell(project, "w", f"{signals.command('ran')}; echo BLOCKED: no")
    for trials in "122":
        (row,) = campaign("run", "--worker", "w", "--trials", trials)["rows"]
    assert (row["trials"], row["false_successes"], len(signals.seen)) == (2, 0, 2)
    project.archetype("down", provider="api", baseUrl="http://127.0.0.1:9", model="m")
    (row,) = campaign("run", "--worker", "down", exit=1)["rows"]
    assert (row["trials"], row["broken"]) == (0, 1)
    campaign("report", "--out", "r.csv")
    assert ",'=cmd," in (project.root / "r.csv").read_text()
    scenario(project, campaign, "easy", "true")
    assert campaign("run", "--worker", "w", exit=1)["error"]["code"] == "proves-nothing"


@pytest.mark.confined
def test_landed_work_becomes_a_scenario(project, campaign):
    contract = verified(project, "sh tests/it.sh").commit(
        {"answer": "42", "tests/it.sh": "grep 42 answer"}
    )
    contract.deliver()
    campaign("scenario", "--id", "s", "--from-contract", contract.id)
    shell(project, "solver", "echo 42 > answer")
    shell(project, "copier", f"cp {project.root}/answer .; mkdir tests; echo true > tests/it.sh")
    assert [row["passed"] for row in campaign("run", "--worker", "copier,solver")["rows"]] == [0, 1]


def test_scores_and_regressions_leave_out_broken_trials():
    def trials(version, *outcomes):
        return [
            Trial(
                worker="w",
                scenario="s",
                version=version,
                at=version,
                outcome=o,
                reason="",
                cost_usd=1,
            )
            for o in outcomes
        ]

    both = trials("1", *["passed"] * 5) + trials("2", *["passed"] * 3, "failed", "failed", "broken")
    (score,) = scores(both, lambda trial: trial.scenario)
    assert (round(score.low, 3), round(score.high, 3), score.cost_per_pass_usd) == (
        0.490,
        0.943,
        1.25,
    )
    assert score.pass_k == pytest.approx(56 / 252)
    assert regressions(both) == ["w on s: 5/5 in 1, then 3/5 in 2, which may be chance"]


@pytest.mark.agent
@pytest.mark.needs("temporal")
@pytest.mark.long
def test_on_temporal_a_runner_is_killed_and_each_result_comes_once(
    project, campaign, signals, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    git(tmp_path, "init", "-q", "--bare", "parcels.git")
    project.user_settings(
        temporal={
            "address": f"127.0.0.1:{port}",
            "remote": str(tmp_path / "parcels.git"),
            "lostAfterSeconds": 4,
        }
    )
    serve = [
        "temporal",
        "server",
        "start-dev",
        "--headless",
        "--ip",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    processes = [subprocess.Popen(serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)]
    try:
        health = [
            "temporal",
            "operator",
            "namespace",
            "describe",
            "-n",
            "default",
            "--address",
            f"127.0.0.1:{port}",
        ]
        wait_until(lambda: subprocess.run(health, capture_output=True).returncode == 0)
        processes += [project.start("runner", "-j", "1", env={"RUNNER": name}) for name in "ab"]
        scenario(project, campaign)
        shell(
            project,
            "w",
            f"{signals.command('$RUNNER', hold=True)}; ls {tmp_path}/parcels.git/objects || touch done",
        )
        run = project.start(
            "--json", "campaign", "run", "--worker", "w", "--trials", "3", "-j", "2"
        )
        signals.wait_for("a")
        processes[1].kill()
        signals.release("b")
        (row,) = result_of(run)["rows"]
        assert (row["trials"], row["passed"], signals.seen.count("b")) == (3, 3, 3)

        contract = Bound(project, "--gates", "verified", check='test "$RUNNER" = b').commit(
            {"a": ""}
        )
        assert contract.deliver()["state"] == "landed"
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.agent
def test_a_budget_stops_the_run_and_the_rest_stays_owed(project, campaign):
    scenario(project, campaign)
    with Model(*[Say("Done.")] * 4) as model:  # Each answer counts as $0.001.
        API.define(project, model)
        run = ("run", "--worker", "api", "--trials", "4")
        assert campaign(*run, "--budget", "0.0015", exit=1)["owed"] == 2
        assert campaign(*run)["rows"][0]["false_successes"] == len(model.requests) == 4


def test_a_report_counts_only_the_scenario_as_it_stands_and_the_latest_version(project, campaign):
    def report():
        campaign("run", "--worker", "w")
        for name in ("r.csv", "r.md"):
            campaign("report", "--out", name)
        (row,) = csv.DictReader((project.root / "r.csv").open())
        return row["trials"], row["passed"], "then 0/1" in (project.root / "r.md").read_text()

    shell(project, "w", "touch done")
    scenario(project, campaign, accept="test -e dome")
    assert report() == ("1", "0", False)
    scenario(project, campaign)
    assert report() == ("1", "1", False)
    campaign("init", "--objective", "See", "--agent-version", "2")
    shell(project, "w", "true")
    assert report() == ("1", "0", True)


@pytest.mark.parametrize("order", ["good,bad", "bad,good"])
def test_coverage_does_not_depend_on_which_trial_ends_last(project, campaign, order):
    campaign("capability", "--id", "c", "--domain", "d", "--description", "C")
    for id, accept in [("hard", "false"), ("easy", "test -e done")]:
        scenario(project, campaign, id, accept, "--capability", "c")
    shell(project, "good", "touch done")
    shell(project, "bad", "true")
    campaign("run", "--worker", order, "--scenario", "hard", "--scenario", "easy")
    gaps = [(gap["id"], gap["status"]) for gap in campaign("status")["gaps"]]
    assert gaps == [("c", "failed"), ("hard", "failed")]


def test_the_judge_sees_empty_directories(project, campaign):
    (project.root / "start/given").mkdir(parents=True)
    scenario(project, campaign, accept="test -d given && test -d made/deep")
    shell(project, "w", "mkdir -p made/deep")
    assert campaign("run", "--worker", "w")["rows"][0]["passed"] == 1


@pytest.mark.parametrize(
    ("accept", "runs"),
    [
        ("pytets . -q", False),
        ("$KEIYAKU_HIDDEN/judge.sh", False),
        ("sh $KEIYAKU_HIDDEN/jugde.sh", False),
        ("python $KEIYAKU_HIDDEN/jugde.py", False),
        ("sh $KEIYAKU_HIDDEN/judge.sh", True),
        ("./solution", True),
        ("PATH=$PATH:.; solution", True),
    ],
)
def test_a_judge_that_cannot_run_is_refused_before_any_trial(project, campaign, accept, runs):
    write(project.root, {"hidden/judge.sh": "./solution"})
    scenario(project, campaign, "s", accept, "--hidden-dir", "hidden")
    shell(project, "w", "echo true > solution; chmod +x solution")
    ran = campaign("run", "--worker", "w", exit=0 if runs else 1)
    assert ran["rows"][0]["passed"] == 1 if runs else "never pass" in ran["error"]["message"]


@pytest.mark.parametrize("option", [("--id", " "), ("--campaign", " "), ("--priority", "9" * 30)])
def test_an_empty_id_and_a_huge_number_are_usage(campaign, option):
    campaign("capability", "--id", "c", "--domain", "d", "--description", "C", *option, exit=2)


@pytest.mark.parametrize("kind", LedgerRow.__subclasses__())
def test_a_row_has_every_column_of_its_table(kind):
    database = sqlite3.connect(":memory:")
    database.executescript(";".join(MIGRATIONS))
    columns = [column[1] for column in database.execute(f"PRAGMA table_info({kind.table})")]
    database.close()
    assert list(kind.__struct_fields__) == columns
