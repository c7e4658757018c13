"""Every command in the manual, the skills and the help is one that the real CLI takes."""

import re
import shlex
from pathlib import Path

import click
import pytest

from keiyaku.cli.common import Face
from keiyaku.cli.main import keiyaku
from keiyaku.contract.terms.parse import parse

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("src/keiyaku/hosts/skills/*/*.md")),
]


def verbs(group=keiyaku):
    yield group
    for name in group.list_commands(None) if isinstance(group, click.Group) else ():
        yield from verbs(group.get_command(click.Context(group), name))


def assert_parses(line):
    words = shlex.split(re.split(r" (<<|>) ?", line)[0], comments=True)[1:]
    words = words[2:] if words[:1] == ["-C"] else words
    command = keiyaku
    while isinstance(command, click.Group):
        command = command.get_command(click.Context(command), words.pop(0))
    command.make_context(command.name, words, obj=Face())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.parent.name + "/" + page.name)
def test_a_pages_commands_parse_and_its_links_lead_somewhere(page):
    text = page.read_text()
    lines = re.findall(r"(?m)^keiyaku .*", text.replace("\\\n", ""))
    if page.name == "SKILL.md":
        assert f"name: {page.parent.name}\n" in text
        lines += re.findall(r"`(keiyaku [^`]+)`", text)
    for line in lines:
        assert_parses(line)
    for contract in re.findall(r"(?s)````markdown\n(# .*?)````", text):
        assert parse(contract).checks
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_every_help_has_an_example_that_parses():
    for command in verbs():
        examples = re.findall(r"keiyaku .*", command.epilog or "")
        assert examples, command.name
        for line in examples:
            assert_parses(line)


def test_the_shell_gets_completions_and_a_version(project):
    env = {
        "_KEIYAKU_COMPLETE": "bash_complete",
        "COMP_WORDS": "keiyaku task rea",
        "COMP_CWORD": "2",
    }
    assert project.run(env=env).stdout == "plain,ready\n"
    assert re.fullmatch(r"keiyaku \d.*\n", project.run("--version").stdout)
