"""Trees are read and edited a directory at a time. Git's own index is the oracle."""

import random

import pytest

from keiyaku.evidence.tests.file_roles import WORDS_OF_TESTS, role
from keiyaku.git.commits import files_holding
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree

NAMES = ("a", "a.b", "b", "new\nline\t\udcff")


@pytest.fixture
def git(tmp_path):
    git = Git(tmp_path)
    git("init", "-q")
    return git


def by_index(git, tree, edits):
    git("read-tree", tree or "--empty")
    lines = [f"0 {'0' * 40}\t{path}\0" for path, entry in edits.items() if not entry]
    lines += [f"{entry[0]} {entry[1]}\t{path}\0" for path, entry in edits.items() if entry]
    git("update-index", "-z", "--replace", "--index-info", stdin="".join(lines))
    return git("write-tree")


def test_random_edits_make_the_tree_that_an_index_would(git):
    chance = random.Random(1)
    blob = git("hash-object", "-w", "--stdin", stdin="text")
    choices = [
        None,
        None,
        ("100644", blob),
        ("100755", blob),
        ("120000", blob),
        ("160000", "1" * 40),
    ]
    tree = by_index(git, None, {})
    for _ in range(30):
        paths = ["/".join(chance.choices(NAMES, k=chance.randint(1, 4))) for _ in range(12)]
        edits = {
            path: chance.choice(choices) for path in [*paths, *list(Tree(git, tree).entries)[:3]]
        }
        edited = Tree(git, tree).edited(edits)
        assert edited == by_index(git, tree, edits)
        tree = edited
    assert Tree(git, tree).edited(dict.fromkeys(Tree(git, tree).entries)) == by_index(git, None, {})


def test_only_files_are_entries_however_many_directories_are_asked_for(git):
    entry = ("100644", git("hash-object", "-w", "--stdin", stdin="text"))
    files = {f"top/{number}/file": entry for number in range(40)} | {"plain": entry}
    name = by_index(git, None, files)
    tree = Tree(git, name)
    for _ in ("a directory at a time", "from the whole listing"):
        for path in (
            "",
            "top",
            "top/1",
            "top/1/",
            "/plain",
            "/top/1/file",
            "top//1/file",
            "plain/x",
        ):
            assert path not in tree.entries
        assert tree.has_directory("top/1")
        assert not tree.has_directory("plain")
        assert dict(tree.entries) == files
    assert tree.edited({".git/config": entry, "../up": entry, "top": None}) == name


def test_the_search_among_tests_misses_no_kind_of_test_and_reads_nothing_else(git):
    tests = """a/test_a.py a/ATest.java a/a.spec.ts a/a.bats fixtures/a.py golden/a.c expected/a.go
        snapshots/a.js a/__mocks__/a.js e2e/a.ts a/rails_helper.rb a/a.ambr a/conftest.py""".split()
    assert {role(path) for path in tests} == {"test", "support"}
    entry = ("100644", git("hash-object", "-w", "--stdin", stdin="needle"))
    tree = by_index(git, None, dict.fromkeys([*tests, "a/product.py"], entry))
    assert files_holding(git, tree, "needle", WORDS_OF_TESTS) == sorted(tests)
