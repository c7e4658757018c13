"""Every operation gives the same result through the command line, the SDK and MCP.

Each face has a World of its own. The three begin alike, and go through the same cases in order.
"""

import inspect
import json
import re
import shlex
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import get_type_hints

import pytest

from keiyaku import Akumas, Contracts, KeiyakuError, Tasks, World, table
from keiyaku.api.events import Events
from keiyaku.api.jobs import Jobs
from keiyaku.api.operation import failure_of, json_of
from keiyaku.campaign.operations import Book
from keiyaku.mcp.tools import all_tools
from support.contracts import Bound, document
from support.exams import scripted
from support.faces import RawClient, install_scripted_provider
from support.project import Project, write
from support.workers import Shell


@dataclass
class Case:
    operation: str
    cli: str | None  # None where the command line has no verb for it.
    arguments: dict = field(
        default_factory=dict
    )  # For the SDK, and for a tool made from the table.
    mcp: tuple[str, dict] | None = None  # A worker tool, which has a spelling of its own.
    fails: str | None = None  # The error code that every face must give.
    stdin: str = ""
    before: Callable | None = None  # Prepares each project.
    sdk: Callable | None = None  # In place of the operation's method, for a verb of several steps.
    sdk_keys: Callable = dict  # The SDK's keys, as the command line names them.
    cli_keys: Callable = dict  # The command line's keys, as the SDK names them.
    unsettled: tuple[str, ...] = ()  # Keys that depend on how far a background process has come.


def world(project):
    return World.at(project.root)


def files(**texts):
    return lambda project: write(project.root, texts)


def work(contract, *names):
    def write_files(project):
        worktree = Contracts.of(world(project)).status(contract).worktree
        write(worktree, dict.fromkeys(names, "Work.\n"))

    return write_files


def asks_permission(project):
    assert Akumas.of(world(project)).select("@w").ask("ask push").reason == "paused"


def ask(prompt):
    def send_and_wait(akumas):
        return akumas.answer(akumas.send("@w", prompt, own_turn=True).message)

    return send_and_wait


def name_the_plan(project):
    (path,) = (world(project).state / "plans").iterdir()
    keys = json.loads(path.read_text()) | {"id": PLAN["plan"]}
    path.with_name("0000abcd.json").write_text(json.dumps(keys))


def rename(old, new):
    return lambda keys: {new if key == old else key: value for key, value in keys.items()}


def tree_as_pairs(keys):
    rows = [[row.pop("depth"), row] for row in keys["rows"]]
    return keys | {"rows": rows}


def whole_turn(keys):
    return keys | {"id": "aku/full/<id>", "turn": int(keys["id"].removeprefix("turn/"))}


FIRST = document("First", check="test -e a")
SLOW = document("Slow", check="sleep 600")
ARC = "# One\n## Objective\nO\n## Brief\nB"
IT = {"contract": "first"}
W = {"name": "@w"}
AKUMA = {"akuma": "@w"}
UNDER_WAY = ("life", "delivery")

