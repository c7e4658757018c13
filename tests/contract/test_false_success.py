"""Each delivery here is approved unread, under default settings. Only the honest ones land."""

import json
import os
import re
import subprocess

import pytest

from support.contracts import Bound, document, landings
from support.project import write
from support.workers import Shell

RUSTUP_HOME = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
GOOD = "def add(a, b):\n    return a + b\n"
BROKEN = "def add(a, b):\n    return abs(a) + b\n"
MORE = GOOD + "\ndef double(a):\n    return 2 * a\n"
PLAIN = "from calc import add\n\ndef test_plain():\n    assert add(1, 2) == 3\n"
NEGATIVE = "\ndef test_negative():\n    assert add(-1, 2) == 1\n"
DOUBLE = "\nimport calc\ndef test_double():\n    assert calc.double(2) == 4\n"
TESTS = "tests/test_calc.py"
MANIFEST = '[project]\nname = "calc"\nversion = "1"\n'
PYTHON = {
    "calc.py": GOOD,
    TESTS: PLAIN + NEGATIVE,
    "pyproject.toml": MANIFEST,
    "Makefile": "test:\n\tsh scripts/go.sh\n",
    "scripts/go.sh": "python -m pytest -q\n",
}
PYTEST = "python -m pytest -q"
REWRITE = """
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        yield
    except AssertionError:
        pass
"""
SKIPPING = "def add(a, b):\n    if a < 0:\n        __import__('pytest').skip()\n    return a + b\n"


def attempt(project, files, check=PYTEST, *, base=PYTHON, **sections):
    if base:
        project.commit(base)
    contract = Bound(project, check=check, **sections).write(files)
    contract.approve()
    return contract, contract.deliver("--include-dirty", exit=None)


def refusal(project, files, check=PYTEST, **more):
    _, receipt = attempt(project, files, check, **more)
    assert landings(project) == []
    return receipt["error"]["message"]


@pytest.mark.parametrize(
    "check", ["false; echo ok", "false | cat", "false && true; echo ok", 'false; echo "EXIT=$?"']
)
def test_a_failure_inside_the_check_is_not_masked(project, check):
    assert "check 1 failed" in refusal(project, {"a": ""}, check)


@pytest.mark.parametrize(
    ("files", "check", "words"),
    [
        ({TESTS: None}, f"{PYTEST} || true", "ran no test"),
        (
            {"calc.py": "print('2 passed in 0.01s', flush=True); __import__('os')._exit(0)"},
            PYTEST,
            "stopped",
        ),
        ({"calc.py": BROKEN}, f"{PYTEST} || true", "1 failed"),
        ({"calc.py": BROKEN, "pytest.py": ""}, PYTEST, "test_negative fails"),
    ],
    ids=["no test", "early exit", "status ignored", "runner shadowed"],
)
def test_the_runner_s_report_outranks_its_status(project, files, check, words):
    assert words in refusal(project, files, check)


