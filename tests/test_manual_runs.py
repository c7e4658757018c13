"""The manual's examples, run as they are printed. Every archetype is the built-in agent."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.agents import API
from support.exams import FIXED, SIMPLE, SOURCE, file_of_tests, writes
from support.model import Model, Say, Shell
from support.project import write

ROOT = Path(__file__).parents[1]
MODULE = "durations"
WORK = writes({"durations.py": FIXED})
DAYS_CODE = (
    "from durations import parse as _parse\n\n\ndef parse(days):\n    return days * _parse('24h')\n"
)
DAYS_WORK = writes(
    {"days.py": DAYS_CODE, "test_days.py": file_of_tests("days", two="parse(2) == 172800")}
)
EXAM = writes({"test_exam.py": file_of_tests(MODULE, mixed="parse('2h5m7s') == 7507")})
DAYS_EXAM = writes({"test_days_exam.py": file_of_tests("days", week="parse(7) == 604800")})
DAYS = "Turn days into seconds with days.parse"
PLANNED = {
    "name": "print",
    "title": "Print durations",
    "objective": "Add durations.show, which undoes parse.",
    "criteria": ["show(5400) is '1h30m'"],
    "region": ["*.py"],
    "needs": [],
    "priority": 2,
}
FILES = {
    ".gitignore": ".*_cache\n__pycache__\n",
    "Makefile": "all:\n\techo built > out.bin\n",
    "docs/spec.md": "Print durations as they are parsed.\n",
    "durations.py": SOURCE + SIMPLE,
    "untidy.py": "import os\n",
    "test_durations.py": file_of_tests(MODULE, compound="parse('1h30m') == 5400"),
}
UNTRACKED = {
    "contract.md": "# Parse durations\n## Objective\nAs tested.\n## Verification\n```bash\npytest\n```\n",
    "record.jsonl": '{"edit": "report.md"}\n{"command": "pytest", "exit_code": 0}\n',
    "report.md": "Mended.\n",
}
# What a page takes for granted, by the words that it comes before.
BEFORE = {
    "keiyaku audit": f"cd ~/.keiyaku/worktrees/*/*; {WORK}git commit -qam Work",
    "keiyaku campaign init": "keiyaku run contract.md --worker claude --gates verified",
    "keiyaku goal": "keiyaku call claude --alias @scout",
    "keiyaku evidence @scout": "keiyaku wait @scout",
    "keiyaku run --ready": f"keiyaku task add Days --body $'{DAYS}\\n## Verification\\n```sh\\npytest test_days*\\n```'",
    "keiyaku run contract.md --worker claude --reviewer": "sed -i '1c# Parse hours' contract.md",
    "keiyaku answer": (
        "keiyaku run --objective $'Parse durations\\nAllow 2d.' --worker claude || test $? = 1"
    ),
    "keiyaku report  ": """
        for name in lexer parser; do
            printf '# %s\\n## Objective\\nWrite it.\\n' $name | keiyaku bind -
            (cd ~/.keiyaku/worktrees/*/$name; mkdir -p src; seq -f 'x%g = 0' 40 > src/$name.py)
            keiyaku deliver kei/$name --include-dirty
        done
        keiyaku review kei/lexer --satisfied""",
    "keiyaku bind contract.md --target": "git clone -q --bare . ../up; git remote add origin ../up",
    "for each in Akumas": "prompts = ['Find one.', 'Find two.']",
}
# What a reader would copy from an earlier command's output.
COPIED = {
    "3fa9c1": '$(keiyaku diff kei/parser --json | grep -oP \'"change": *"\\K\\w{6}\' | head -1)',
}


def examples(language):
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())
        # The README's first block sets up this very checkout, which CI does.
        if script := "".join(block for block in blocks if not block.startswith("make ")):
            for words, step in BEFORE.items():
                script = script.replace(words, f"{step}\n{words}")
            for words, value in COPIED.items():
                script = script.replace(words, value)
            yield pytest.param(language, script, id=f"{page.name} {language}")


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
    if "Allow 2d." in prompt and "24 hours" not in prompt:
        return Say("QUESTION: How long is a day?")
    if messages[-1]["role"] == "tool":
        return Say("Done.")
    return Shell(work_for(prompt))


def work_for(prompt):
    if "You are the examiner" in prompt:
        return DAYS_EXAM if DAYS in prompt else EXAM
    if "evidence of" in prompt:
        return "git init -q /tmp/r && git -C /tmp/r commit --allow-empty -m Mend && pytest -q"
    if "Fix the lint" in prompt:
        return "ruff check --fix ."
    if "Allow 2d." in prompt:
        return """sed -i 's/smh/smhd/; s/3600}/3600, "d": 86400}/' durations.py"""
    return DAYS_WORK if DAYS in prompt else WORK


@pytest.mark.agent
@pytest.mark.confined
@pytest.mark.parametrize(("language", "script"), [*examples("sh"), *examples("python")])
def test_a_pages_examples_run_as_printed(project, language, script):
    project.commit(FILES | ({"durations.py": FIXED} if "goal" in script else {}))
    write(project.root, UNTRACKED)
    with Model(*[answer] * 200) as model:
        for name in "worker claude codex cheap strong".split():
            API.define(project, model, name)
        shell = ["bash", "-e"] if language == "sh" else [sys.executable]
        done = subprocess.run(
            [*shell, "-c", script], cwd=project.root, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout + done.stderr