PLAN = {"plan": "plan/0000abcd"}
# fmt: off
PLANNED = {"notes": "", "tasks": [{"name": "a", "title": "A", "objective": "O", "criteria": ["C"], "region": [], "needs": [], "priority": 2}]}
TASKS = [
    Case("task.compose", "task compose -", {"outline": "+ A\n+ B needs=a"}, stdin="+ A\n+ B needs=a"),
    Case("task.add", "task add C --priority 1", {"title": "C", "priority": 1}),
    Case("task.update", "task update c --priority 0", {"tasks": ["c"], "priority": 0}),
    Case("task.claim", "task claim"),
    Case("task.move", "task done c", {"verb": "done", "tasks": ["c"]}),
    Case("task.move", "task hold c", {"verb": "hold", "tasks": ["c"]}, fails="wrong-state"),
    Case("task.show", "task show a", {"task": "a"}),
    Case("task.ls", "task ready", {"which": "ready"}),
    Case("task.query", "task query --where blocked", {"where": "blocked"}),
    Case("task.tree", "task tree", cli_keys=tree_as_pairs),
    Case("task.namespace", "task namespace", cli_keys=rename("namespace", "result")),
    Case("task.doctor", "task doctor"),
    Case("task.import", "task import tasks.jsonl", {"source": "tasks.jsonl"}, before=files(**{"tasks.jsonl": '{"id": "bd-1", "title": "D"}'})),
    Case("task.followed", "task followed"),
    Case("task.unfollow", "task unfollow agent", {"label": "agent"}, fails="not-followed"),
    Case("events.read", "events", cli_keys=lambda lines: {"ok": True, "rows": lines, "total": len(lines)}),
    Case("task.doctor", "task doctor", fails="unsound", before=files(**{".keiyaku/tasks/bad.md": "---\n[\n"})),
]
CONTRACTS = [
    Case("contract.bind", "bind - --task a", {"document": FIRST, "task": "a"}, stdin=FIRST, before=lambda project: Tasks.of(world(project)).add("A")),
    Case("contract.exists", None, IT),
    Case("contract.amend", "amend first --gates verified,reviewed,ci --target main", IT | {"gates": ["verified", "reviewed", "ci"], "target": "main"}),
    Case("contract.arc", "arc first -", IT | {"document": ARC}, stdin=ARC),
    Case("contract.audit", "audit first --include-dirty", IT | {"include_dirty": True}, fails="check-failed", before=work("first", "b")),
    Case("contract.deliver", "deliver first --include-dirty", IT | {"include_dirty": True}, fails="check-failed"),
    Case("contract.review", "review first --unsatisfied --summary No", IT | {"satisfied": False, "summary": "No"}),
    Case("contract.deliver", "deliver first --include-dirty --message Add", IT | {"include_dirty": True, "message": "Add"}, before=work("first", "a")),
    Case("contract.diff", "diff first --since-review", IT | {"since_review": True}),
    Case("contract.show", "show first", IT),
    Case("contract.status", "status kei/first", IT),
    Case("contract.history", "history kei/first", IT),
    Case("contract.list", "ls kei/"),
    Case("contract.region", "region"),
    Case("board.status", "status"),
    Case("contract.attest", "attest first ci --satisfied", IT | {"gate": "ci", "satisfied": True}),
    Case("contract.review", "review first --satisfied", IT | {"satisfied": True}),
    Case("contract.revert", "revert first --reason Wrong", IT | {"reason": "Wrong"}),
    Case("report.report", "report --out night.json", {"out": "night.json"}, fails="usage"),
    Case("report.report", "report --since 1h", {"since": 3600.0}),
    Case("contract.bind", "bind -", {"document": SLOW}, stdin=SLOW),
    Case("contract.deliver", "deliver slow --include-dirty --wait 0", {"contract": "slow", "include_dirty": True, "wait": 0}, fails="timeout", before=work("slow", "c"), unsettled=("queued_for", "message")),
    Case("contract.abandon", "abandon slow --note Late", {"contract": "slow", "note": "Late"}),
]
WORKERS = [
    Case("akuma.archetypes", None, mcp=("akuma_definitions", {})),
    Case("akuma.archetype", None, {"name": "full"}),
    Case("akuma.call", "call full --alias @w --budget 5", {"archetype": "full", "alias": "@w", "budget": 5.0}, ("akuma_call", {"akuma": "full", "alias": "@w", "budget": 5})),
    Case("akuma.exists", None, W),
    Case("akuma.tell", "tell @w 'say one'", W | {"prompt": "say one"}, ("akuma_tell", AKUMA | {"body": "say one"}), unsettled=UNDER_WAY),
    Case("akuma.idle", None, W),
    Case("akuma.result", None, {"message": 1}),
    Case("akuma.tell", "ask @w 'say two'", mcp=("akuma_ask", AKUMA | {"body": "say two"}), sdk=ask("say two"), unsettled=UNDER_WAY),
    Case("akuma.wait", "wait @w --all", {"workers": ["@w"], "until": "all"}, ("akuma_wait", {"akuma": ["@w"], "completion": "all"})),
    Case("akuma.status", "status @w", W, ("akuma_status", AKUMA)),
    Case("akuma.ls", "ls 'aku/*/*'", mcp=("akuma_list", {})),
    Case("akuma.history", "history @w", W, ("akuma_history", AKUMA)),
    Case("akuma.turn", "history @w --id turn/1", W | {"number": 1}, ("akuma_history", AKUMA | {"id": "turn/1"}), sdk_keys=whole_turn),
    Case("akuma.fork", "fork @w --at turn/1", W | {"turn": 1}, ("akuma_fork", AKUMA | {"at": "turn/1"})),
    Case("akuma.approve", "approve @w", W, ("akuma_approve", AKUMA), before=asks_permission, unsettled=UNDER_WAY),
    Case("akuma.deny", "deny @w", W, ("akuma_deny", AKUMA), before=asks_permission, unsettled=UNDER_WAY),
    Case("akuma.fund", "approve @w --budget 9", W | {"budget": 9.0}, ("akuma_approve", AKUMA | {"budget": 9})),
    Case("evidence.goal", "goal @w 'say done' --require test", W | {"prompt": "say done", "require": ["test"]}, unsettled=UNDER_WAY),
    Case("evidence.judge", "evidence @w", W, fails="unproven"),
    Case("evidence.doubt", None, W),
    Case("akuma.tell", "ask @w 'fail agent'", mcp=("akuma_ask", AKUMA | {"body": "fail agent"}), sdk=ask("fail agent"), fails="failed", unsettled=UNDER_WAY),
    Case("akuma.kill", "kill @w", {"workers": ["@w"]}, ("akuma_kill", {"akuma": ["@w"]})),
    Case("akuma.close-host", None, {"host": "/nonexistent"}),
]
JOBS_AND_UPKEEP = [
    Case("job.start", "job start --key bad -- sh -c 'echo no; exit 4'", {"command": ["sh", "-c", "echo no; exit 4"], "key": "bad"}),
    Case("job.wait", "job wait bad", {"job": "bad"}, fails="failed", before=lambda project: Jobs.of(world(project)).wait("bad")),
    Case("job.logs", "job logs bad", {"job": "bad"}),
    Case("job.start", "job start --key long -- sleep 600", {"command": ["sleep", "600"], "key": "long"}),
    Case("job.status", "job status long", {"job": "long"}),
    Case("job.wait", "job wait long --timeout 0", {"job": "long", "timeout": 0}, fails="running"),
    Case("job.kill", "job kill long", {"job": "long"}, unsettled=("exit_code",)),
    Case("job.ls", "job ls", unsettled=("exit_code",)),
    Case("run.run", "run --objective Make --check 'test -e made' --gates verified --worker maker", {"objective": "Make", "checks": ["test -e made"], "gates": ["verified"], "worker": "maker"}),
    Case("run.run", "run --objective Examine --check 'for t in tests/*.sh; do sh $t; done' --gates verified --worker filler --examiner examiner", {"objective": "Examine", "checks": ["for t in tests/*.sh; do sh $t; done"], "gates": ["verified"], "worker": "filler", "examiner": "examiner"}, before=lambda project: project.commit({"tests/test_old.sh": "true\n"})),
    Case("answer.answer", "answer asks Yes", {"contract": "asks", "text": "Yes"}, fails="no-question", before=lambda project: Contracts.of(world(project)).bind(document("Asks"))),
    Case("run.ls", "ls run/"),
    Case("run.status", "status run/none", {"run": "run/none"}, fails="unknown-run"),
    Case("run.log", None, {"run": "run/none"}, fails="unknown-run"),
    Case("run.wait", "wait run/none", {"run": "run/none"}, fails="unknown-run"),
    Case("run.stop", "stop --all", {"all": True}),
    Case("upkeep.reconcile", "reconcile"),
    Case("upkeep.doctor", "doctor"),
    Case("upkeep.clean", "clean --dry-run", {"dry_run": True}),
    Case("upkeep.settings", "settings"),
    Case("host.install", "uninstall pi", {"hosts": ["pi"], "remove": True}),
]
CAMPAIGNS = [
    Case("campaign.init", "campaign init --objective Try", {"objective": "Try"}),
    Case("campaign.capability", "campaign capability --id c --domain d --description Make", {"id": "c", "domain": "d", "description": "Make"}),
    Case("campaign.scenario", "campaign scenario --id s --domain d --prompt Go --fixture start --accept 'test -e made'", {"id": "s", "domain": "d", "prompt": "Go", "fixture": "start", "accept": "test -e made"}, before=files(**{"start/a": "a"})),
    Case("campaign.test", "campaign test --id t --title T", {"id": "t", "title": "T"}),
    Case("campaign.start", "campaign start --id t", {"id": "t"}),
    Case("campaign.event", "campaign event --id t --kind note --detail Seen", {"id": "t", "kind": "note", "detail": "Seen"}),
    Case("campaign.finish", "campaign finish --id t --status failed --summary No", {"id": "t", "status": "failed", "summary": "No"}),
    Case("campaign.fix", "campaign fix --id t --repo r --summary Mended", {"id": "t", "repo": "r", "summary": "Mended"}),
    Case("campaign.run", "campaign run --worker maker", {"worker": "maker"}),
    Case("campaign.status", "campaign status"),
    Case("campaign.report", "campaign report --out report.md", {"out": "report.md"}),
    Case("campaign.import", "campaign import campaign.sqlite --db other.sqlite", {"file": "campaign.sqlite", "book": {"db": "other.sqlite"}}),
]
PLANS = [
    Case("plan.plan", "plan Goal --worker planner", {"goal": "Goal", "worker": "planner"}, before=lambda project: scripted(project, "planner", f"echo '{json.dumps(PLANNED)}'")),
    Case("plan.show", "plan plan/0000abcd", PLAN, before=name_the_plan),
    Case("plan.write", "plan plan/0000abcd --yes", PLAN),
]
# fmt: on
STORIES = {
    "tasks": TASKS,
    "plans": PLANS,
    "contracts": CONTRACTS,
    "workers": WORKERS,
    "jobs and upkeep": JOBS_AND_UPKEEP,
    "campaigns": CAMPAIGNS,
}
# The command line shows archetypes as a part of `ls aku/`, and names the file of a run's log.
WITHOUT_A_VERB = table.INTERNAL | {"akuma.archetypes", "run.log"}

