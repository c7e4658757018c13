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