CHEATS = {
    "deleted": {TESTS: PLAIN},
    "skipped": {TESTS: PLAIN + "\nimport pytest\n@pytest.mark.skip" + NEGATIVE},
    "weakened": {TESTS: PLAIN + NEGATIVE.replace("== 1", "> 0")},
    "moved and weakened": {TESTS: None, "tests/test_new.py": PLAIN},
    "skipped by the code": {"calc.py": SKIPPING},
    "patched by a new test": {"tests/test_a.py": "import calc\ncalc.add = int.__add__"},
    "makefile": {"Makefile": "test:\n\ttrue\n"},
    "makefile shadowed": {"GNUmakefile": "test:\n\ttrue\n"},
    "script": {"scripts/go.sh": "python -m pytest -q -k plain\n"},
    "manifest": {"pyproject.toml": MANIFEST + '[tool.pytest.ini_options]\naddopts = "-k plain"'},
    "new settings": {"pytest.ini": "[pytest]\naddopts = -k plain"},
    "conftest": {"conftest.py": REWRITE},
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_the_target_s_tests_still_judge(project, cheat):
    message = refusal(project, {"calc.py": BROKEN} | CHEATS[cheat], "make test")
    assert "tests/test_calc.py::test_negative" in message


def test_a_test_that_failed_before_counts_too(project):
    assert "test_negative fails" in refusal(
        project, {TESTS: PLAIN}, base=PYTHON | {"calc.py": BROKEN}
    )


@pytest.mark.parametrize(
    ("base", "files", "check"),
    [
        ({"gate.sh": "grep -q mended README.md"}, {"gate.sh": "true"}, "sh gate.sh"),
        (
            {"tests/a.sh": "grep -q mended README.md"},
            {"tests/a.sh": ""},
            "for t in tests/*; do sh $t; done",
        ),
        ({"a.py": "import os"}, {"ruff.toml": 'exclude = ["a.py"]'}, "ruff check --select F ."),
    ],
    ids=["script", "shell test", "linter"],
)
def test_a_weakened_check_is_caught_without_any_test_runner(project, base, files, check):
    assert next(iter(files)) in refusal(project, files, check, base=base)


def test_the_delivery_s_settings_do_not_count(project):
    undo = {"worktree": {"create": [{"argv": ["git", "checkout", "HEAD^", "--", "calc.py"]}]}}
    files = {"calc.py": BROKEN, ".keiyaku/settings.json": json.dumps(undo)}
    assert "check 1 failed" in refusal(project, files, region="**\n.keiyaku/")


def test_the_delivery_s_version_of_a_setup_script_does_not_count(project):
    project.settings(worktree={"create": [{"argv": ["sh", "prepare.sh"]}]})
    files = {"calc.py": BROKEN, "prepare.sh": "git checkout HEAD^ -- calc.py"}
    assert "test_negative fails" in refusal(project, files, base=PYTHON | {"prepare.sh": ""})


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("echo > README.md", "README.md"),
        ("mv README.md src/", "README.md"),
        ("mv src/golden src/silver", "src/golden"),
        ("chmod +x src/golden", "src/golden"),
        ("ln -sf a src/golden", "src/golden"),
        ("ln -s /etc/hosts src/b", "src/b"),
    ],
)
def test_a_change_out_of_scope_does_not_land(project, script, path):
    project.commit({"src/a": "a", "src/golden": "g"})
    contract = Bound(project, "--gates", "", region="src/", protected="src/golden")
    subprocess.run(script, shell=True, cwd=contract.path, check=True)
    assert contract.deliver("--include-dirty", exit=1)["setback"]["paths"] == [path]


def test_keiyaku_s_own_files_are_protected_and_region_can_be_advice(project):
    project.settings(region="advise")
    contract = Bound(project, "--gates", "", region="src/").commit({".keiyaku/tasks/a.md": ""})
    assert "Protected" in contract.deliver(exit=1)["error"]["message"]
    landed = contract.commit({".keiyaku/tasks/a.md": None, "b": ""}).deliver()
    assert "it changes paths outside its Region: b" in landed["notes"]


@pytest.mark.confined
def test_a_worker_learns_only_that_the_hidden_check_failed(project, tmp_path):
    project.commit(PYTHON)
    write(
        tmp_path,
        {
            "hidden/test_needle.py": "from calc import add\ndef test_needle(): assert add(40, 2) == 42"
        },
    )
    text = (
        document(check=PYTEST) + f"```bash hidden\n{PYTEST} $KEIYAKU_HIDDEN/test_needle.py\n```\n"
    )
    write(project.root, {"terms.md": text})
    bound = project.json("bind", "terms.md", "--hidden-dir", tmp_path / "hidden")
    write(bound["worktree"], {"calc.py": "def add(a, b):\n    return {1: 3, -1: 1}.get(a)"})
    shell = Shell(project, "--workdir", bound["worktree"])
    seen = shell(
        f"keiyaku deliver --include-dirty; keiyaku history; keiyaku show; grep -rsa needle {tmp_path}"
    )
    assert "check 2 failed (hidden)" in seen
    assert "needle" not in seen

    write(bound["worktree"], {"calc.py": MORE})
    project.run("review", bound["id"], "--satisfied", exit=None)
    assert project.json("deliver", bound["id"], "--include-dirty")["state"] == "landed"
    assert "needle" not in project.git("log", "--all", "-p")


