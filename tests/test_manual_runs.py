"""The manual's examples, run as they are printed. Every archetype is the built-in agent."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.agents import API
from support.model import Model, Say, Shell
from support.project import write

ROOT = Path(__file__).parents[1]
WORK = "echo 'def parse(text): return 5400' > durations.py; echo $RANDOM > work-$RANDOM$RANDOM"
FILES = {
    ".gitignore": ".*_cache\n",
    "Makefile": "all:\n\techo built > out.bin\n",
    "durations.py": "def parse(text): return 60\n",
    "test_durations.py": "from durations import parse\n\n\ndef test(): assert parse('1h30m') == 5400\n",
}
UNTRACKED = {
    "contract.md": "# Parse durations\n## Objective\nAs tested.\n## Verification\n```bash\npytest\n```\n",
    "record.jsonl": '{"edit": "report.md"}\n{"command": "pytest", "exit_code": 0}\n',
    "report.md": "Mended.\n",
}
# What a page takes for granted, by the words that it comes before.
BEFORE = {
    "keiyaku audit": f"cd ~/.keiyaku/worktrees/*/*; {WORK}; git add .; git commit -qm Work",
    "keiyaku campaign init": "keiyaku run contract.md --worker claude --gates verified",
    "keiyaku goal": "keiyaku call claude --alias @scout",
    "keiyaku evidence @scout": "keiyaku wait @scout",
    "keiyaku run --ready": "keiyaku task add Tidy --body $'## Verification\\n```sh\\ntrue\\n```'",
    "keiyaku bind contract.md --target": "git clone -q --bare . ../up; git remote add origin ../up",
    "for each in Akumas": "prompts = ['Find one.', 'Find two.']",
}


def examples(language):
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())
        # The README's first block sets up this very checkout, which CI does.
        if script := "".join(block for block in blocks if not block.startswith("make ")):
            for words, step in BEFORE.items():
                script = script.replace(words, f"{step}\n{words}")
            yield pytest.param(language, script, id=f"{page.name} {language}")


def answer(request):
    last = request.body["messages"][-1]
    if "Review a delivery" in last["content"]:
        return Say(json.dumps({"satisfied": True, "summary": "Read it."}))
    if "JSON Schema" in last["content"]:
        return Say(json.dumps({"claim": "None."}))
    if last["role"] == "tool":
        return Say("Done.")
    if "evidence of" in last["content"]:
        return Shell(
            "git init -q /tmp/r && git -C /tmp/r commit --allow-empty -m Mend && pytest -q"
        )
    return Shell(WORK)


@pytest.mark.agent
@pytest.mark.confined
@pytest.mark.parametrize(("language", "script"), [*examples("sh"), *examples("python")])
def test_a_pages_examples_run_as_printed(project, language, script):
    project.commit(FILES | ({"durations.py": "parse = lambda _: 5400"} if "goal" in script else {}))
    write(project.root, UNTRACKED)
    with Model(*[answer] * 100) as model:
        for name in "worker claude codex cheap strong".split():
            API.define(project, model, name)
        shell = ["bash", "-e"] if language == "sh" else [sys.executable]
        done = subprocess.run(
            [*shell, "-c", script], cwd=project.root, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout + done.stderr
