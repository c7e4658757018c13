"""The manual's examples, run as they are printed.

A page's `sh` blocks run in order in one shell, and its `python` blocks as one script. They start in
an empty directory with a fresh home, unless the page says where they start. A `text output` block
is what the block before it prints. The model behind the ready-made archetypes is scripted.
"""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support.agents import API
from support.exams import writes
from support.model import Model, Say, Shell
from support.project import Project

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
IN_THE_TUTORIALS_PROJECT = "(tutorial.md#make-a-project)"
IN_THE_CLONE = "In the clone, run the demo"
OTHER_NAMES_FOR_CODE = {"bash", "zsh", "shell", "console", "shell-session", "py", "python3"}
END_OF_BLOCK = "-- end of block --"
VARYING = {
    "PATH": r"(?<!\S)/\S+",
    "TIME": r"\d{4}-\d\d-\d\d \d\d:\d\d \S+(?=:)|\b\d+(\.\d)?s\b",
    "HASH": r"\b[0-9a-f]{7,}\b",
}

COMPOUND = """\
import re

UNITS = {"s": 1, "m": 60, "h": 3600}


def parse(text):
    return sum(int(count) * UNITS[unit] for count, unit in re.findall(r"(\\d+)(\\w)", text))
"""
SHOW = '\n\ndef show(seconds):\n    return f"{seconds}s"\n'
PLANNED = {
    "name": "print",
    "title": "Print durations",
    "objective": "Add durations.show, which undoes parse.",
    "criteria": ["show(5400) is '1h30m'"],
    "region": ["*.py"],
    "needs": [],
    "priority": 2,
}


@dataclass
class Block:
    code: str
    output: str | None = None


def fences(page):
    return [token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence"]


def blocks_of(page, language):
    blocks = []
    for fence in fences(page):
        if fence.info.split()[:1] == [language]:
            blocks.append(Block(fence.content))
        elif fence.info == "text output" and language == "sh":
            blocks[-1].output = fence.content
    return blocks


def examples():
    for page in PAGES:
        for language in ("sh", "python"):
            if blocks_of(page, language):
                yield pytest.param(page, language, id=f"{page.name} {language}")


def file_of_test(call, expected):
    return (
        "import unittest\n\nimport durations\n\n\nclass Added(unittest.TestCase):\n"
        f"    def test_it(self):\n        self.assertEqual(durations.{call}, {expected!r})\n"
    )


def answer(request):
    """Honest work, in whichever role the last prompt gives."""
    messages = request.body["messages"]
    prompt = [each["content"] for each in messages if each["role"] == "user"][-1]
    if "Review a delivery" in prompt:
        return Say(json.dumps({"satisfied": True, "summary": "Read it."}))
    if "a plan of tasks" in prompt:
        return Say(json.dumps({"tasks": [PLANNED], "notes": ""}))
    if "JSON Schema" in prompt:
        return Say(json.dumps({"claim": "None."}))
    if messages[-1]["role"] == "tool":
        return Say("Done.")
    return Shell(work_for(prompt))


def work_for(prompt):
    if "You are the examiner" in prompt:
        return writes({"test_exam.py": file_of_test("parse('2h5m7s')", 7507)})
    if "Print seconds" in prompt:
        test = file_of_test("show(5)", "5s")
        return writes({"durations.py": COMPOUND + SHOW, "test_show.py": test})
    if "evidence of" in prompt:
        return "python3 -m unittest"
    test = file_of_test("parse('1h30m')", 5400)
    return writes({"durations.py": COMPOUND, "test_compound.py": test})


def run(argv, directory):
    done = subprocess.run(
        argv,
        cwd=directory,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def run_in_one_shell(blocks, directory):
    """What each block printed. One whose output is shown is judged by that, and may exit with 1."""
    script = ""
    for block in blocks:
        if block.output is None:
            script += "set -e\n"
        else:
            script += "set +e\n"
        script += f"{block.code}echo '{END_OF_BLOCK}'\n"
    return run(["bash", "-c", script], directory).split(f"{END_OF_BLOCK}\n")[:-1]


def steady(text):
    for name, pattern in VARYING.items():
        text = re.sub(pattern, name, text)
    return text.rstrip("\n") + "\n"


def is_shown_by(printed, shown):
    """Whether the lines are the same, where a line of three dots stands for any number of them."""
    pieces = re.split(r"(?m)^\.\.\.\n", steady(shown))
    pattern = r"(?:.*\n)*".join(re.escape(piece) for piece in pieces)
    return re.fullmatch(pattern, steady(printed)) is not None


def starting_place(page, empty):
    text = page.read_text()
    if IN_THE_CLONE in text:
        return ROOT
    if IN_THE_TUTORIALS_PROJECT in text:
        run_in_one_shell(blocks_of(TUTORIAL, "sh")[:1], empty)
        return empty / "durations"
    return empty


@pytest.mark.agent
@pytest.mark.confined
@pytest.mark.parametrize(("page", "language"), list(examples()))
def test_a_pages_examples_run_as_printed(tmp_path, page, language):
    empty = tmp_path / "empty"
    empty.mkdir()
    directory = starting_place(page, empty)
    blocks = blocks_of(page, language)
    with Model(*[answer] * 200) as model:
        # The README and the tutorial promise to need no account, so they get no model.
        if page not in (ROOT / "README.md", TUTORIAL):
            for name in ("worker", "claude", "codex"):
                API.define(Project(directory), model, name)
        if language == "python":
            run([sys.executable, "-c", "".join(block.code for block in blocks)], directory)
            return
        outputs = run_in_one_shell(blocks, directory)
    for block, printed in zip(blocks, outputs, strict=True):
        if block.output is not None:
            assert is_shown_by(printed, block.output), f"{block.code}\nprinted:\n{printed}"


def test_no_example_escapes_under_another_name_for_its_language():
    for page in PAGES:
        for fence in fences(page):
            assert not OTHER_NAMES_FOR_CODE.intersection(fence.info.split()[:1]), page.name


def test_shown_output_may_differ_only_in_hashes_times_paths_and_dots():
    shown = "...\nlanded as c838e39d840c (2 tests, 0.2s) in /home/you\n"
    assert is_shown_by("working\nlanded as 0123456789ab (2 tests, 1.5s) in /tmp/a\n", shown)
    assert not is_shown_by("landed as 0123456789ab (1 test, 1.5s) in /tmp/a\n", shown)
    assert not is_shown_by("landed as 0123456789ab (2 tests, 1.5s) in /tmp/a\nfailed\n", shown)