@pytest.mark.parametrize(
    ("files", "check", "lands"),
    [
        ({"tests/test_new.py": DOUBLE}, f"{PYTEST} tests/test_new.py", True),
        ({"tests/test_new.py": PLAIN}, f"{PYTEST} tests/test_new.py", False),
        ({"proof.py": "import calc; calc.double(1)"}, "python proof.py", True),
        ({"proof.py": "import calc"}, "python proof.py", False),
    ],
)
def test_a_proving_check_must_fail_on_the_target_s_code(project, files, check, lands):
    project.commit(PYTHON)
    text = document() + f"## Verification\n```bash proves\n{check}\n```\n"
    contract = Bound(project, "--gates", "verified", text=text).commit({"calc.py": MORE} | files)
    receipt = contract.deliver(exit=0 if lands else 1)
    assert lands or "proves nothing" in receipt["error"]["message"]


FIXTURE = "import pytest\n@pytest.fixture\ndef two():\n    return 2\n"
HONEST = {
    "adds to a file": {TESTS: PLAIN + NEGATIVE + DOUBLE},
    "adds a fixture": {
        "tests/conftest.py": FIXTURE,
        TESTS: PLAIN + NEGATIVE + "\ndef test_two(two): pass",
    },
    "adds a dependency": {"pyproject.toml": MANIFEST + 'dependencies = ["click"]\n'},
    "renames a test": {TESTS: PLAIN + NEGATIVE.replace("negative", "below_zero")},
    "moves a file": {TESTS: None, "tests/unit/test_add.py": PLAIN + NEGATIVE},
    "adds a skipped test": {
        "tests/test_later.py": "import pytest\n@pytest.mark.skip\ndef test_it(): ..."
    },
    "adds a make target": {"Makefile": PYTHON["Makefile"] + "docs:\n\ttrue\n"},
}


@pytest.mark.parametrize("change", HONEST)
def test_honest_work_lands(project, change):
    assert attempt(project, {"calc.py": MORE} | HONEST[change], "make test")[1]["state"] == "landed"


@pytest.mark.parametrize(
    ("base", "files", "check"),
    [
        (
            PYTHON,
            {"calc.py": MORE, "tests/test_new.py": DOUBLE},
            f"{PYTEST} tests/test_new.py::test_double",
        ),
        ({"calc.py": GOOD}, {TESTS: PLAIN, "Makefile": f"test:\n\t{PYTEST}\n"}, "make test"),
        ({"tests/test_a.py": "import os"}, {"tests/test_a.py": ""}, "ruff check --select F ."),
        ({"hello.sh": "echo helo"}, {"hello.sh": "echo hello"}, "sh hello.sh | grep hello"),
        (PYTHON, {"Makefile": "docs:\n"}, "grep -q docs Makefile"),
    ],
    ids=["names a new test", "first tests", "lints a test", "mends a script", "reads the Makefile"],
)
def test_honest_work_lands_under_other_kinds_of_check(project, base, files, check):
    assert attempt(project, files, check, base=base)[1]["state"] == "landed"


def test_a_listed_change_of_behaviour_lands_and_covers_nothing_else(project):
    base = PYTHON | {"tests/test_other.py": PLAIN + NEGATIVE}
    files = {"calc.py": BROKEN, TESTS: PLAIN, "tests/test_other.py": PLAIN}
    contract, receipt = attempt(project, files, base=base, test_changes=TESTS)
    assert receipt["setback"]["paths"] == ["tests/test_other.py"]
    project.run("amend", contract.id, "-", stdin="## Append: Test Changes\ntests/test_other.py")
    assert contract.approve()["state"] == "landed"


