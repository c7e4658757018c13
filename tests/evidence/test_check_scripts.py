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