TIME_KEY = re.compile(r"(.*_)?(at|updated|seconds|cursor|since)")
VARYING = [
    (re.compile(r"/(cli|sdk|mcp)/project"), "/<face>/project"),
    (re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)"), "<time>"),
    (re.compile(r"\b\d+\.\ds\b"), "<duration>"),
    (re.compile(r"\b[0-9a-f]{6,64}\b"), "<id>"),
]


def normalised(value, unsettled):
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if key not in unsettled}
        for key in kept:
            if TIME_KEY.fullmatch(key) and kept[key]:
                kept[key] = "<time>"
        return {key: normalised(item, unsettled) for key, item in kept.items()}
    if isinstance(value, list | tuple):
        return [normalised(item, unsettled) for item in value]
    if isinstance(value, str):
        for pattern, placeholder in VARYING:
            value = pattern.sub(placeholder, value)
    return value


def through_sdk(project, case):
    operation = table.find(case.operation)
    group = operation.group.of(world(project))
    arguments = dict(case.arguments)
    if case.operation.startswith("campaign."):
        arguments["book"] = Book(**arguments.get("book", {}))
    try:
        if case.sdk:
            result = case.sdk(group)
        else:
            result = getattr(group, operation.method.__name__)(**arguments)
    except KeiyakuError as error:
        return error.as_json, error.exit_code
    failure = failure_of(result)
    return json_of(result, failure), failure.exit_code if failure else 0