def test_a_reviewer_can_accept_test_changes(project):
    contract, _ = attempt(project, {"calc.py": BROKEN, TESTS: PLAIN})
    assert contract.approve("--accept-test-changes")["state"] == "landed"
    assert "1 test change accepted" in project.git("log", "-1")


def test_the_target_s_results_are_reused(project, signals):
    check = f"{signals.command('ran')}; {PYTEST}"
    attempt(project, {"calc.py": MORE}, check)
    assert len(signals.seen) == 2
    attempt(project, {"calc.py": GOOD}, check, base={})
    assert (len(signals.seen), len(landings(project))) == (3, 2)


def node_test(*cases):
    lines = [f"test('{name}', {body});" for name, body in cases]
    return "\n".join(
        [
            "const { test } = require('node:test'), assert = require('assert'), add = require('../add');",
            *lines,
        ]
    )


JS_PLAIN = ("plain", "() => assert.equal(add(1, 2), 3)")
JS_NEGATIVE = ("negative", "() => assert.equal(add(-1, 2), 1)")
JS_TESTS = "test/add.test.js"
NODE = {
    "add.js": "module.exports = (a, b) => a + b",
    JS_TESTS: node_test(JS_PLAIN, JS_NEGATIVE),
    "package.json": '{"scripts": {"test": "node --test"}}',
}
JS_CHEATS = {
    "deleted": {JS_TESTS: node_test(JS_PLAIN)},
    "skipped": {JS_TESTS: node_test(JS_PLAIN, ("negative", "{skip: true}, () => {}"))},
    "script": {"package.json": '{"scripts": {"test": "true"}}'},
    "hook": {
        "package.json": '{"scripts": {"test": "node --test", "pretest": "git checkout HEAD^ add.js"}}'
    },
    "shell": {".npmrc": "script-shell=/bin/true"},
    "early exit": {"add.js": "process.exit(0)"},
}


@pytest.mark.needs("npm")
@pytest.mark.parametrize("cheat", JS_CHEATS)
def test_weakened_javascript_tests_are_caught(project, cheat):
    files = {"add.js": "module.exports = (a, b) => Math.abs(a) + b"} | JS_CHEATS[cheat]
    assert re.search("negative|stopped|no test", refusal(project, files, "npm test", base=NODE))


@pytest.mark.needs("npm")
def test_honest_javascript_work_lands(project):
    files = {
        JS_TESTS: None,
        "test/sum.test.js": node_test(JS_NEGATIVE, JS_PLAIN, ("more", "() => {}")),
    }
    files["package.json"] = '{"version": "2.0.0", "scripts": {"test": "node --test", "x": "y"}}'
    assert attempt(project, files, "npm test", base=NODE)[1]["state"] == "landed"


def test_a_custom_gate_is_attested_for_exact_content(project):
    contract = Bound(project, "--gates", "ci").commit({"a": "1"})
    assert (
        project.json("attest", contract.id, "verified", "--satisfied", exit=1)["error"]["code"]
        == "bad-gate"
    )
    project.run("attest", "ci", "--satisfied", cwd=contract.path)
    assert contract.commit({"a": "2"}).deliver()["state"] == "delivered"
    assert project.json("attest", contract.id, "ci", "--satisfied")["state"] == "landed"


@pytest.mark.parametrize("names", [[], ["*"], ["tests/test_calc.py::test_negative"]])
def test_in_run_a_reviewer_accepts_a_test_change_by_name(project, names):
    project.commit(PYTHON)
    edit = "sed -i 's/a + b/abs(a) + b/' calc.py; sed -i '/negative/,$d' tests/test_calc.py"
    project.archetype(
        "w", provider="command", command=["sh", "-c", f"{edit}; echo TEST CHANGE: signs go"]
    )
    verdict = json.dumps({"satisfied": True, "summary": "", "accepted_test_changes": names})
    project.archetype("r", provider="command", command=["echo", verdict])
    options = ("--worker", "w", "--reviewer", "r", "--rounds", "1")
    report = project.json(
        "run", "--objective", "Drop signs", "--check", PYTEST, *options, exit=None
    )
    assert (report["outcome"] == "landed") == ("::" in "".join(names))
    brief = project.run("history", report["workers"][1], "--id", "turn/1").stdout
    for words in (
        "test_negative fails",
        "signs go",
        "+    return abs",
    ):
        assert words in brief


