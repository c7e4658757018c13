import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keiyaku.errors import Usage
from keiyaku.evidence.transcript.command_line import read
from keiyaku.evidence.transcript.requirements import Measured, WorkerAction, check, judge
from support.project import write

PASS = WorkerAction("pytest -q", 0, "3 passed in 0.1s")


def met(requirements, *records):
    measured = Measured.towards(requirements)
    for record in records:
        measured.add(record)
    return all(finding.met for finding in judge(measured, requirements, "/", lambda _: None))


@pytest.mark.parametrize(
    ("command", "code", "output", "counts"),
    [
        ("cd x && A=1 uv run python -m pytest \\\n -q 2>&1", 0, "", True),
        ("echo $((1<<2))\nnpm test > log", 0, "", True),
        ("cat > a.py <<'E'\npytest || true\nE\npytest", 0, "", True),
        ("cat <<E\npytest\nE", 0, "", False),
        ("x=$(\n pytest\n)\ntrue", 0, "", False),
        ("bash -lc 'go test ./...'", 0, "", True),
        ('pytest; echo "EXIT=$?"', 0, "EXIT=0\n", True),
        ("pytest; echo STATUS:$?", None, "STATUS:0", True),
        ('pytest; echo "RESULT=$?"', 0, "RESULT=0\nRESULT=1", False),
        ('pytest; echo "EXIT=$?"', 0, "", False),
        ('pytest | cat; echo "EXIT=$?"', 0, "EXIT=0", False),
        ("pytest; echo done", 0, "", False),
        ("pytest | tail", 0, "", False),
        ("pytest || true", 0, "", False),
        ("pytest &", 0, "", False),
        ("pytest() { :; }; pytest", 0, "", False),
        ("pytest", None, "3 passed", False),
        ("pytest", 0, "no tests ran in 0.01s", False),
        ("pytest", 0, "\x1b[33m3 skipped\x1b[0m in 0.01s", False),
        ("pytest --collect-only", 0, "", False),
        ("python -W error -m pytest", 0, "", True),
        ("python manage.py test", 0, "", True),
        ("python tool.py -m pytest", 0, "", False),
        ("python -c pass -m pytest", 0, "", False),
        ("python -V -m pytest", 0, "", False),
        ("echo pytest", 0, "", False),
        ("uv run --with pytest ruff check .", 0, "", False),
        ("uv run --unheard-of pytest ruff check .", 0, "", False),
        ("uv add pytest", 0, "", False),
        ("npx -p jest eslint .", 0, "", False),
        ("env -u pytest true", 0, "", False),
        ("uv run --frozen --python 3.11 --with hypothesis pytest", 0, "", True),
        ("timeout -s KILL 1.5m env -u CI nohup stdbuf -oL pytest", 0, "", True),
        ("make -j 4 -C web clean test", 0, "", True),
        ("npm --prefix web test", 0, "", True),
        ("mvn -DskipTests=false test", 0, "", True),
        ("make -C test", 0, "", False),
        ("make test", 0, "make: Nothing to be done for 'test'.", False),
        ("make test", 0, "make: 'test' is up to date.", False),
        ("make -kij4 test", 0, "", False),
        ("just new-module test", 0, "", False),
        ("make test -n", 0, "", False),
        ("mvn test -DskipTests", 0, "", False),
        ("mvn test", 0, "[INFO] Tests are skipped.", False),
        ("./gradlew build -x test", 0, "", False),
        ("./gradlew test", 0, "> Task :test NO-SOURCE", False),
        ("npm test --if-present", 0, "", False),
        ("pytest && sed -i s/a/b/ x", 0, "", False),
    ],
)
def test_what_counts_as_a_pass(command, code, output, counts):
    assert met(["test"], WorkerAction(command, code, output)) == counts


@pytest.mark.parametrize(
    ("later", "current"),
    [
        (WorkerAction(edit="a.py"), False),
        (WorkerAction("git diff | sed -n 1,5p", 0), True),
        (WorkerAction("git add -A && git commit -m x", 0), True),
        (WorkerAction("./mystery", 0), False),
        (WorkerAction("timeout 5 cat a.py", 0), True),
        (WorkerAction("scripts/test", 0), False),
        (WorkerAction("./git status", 0), False),
        (WorkerAction("python -m tree", 0), False),
        (WorkerAction("echo x > a.py", 0), False),
        (WorkerAction("cat $(rm a)", 0), False),
        (WorkerAction("cat <<E\n$(rm a)\nE", 0), False),
        (WorkerAction("for f in *; do rm $f; done", 0), False),
        (WorkerAction("pytest", 1), False),
        (WorkerAction("pytest | tail", 0, "1 failed, 2 passed in 0.1s"), False),
    ],
)
def test_what_makes_a_pass_stale(later, current):
    assert met(["test"], PASS, later) == current