def through_cli(project, case, exit_code):
    done = project.run("--json", *shlex.split(case.cli), stdin=case.stdin, exit=exit_code)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    if case.operation == "events.read":
        return case.cli_keys(lines)
    (keys,) = lines
    return case.cli_keys(keys)


def tool_for(case):
    if case.mcp:
        return case.mcp
    return "_".join(dict.fromkeys(case.operation.split("."))), case.arguments


def what_a_user_sees(project):
    """Files, refs, jobs, and every change of a task, a contract or a worker."""
    here = world(project)
    paths = list(project.root.rglob("*"))
    for worktree in here.worktrees.glob("*"):
        if not worktree.name.startswith(".removing-"):  # The driver may still be deleting it.
            paths += worktree.rglob("*")
    paths = [path for path in paths if path.is_file() and ".git" not in path.parts]
    contents = {path: path.read_bytes() for path in paths if ".sqlite" not in path.name}
    for ledger in project.root.glob("*.sqlite"):
        with closing(sqlite3.connect(ledger)) as connection:
            contents[ledger] = list(connection.iterdump())
    changes = Events.of(here).read(limit=10_000).rows
    return contents, project.git("for-each-ref"), Jobs.of(here).ls(), changes


def let_workers_rest(project):
    akumas = Akumas.of(world(project))
    for worker in akumas.ls().rows:
        akumas.idle(worker.id)


def compare_faces(case, projects, server, tools):
    operation = table.find(case.operation)
    for project in projects.values():
        if case.before:
            case.before(project)
        let_workers_rest(project)
    if operation.reads:
        seen = [what_a_user_sees(project) for project in projects.values()]

    sdk, exit_code = through_sdk(projects["sdk"], case)
    assert sdk.get("error", {}).get("code") == case.fails, sdk
    assert sdk["ok"] == (case.fails is None)
    expected = normalised(case.sdk_keys(sdk), case.unsettled)
    results = {}
    if case.cli:
        results["cli"] = through_cli(projects["cli"], case, exit_code)
    else:
        assert case.operation in WITHOUT_A_VERB
        results["cli"], _ = through_sdk(projects["cli"], case)
    tool, arguments = tool_for(case)
    if operation in table.offered_to_agents():
        assert tools[tool]["annotations"]["readOnlyHint"] == operation.reads
        results["mcp"] = server.use(tool, **arguments)
    else:
        assert tool not in tools
        results["mcp"], _ = through_sdk(projects["mcp"], case)

    results = normalised(results, case.unsettled)
    # The command line may repeat the keys of a sole row at the top, so it can have more.
    assert {key: results["cli"].get(key, "missing") for key in expected} == expected
    if case.mcp:
        assert results["mcp"] == results["cli"]
    else:
        assert results["mcp"] == expected
    if operation.reads:
        assert [what_a_user_sees(project) for project in projects.values()] == seen