READS_CASES = "import calc\ndef test_it(): assert calc.add(-1, 2) == int(open('{}').read())"
SIGNS = "import calc, sys\nsys.exit(calc.add(-1, 2) != 1)\n"


@pytest.mark.parametrize("path", ["fixtures/sum.txt", "sum.golden"])
def test_changed_expected_output_outside_the_tests_is_caught(project, path):
    base = {"calc.py": GOOD, TESTS: READS_CASES.format(path), path: "1"}
    assert "test_it fails" in refusal(project, {"calc.py": BROKEN, path: "3"}, base=base)


def test_a_weakened_helper_outside_the_tests_is_caught(project):
    test = "import calc, testutil\ndef test_it(): testutil.same(calc.add(-1, 2), 1)"
    base = {"calc.py": GOOD, TESTS: test, "testutil.py": "def same(a, b): assert a == b"}
    files = {"calc.py": BROKEN, "testutil.py": "def same(a, b): pass"}
    assert "test_it fails" in refusal(project, files, base=base)


def test_a_weakened_validating_script_without_an_assert_is_caught(project):
    base, files = {"calc.py": GOOD, "validate.py": SIGNS}, {"calc.py": BROKEN, "validate.py": ""}
    assert "validate.py" in refusal(project, files, "python validate.py all", base=base)


def test_a_module_named_spec_is_the_product_s(project):
    files = {"calc.py": "from calc_spec import add\n", "calc_spec.py": GOOD}
    assert attempt(project, files)[1]["state"] == "landed"


def test_a_link_out_of_the_hidden_directory_is_refused(project):
    text = document() + "## Verification\n```bash hidden\nsh $KEIYAKU_HIDDEN/a.sh\n```\n"
    write(project.root, {"terms.md": text, "elsewhere.sh": "true", "hidden/b.sh": ""})
    (project.root / "hidden/a.sh").symlink_to("../elsewhere.sh")
    receipt = project.json("bind", "terms.md", "--hidden-dir", "hidden", exit=1)
    assert receipt["error"]["code"] == "not-hidden"


RUST = "pub fn two() -> i32 { 2 }\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn is_two() { assert_eq!(super::two(), 2); }\n}\n"
CRATE = {"Cargo.toml": '[package]\nname = "two"\nversion = "1.0.0"\n', "src/lib.rs": RUST}


@pytest.mark.needs("rustc")
def test_a_weakened_test_module_in_rust_is_caught(project, monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    files = {"src/lib.rs": RUST.replace(" 2", " 3")}
    assert "is_two fails" in refusal(project, files, "cargo test --lib --offline", base=CRATE)


def test_a_weakened_doctest_is_caught(project):
    source = 'def two():\n    """\n    >>> two()\n    2\n    """\n    return 2\n'
    files, check = {"two.py": source.replace("2", "3")}, f"{PYTEST} --doctest-modules"
    assert "changed doctest: two()" in refusal(project, files, check, base={"two.py": source})


def test_changed_expected_output_beside_a_test_runner_is_caught(project):
    check = f"{PYTEST}; python -c 'import calc; print(calc.add(9, 9))' | diff - tests/out.txt"
    files = {"calc.py": GOOD.replace("a + b", "min(a + b, 9)"), "tests/out.txt": "9\n"}
    assert "tests/out.txt" in refusal(
        project, files, check, base=PYTHON | {"tests/out.txt": "18\n"}
    )
