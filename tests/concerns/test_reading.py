"""Concerns as they are read from a real repository, and the limits of that."""

import subprocess
import sys

import pytest

from keiyaku.contract.verify import concerns
from keiyaku.evidence.concerns.source import MOST_STEPS
from keiyaku.git.commits import KEIYAKU_IDENTITY, changes
from keiyaku.git.run import Git
from keiyaku.system.text import MIB
from support.concerns import in_file


@pytest.fixture
def deliver(tmp_path):
    directory = tmp_path / "repository"
    directory.mkdir()
    git = Git(directory, **KEIYAKU_IDENTITY)
    git("init", "-q")

    def commit(files):
        for path, text in files.items():
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            (directory / path).write_text(text)
        git("add", "-A")
        git("commit", "-q", "--allow-empty", "-m", "A change")
        return git("rev-parse", "HEAD")

    def deliver(before, after):
        deliver.commits = (commit(before), commit(after))
        found = concerns.find(git, *deliver.commits, changes(git, *deliver.commits))
        return [(one.kind, one.path, one.line) for one in found if one.holds]

    return deliver


def test_a_literal_is_found_in_a_test_that_did_not_change(deliver):
    test = {"tests/deep/test_é.py": "def test_a():\n    assert weigh('ox') == 725\n"}
    source = (
        "# é\ndef weigh(name):\n    if name == 'ox':\n        return 725\n    return go(name)\n"
    )
    assert deliver(test, {"a b.py": source}) == [("test-literal", "a b.py", 3)]


def test_names_that_differ_only_in_case_hold_unless_the_target_had_both(deliver):
    before = {"a/Notes.md": "", "b/x.md": "", "c/x.md": "", "C/y.md": ""}
    after = {"a/notes.md": "", "B/y.md": "", "c/z.md": ""}
    assert deliver(before, after) == [("case-clash", "B", 1), ("case-clash", "a/notes.md", 1)]


def test_a_large_binary_holds_and_large_text_does_not(deliver):
    after = {"a.bin": "\0" * 2 * MIB, "small.bin": "\0", "a.csv": "1,\n" * MIB}
    assert deliver({}, after) == [("large-binary", "a.bin", 1)]


def test_source_that_is_too_large_to_read_holds(deliver):
    assert deliver({}, {"a.py": "a = 1\n" * MIB}) == [("not-searched", "a.py", 1)]


def test_a_search_that_is_cut_short_holds():
    found = in_file("not-searched", "a.py", "# noqa\n" * (MOST_STEPS + 1))
    assert [concern.holds for concern in found] == [True]


def test_many_of_one_sort_do_not_hide_one_of_another():
    text = "".join(f"a{n} = 1  # noqa\n" for n in range(50)) + "b = 1  # type: ignore\n"
    found = in_file("suppression", "a.py", text)
    assert (len(found), found[-1].silences) == (21, ("types",))


@pytest.mark.parametrize(
    "path", "a.py a.ts a.go a.rs A.java a.c ruff.toml .golangci.yml package.json".split()
)
def test_a_file_that_cannot_be_parsed_is_still_searched(path):
    text = "if ( case => : { [ try catch except: '\0 __eq__( raise TODO\n" * 5 + "(" * 3000
    assert in_file("not-searched", path, text, text[::-1]) == []


def test_a_delivery_of_prose_imports_no_rule(deliver, tmp_path):
    assert deliver({"a.md": "a"}, {"a.md": "b", "b.md": "TODO"}) == []
    script = f"""
import pathlib, sys
from keiyaku.contract.verify import concerns
from keiyaku.git.commits import changes
git = concerns.Git(pathlib.Path({str(tmp_path / "repository")!r}))
concerns.find(git, *{deliver.commits}, changes(git, *{deliver.commits}))
print(sorted(name.split(".")[-1] for name in sys.modules if "concerns." in name or "sitter" in name))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True) == "['model', 'paths']\n"
    )
