"""What a check's script is taken to run."""

import pytest

from keiyaku.evidence.tests.check_scripts import Machinery


def traced(script):
    machinery = Machinery(lambda _: None, lambda _: None)
    machinery.trace(script)
    return machinery


@pytest.mark.parametrize(
    ("script", "executes"),
    [
        ("timeout 5 grep -q x notes", False),
        ("find . -name '*.orig'", False),
        ("uv run python -m mypy src", False),
        ("scripts/test", True),
        ("find tests -name '*.sh' -exec sh {} +", True),
        ("pytest -m mypy", True),
    ],
)
def test_a_check_executes_unless_it_only_reads_or_lints(script, executes):
    assert traced(script).executes == executes


@pytest.mark.parametrize(
    "script", ["pytest", "just test", "make check", "cargo nextest run", "python manage.py test"]
)
def test_what_a_transcript_counts_as_a_test_run_is_a_runner_in_a_check_too(script):
    assert traced(script).has_runner


@pytest.mark.parametrize(
    ("script", "judges"),
    [
        ("uv run --python 3.11 sh one.sh", True),
        ("uv run --unheard-of value sh one.sh", True),
        ("unheard-of --retries 3 -- ./one.sh", True),
        ("env -S 'sh one.sh'", True),
        ("pnpm exec sh one.sh", True),
        ("bash -ec 'sh one.sh'", True),
        ("cat one.sh | sh", True),
        ("sh < one.sh", True),
        ("echo one.sh | xargs sh", True),
        ("chmod +x one.sh; ./one.sh | grep -q hello", False),
        ("unheard-of sh one.sh | grep -q hello", False),
        ("python tool.py one.sh", False),
    ],
)
def test_a_script_judges_behind_any_wrapper_unless_its_output_is_what_is_checked(script, judges):
    files = {"one.sh": "echo hello", "tool.py": "print(1)"}
    machinery = Machinery(files.get, files.get)
    machinery.trace(script)
    assert ("one.sh" in machinery.scripts | machinery.unnamed_scripts(files)) == judges


BEHIND = {
    "sums.py": "assert add(1, 2) == 3",
    "check.py": "",
    "check.php": "",
    "check.c": "int main() { assert(add(1, 2) == 3); }",
    "Makefile": ".PHONY: run\nall: sums\nsums:\n\tpython sums.py\nrun:\n\tpython app.py\n",
    "checks/__main__.py": "",
    "app.py": "assert ready",
    "gate.sh": "",
    "ci.mk": "all:\n\tsh gate.sh\n",
    "justfile": "all:\n    @sh gate.sh\n",
    "tox.ini": "[testenv]\ndeps = app.py\ncommands =\n    {envpython} {toxinidir}/check.py\n",
    "Taskfile.yml": "tasks:\n  all:\n    cmds:\n      - sh gate.sh\n",
    "noxfile.py": "def all(session):\n    session.run('sh', 'gate.sh')\n",
    "web/package.json": '{"scripts": {"test": "node verify.js"}}',
    "web/verify.js": "",
}


@pytest.mark.parametrize(
    ("check", "script"),
    [
        ("python -W error sums.py", "sums.py"),
        ("python -u -m check", "check.py"),
        ("python -m checks", "checks/__main__.py"),
        ("coverage run check.py", "check.py"),
        ("python -m coverage run check.py", "check.py"),
        ('"$PYTHON" check.py', "check.py"),
        ("php check.php", "check.php"),
        ("make --file=ci.mk", "gate.sh"),
        ("cc check.c add.c && ./a.out", "check.c"),
        ("make all", "sums.py"),
        ("just all", "gate.sh"),
        ("task all", "gate.sh"),
        ("python -m tox", "check.py"),
        ("nox", "gate.sh"),
        ("npm --prefix web test", "web/verify.js"),
        ("pnpm -C web t", "web/verify.js"),
    ],
)
def test_a_script_is_found_behind_options_task_runners_and_unknown_programs(check, script):
    machinery = Machinery(BEHIND.get, BEHIND.get)
    machinery.trace(check)
    assert script in machinery.scripts
    assert "app.py" not in machinery.scripts


@pytest.mark.parametrize("check", ["bandit app.py", "python app.py check.py", "cp check.py out"])
def test_a_file_that_is_only_an_argument_does_not_judge(check):
    machinery = Machinery(BEHIND.get, BEHIND.get)
    machinery.trace(check)
    assert not machinery.scripts


@pytest.mark.parametrize("check", ["make all; make run", "make $GOAL", "make -j 4"])
def test_a_rule_counts_unless_it_is_plain_that_no_goal_leads_to_it(check):
    machinery = Machinery(BEHIND.get, BEHIND.get)
    machinery.trace(check)
    assert "app.py" in machinery.scripts


PYTHON = "import subprocess, sys\n"
NODE = "const cp = require('child_process')\n"
TOX = "commands = [['sh', '{tox_root}/a/one.sh', {replace = 'posargs', extend = true}]]"
LEGACY_TOX = "[tool.tox]\nlegacy_tox_ini = '''\n  [testenv]\n  commands = sh a/one.sh\n'''"


@pytest.mark.parametrize(
    ("check", "path", "text", "judges"),
    [
        ("python ci.py", "ci.py", PYTHON + "subprocess.run(['sh', 'a/one.sh'], check=True)", True),
        ("python ci.py", "ci.py", PYTHON + "sys.exit(subprocess.call('sh a/one.sh'))", True),
        ("python ci.py", "ci.py", PYTHON + "S = R / 'a' / 'one.sh'\nrun(['sh', str(S)])", True),
        ("python ci.py", "ci.py", PYTHON + "for f in glob('a/*.sh'):\n  run(['sh', f])", True),
        ("python ci.py", "ci.py", PYTHON + "assert check_output(['sh', 'a/one.sh'])", False),
        ("node ci.js", "ci.js", NODE + "cp.execSync('sh a/one.sh')", True),
        ("node ci.js", "ci.js", NODE + "exit(cp.spawnSync('sh', ['a/one.sh']).status)", True),
        ("node ci.js", "ci.js", NODE + "equal(cp.execSync('sh a/one.sh'), 'hello')", False),
        ("tox", "tox.toml", f"[env_run_base]\n{TOX}", True),
        ("tox", "pyproject.toml", f"[tool.tox.env.unit]\n{TOX}", True),
        ("tox", "pyproject.toml", LEGACY_TOX, True),
        ("tox", "pyproject.toml", f"[tool.other]\n{TOX}", False),
        ("tox", "tox.toml", "[broken", False),
        ("cmake -B build", "CMakeLists.txt", "include(${CMAKE_SOURCE_DIR}/a/one.sh)", True),
    ],
)
def test_a_script_is_followed_from_a_program_or_from_settings(check, path, text, judges):
    files = {path: text, "a/one.sh": "echo hello"}
    machinery = Machinery(files.get, files.get)
    machinery.trace(check)
    assert ("a/one.sh" in machinery.scripts | machinery.unnamed_scripts(files)) == judges


def test_a_value_beside_a_piped_script_is_no_script():
    files = {"one": "grep -q 2 value", "value": "2"}
    machinery = Machinery(files.get, files.get)
    machinery.trace("cat value; cat one | sh")
    assert machinery.unnamed_scripts(files) == {"one"}