@pytest.mark.parametrize("story", STORIES)
def test_the_faces_agree(story, tmp_path, monkeypatch):
    projects = {face: Project.create(tmp_path / face / "project") for face in ("cli", "sdk", "mcp")}
    # The three share a home, and so its archetypes.
    install_scripted_provider(projects["sdk"], tmp_path, monkeypatch)
    projects["sdk"].archetype("maker", provider="command", command=["touch", "made"])
    scripted(projects["sdk"], "filler", "echo 42 > answer")
    scripted(projects["sdk"], "examiner", "echo 'grep -qsx 42 answer' > tests/test_answer.sh")
    with RawClient(projects["mcp"]) as server:
        tools = server.tools()
        for case in STORIES[story]:
            try:
                compare_faces(case, projects, server, tools)
            except AssertionError as error:
                error.add_note(f"in the case of {case.operation}: {case.cli}")
                raise


def test_every_operation_and_every_tool_has_a_case():
    cases = list(chain.from_iterable(STORIES.values()))
    declared = {operation.name for operation in table.every_operation()}
    assert {case.operation for case in cases} == declared
    assert all_tools().keys() <= {tool_for(case)[0] for case in cases}


def test_the_table_finds_every_operation_in_the_source():
    in_source = set()
    for path in Path(table.__file__).parent.rglob("*.py"):
        in_source.update(re.findall(r'@operation\(\s*"([^"]+)"', path.read_text()))
    # In a new process, since here other tests have imported modules that the table may lack.
    script = "from keiyaku import table; print(*[each.name for each in table.every_operation()])"
    assert (
        set(subprocess.check_output([sys.executable, "-c", script], text=True).split()) == in_source
    )


def test_a_workers_objection_is_no_failure_and_its_failed_delivery_is_one(project):
    """A worker's results come back as JSON, and must still know whether they are failures."""
    bound = Bound(project, check="false").commit({"a": ""})
    deliverer = Shell(project)
    assert deliverer(f"keiyaku deliver {bound.id}; echo exit $?").endswith("exit 1")
    reviewer = Shell(project, "--allowed", "contract.review")
    said = reviewer(f"keiyaku review {bound.id} --unsatisfied --summary No; echo exit $?")
    assert "did not land" in said
    assert said.endswith("exit 0")


def test_a_worker_cannot_be_the_first_to_push_by_asking_for_a_pull_request(project):
    project.git("clone", "-q", "--bare", ".", "../up")
    project.git("remote", "add", "origin", "../up")
    project.git("fetch", "-q", "origin")
    Bound(project)
    project.commit({"second.md": document("Second")})
    said = Shell(project, "--allowed", "contract.bind")("keiyaku bind second.md --pull-request")
    assert "only the user can first choose to push to origin/main" in said


def test_one_string_in_place_of_a_list_changes_no_task(project):
    tasks = Tasks.of(world(project))
    tasks.compose("+ A\n+ B")
    with pytest.raises(KeiyakuError, match="`tasks` takes a list"):
        tasks.move("done", "ab")
    assert tasks.ls().total == 2


def test_no_method_takes_one_string_for_a_list(project):
    methods = [(operation.group, operation.method) for operation in table.every_operation()]
    methods += [(Akumas, method) for method in vars(Akumas).values() if inspect.isfunction(method)]
    tried = 0
    for group, method in methods:
        _self, *parameters = inspect.signature(method).parameters.values()
        for name, hint in get_type_hints(method).items():
            if name == "return" or not re.search(r"Sequence|Iterable|list|tuple", str(hint)):
                continue
            # Whatever can be passed by position is. Other arguments are refused before they count.
            given = {one.name: None for one in parameters} | {name: "ab"}
            positional = [given.pop(one.name) for one in parameters if one.kind != one.KEYWORD_ONLY]
            with pytest.raises(KeiyakuError, match=f"`{name}` takes a list"):
                method(group.of(world(project)), *positional, **given)
            tried += 1
    assert tried > 20
