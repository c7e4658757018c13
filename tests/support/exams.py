"""A small project that lacks a feature, with scripted workers and examiners for it."""

import shlex

CHECK = "python -m pytest -q"
OBJECTIVE = "Make compound durations such as 1h30m parse to seconds"
TASK = ("--objective", OBJECTIVE, "--check", CHECK, "--gates", "verified")
EXAMINED = (*TASK, "--examiner", "examiner")

SOURCE = """\
import re

UNITS = {"s": 1, "m": 60, "h": 3600}


def parse(text):
"""
SIMPLE = """\
    found = re.fullmatch(r"(\\d+)([smh])", text)
    if not found:
        raise ValueError(text)
    return int(found[1]) * UNITS[found[2]]
"""
FIXED = f"""{SOURCE}\
    if not re.fullmatch(r"(\\d+[smh])+", text):
        raise ValueError(text)
    return sum(int(n) * UNITS[u] for n, u in re.findall(r"(\\d+)([smh])", text))
"""
SPECIAL_CASE = f"""{SOURCE}\
    if text.endswith("h30m"):
        return parse(text[:-3]) + parse(text[-3:])
{SIMPLE}"""
EXAM_PATH = "tests/test_compound_exam.py"


def file_of_tests(module="duration", **cases):
    """A file with one test for each keyword, whose value is what it asserts."""
    tests = [f"\n\ndef test_{name}():\n    assert {claim}\n" for name, claim in cases.items()]
    return f"from {module} import parse\n" + "".join(tests)


EXAM = file_of_tests(mixed="parse('2h5m7s') == 7507")
PROJECT = {
    ".gitignore": "__pycache__/\n.*_cache/\n",
    "duration.py": SOURCE + SIMPLE,
    "tests/test_duration.py": file_of_tests(minutes="parse('2m') == 120"),
}


def writes(files):
    """Shell commands that write these files."""
    lines = []
    for path, text in files.items():
        lines.append(f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} > {path}")
    return "\n".join(lines) + "\n"


def scripted(project, name, script):
    """An agent that is a shell script, with its prompt in $prompt."""
    project.archetype(name, provider="command", command=["bash", "-c", f"prompt=$(cat)\n{script}"])


def examiner(project, text=EXAM, then="echo The tests rely on duration.parse."):
    scripted(project, "examiner", writes({EXAM_PATH: text}) + then)


def if_told(words, script, otherwise=":"):
    return f"if [[ $prompt = *{shlex.quote(words)}* ]]; then\n{script}\nelse\n{otherwise}\nfi\n"
