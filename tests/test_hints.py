"""Each command in the source's strings is a real one, and some test runs it as it is printed."""

import ast
import re
import shlex
from collections import Counter
from functools import cache
from pathlib import Path

import click
import pytest

from keiyaku.cli.main import keiyaku
from keiyaku.errors import Usage
from support.hints import PLACEHOLDER
from support.project import git

TESTS = Path(__file__).parent
SOURCE = TESTS.parent / "src/keiyaku"
COMMAND = re.compile(
    r"(?:printf .*\| )?(?<![\w./-])keiyaku [a-z{-][^`,;\n]*"
    r"|(?:^|(?<=`)|(?<=: ))git (?:-C \{\} )?(?P<verb>[a-z][a-z-]*)[^`,;\n]*"
)
NAME_OF_A_HINT = re.compile(r"[\w/]+: (keiyaku|git|printf|cp|mv|rm) .*")

# These tell nobody to run anything.
NOT_HINTS = [
    # Keiyaku runs them itself, or looks for them in a text.
    "akuma/providers/builtin/tools: git status -z --no-renames --untracked-files=all -- :/ {}",
    "akuma/providers/builtin/tools: git update-index --add --remove -- {}",
    "sandbox/checkout_files: git restore --overlay --source={} .",
    "run/prompts: keiyaku allow --",
    # A sentence that only speaks of a command.
    "akuma/store/schema: keiyaku events",
    "cli/trust: keiyaku allow",
    "cli/trust: keiyaku {}",
    "git/commits: git commit",
    "run/prompts: keiyaku allow",
    "run/review_prompt: git show HEAD",  # For a reviewer, of the checkout that it is in.
    "system/crashes: keiyaku {}",
    "upkeep/codex_config: keiyaku install",
    "upkeep/install: keiyaku install",
]


def strings(node):
    """The strings in some code, without docstrings and the examples of `--help`."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.keyword(arg="example" | "epilog"):
            return
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=parts):
            yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from strings(child)


@cache
def hints_in_source():
    git_verbs = git(TESTS, "--list-cmds=main").split()
    found = Counter()
    for path in SOURCE.rglob("*.py"):
        module = path.relative_to(SOURCE).with_suffix("")
        code = path.read_text()
        for text in strings(ast.parse(code)):
            for command in COMMAND.finditer(text):
                if command["verb"] in (None, *git_verbs):
                    found[f"{module}: {command[0]}"] += 1
        for program in re.findall(r'join\(\["(keiyaku|git|cp|mv|rm)"', code):
            found[f"{module}: {program} {{}}"] += 1
    assert not Counter(NOT_HINTS) - found, "NOT_HINTS names what the source no longer has"
    return found - Counter(NOT_HINTS)


def hints_in_tests():
    found = Counter()
    for path in TESTS.rglob("test_*.py"):
        code = path.read_text()
        if re.search(r"^from support.hints import .*follow", code, re.MULTILINE):
            found.update(filter(NAME_OF_A_HINT.fullmatch, strings(ast.parse(code))))
    return found


def fault_in(words):
    """Why the command line would refuse these arguments, or None."""
    command = keiyaku
    try:
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words[0])
            words = words[1:]
        command.make_context("keiyaku", list(words))
    except click.exceptions.Exit:  # It was --help.
        return None
    except (click.UsageError, Usage) as error:
        return str(error)
    return None


def fault_of(hint):
    text = hint.partition("keiyaku ")[2]
    words = shlex.split(PLACEHOLDER.sub("1", text).replace("{}", "1"))
    if text.endswith(" {}") and not fault_in(words[:-1]):  # The value may be a list of options.
        return None
    return fault_in(words)


def test_every_printed_command_parses():
    faults = {hint: fault_of(hint) for hint in hints_in_source() if "keiyaku " in hint}
    assert {hint: fault for hint, fault in faults.items() if fault} == {}


@pytest.mark.parametrize(
    "text", ["lnad {}", "deliver {} --froce", "campaign init", "ls aku/ lists them", "allow --port"]
)
def test_a_command_that_cannot_work_is_found_out(text):
    assert fault_of(f"keiyaku {text}")


def test_every_printed_command_is_run_by_a_test():
    unfollowed = sorted(hints_in_source() - hints_in_tests())
    assert not unfollowed, "pass these to support.hints.follow:\n" + "\n".join(unfollowed)


def test_no_test_names_a_hint_that_is_gone():
    assert sorted(hints_in_tests().keys() - hints_in_source().keys()) == []