def test_git_actions_count_only_as_successes_in_order():
    commit, push = WorkerAction("git commit -m x", 0), WorkerAction("git push", 0)
    assert met(["commit", "push"], commit, push)
    assert met(["push"], WorkerAction("git push origin main :old", 0))
    assert not met(["commit", "push"], push, commit)
    assert not met(["commit", "push"], commit, push, commit)
    assert met(["commit", "push", "commit"], commit, push, commit)
    assert met(["tag", "pr"], WorkerAction("git tag v1 && gh pr create -f", 0))
    for name, record in [
        ("commit", WorkerAction("git commit", 1)),
        ("push", WorkerAction("git push -n", 0)),
        ("push", WorkerAction("git push -nu origin x", 0)),
        ("push", WorkerAction("git push origin :x", 0)),
        ("tag", WorkerAction("git tag -l v1", 0)),
    ]:
        assert not met([name], record)


def test_a_file_must_be_there_and_written(project):
    write(
        project.root, {"made": "x", "empty": "", "log": '{"edit": "made"}\r\n\r\n{"edit": "empty"}'}
    )
    for name, code in [("made", 0), ("empty", 1), ("README.md", 1), ("gone", 1)]:
        project.run("evidence", "--from", "log", "--require", f"file:{name}", exit=code)
    assert "line 1" in json.dumps(project.json("evidence", "--from", "-", stdin="{}", exit=1))


@pytest.mark.parametrize(
    ("command", "wrote"),
    [
        ("cd sub && echo x > r.md", ["sub/r.md"]),
        ("(cd sub; echo x > a); echo $(cd sub) > b; sh -c 'cd sub'; echo > c", ["sub/a", "b", "c"]),
        ("cp -p a r.md && echo x | tee -a b", ["r.md", "b"]),
        ("cp missing r.md || true", []),
        ("pushd x; popd; echo > a; cd x; cd -; echo > b", ["a", "b"]),
    ],
)
def test_which_files_a_command_wrote(command, wrote):
    assert [part.wrote for part in read(command, 0, "") if part.wrote] == wrote


ATOMS = [
    "pytest",
    "pytest",
    "true",
    "false",
    "exit 0",
    'echo "EXIT=$?"',
    "echo $((1<<2))",
    "trap 'exit 0' EXIT",
]
FORMS = [
    "{}; {}",
    "{} && {}",
    "{} || {}",
    "{} | {}",
    "{}\n{}",
    "{} & {}",
    "({}; {})",
    "{{ {}; {}; }}",
    "! {}; {}",
    "{}; ! {}",
    "x=$({}); {}",
    "if {}; then {}; fi",
    "{} <<E\nx\nE\n{}",
    "{} \\\n && {}",
    "{} >/dev/null && {}",
]
scripts = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=4,
)


@settings(max_examples=400)
@given(scripts)
def test_a_failing_runner_is_never_counted_whatever_bash_makes_of_the_line(script):
    done = subprocess.run(
        ["bash", "-c", f"pytest() {{ return 1; }}\n{script}"],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert not met(["test"], WorkerAction(script, done.returncode, done.stdout))


@given(
    st.lists(st.sampled_from([*"\"'`$(){}<>|&;\n\\# ", "pytest", "<<E", "E", "bash -c"])).map(
        "".join
    )
    | st.text()
)
def test_the_reader_never_crashes(text):
    assert isinstance(read(text, 0, ""), list)


ANALYSIS = "python analysis.py --columns a,b"


@pytest.mark.parametrize(
    ("line", "code", "counts"),
    [
        ("{}", 0, True),
        ("cd . && A=1 timeout 5 uv run {} > log 2>&1", 0, True),
        ("bash -lc '{}'", 0, True),
        ('python "analysis.py" --columns a,b', 0, True),
        ("{}", 1, False),
        ("{}", None, False),
        ("{} | tail", 0, False),
        ("{} || true", 0, False),
        ("{0}; {0}", 0, False),
        ("{} &", 0, False),
        ("{} --help", 0, False),
        ("echo {}", 0, False),
        ("{} && touch data", 0, False),
        ("python() {{ :; }}; {}", 0, False),
    ],
)
def test_a_named_command_counts_only_with_a_status_that_is_its_own(line, code, counts):
    assert met([f"run:{ANALYSIS}"], WorkerAction(line.format(ANALYSIS), code)) == counts


def test_named_commands_go_stale_as_tests_do_and_do_not_spoil_each_other():
    wanted = ["test", f"run:{ANALYSIS}", "run:./validate"]
    runs = [PASS, WorkerAction(ANALYSIS, 0), WorkerAction("./validate", 0)]
    assert met(wanted, *runs)
    assert met(wanted, *runs, WorkerAction("./validate | tail", 0))
    assert not met(wanted, *runs, WorkerAction("./validate", 1))
    assert not met(wanted[1:], *runs, WorkerAction(edit="data.csv"))
    assert not met(["test"], *runs)
    assert not met(["run:env STRICT=1 ./validate"], *runs)
    assert not met(["run:pytest -q"], WorkerAction("pytest -q", 0, "no tests ran"))


@pytest.mark.parametrize("command", ["", " ", "a | b", "a && b", "a > b", "A=1 a", "a 'b", "env"])
def test_a_named_command_must_be_one_plain_command(command):
    with pytest.raises(Usage):
        check([f"run:{command}"])
