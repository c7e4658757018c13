"""A module of the product is judged as such, even with a test's name."""

import pytest

from keiyaku.contract.verify import concerns, misnamed
from keiyaku.git.commits import changes
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree
from support.verdicts import Target, blamed

PYTEST = "python -m pytest -q tests"
ODD = "def test_odd(n):\n    return n % 2 == 1\n"
TEST = "from pkg import tests\n\ndef test_it():\n    assert tests.test_odd(3)\n"
PACKAGE = {"pkg/__init__.py": "from . import tests\n", "pkg/tests.py": ODD}


def edited(project, before, after):
    base = project.commit(before)
    head = project.commit(after)
    git = Git(project.root)
    return git, base, head, changes(git, base, head)


@pytest.mark.parametrize(
    ("path", "user", "line", "is_product"),
    [
        ("src/p/tests.py", "src/p/a.py", "from .tests import X", True),
        ("src/p/test.py", "src/p/b/a.py", "from p.test import X", True),
        ("p/test/__init__.py", "p/a.py", "import p.test", True),
        ("src/test.ts", "src/index.ts", "export { x } from './test.js';", True),
        ("src/p/tests.py", "src/p/a.py", "# from .tests import X", False),
        ("src/p/tests.py", "src/q/a.py", "from .tests import X", False),
        ("src/p/tests.py", "src/p/test_a.py", "from .tests import X", False),
        ("p/tests.py", "runtests.py", "import p.tests", False),
    ],
)
def test_only_an_import_by_the_product_counts(project, path, user, line, is_product):
    git, base, _, changed = edited(project, {path: "X = 1", user: line}, {path: "X = 2"})
    assert (path in misnamed.among(git, Tree(git, base), changed)) == is_product


def test_a_delivery_cannot_free_a_test_by_importing_it(project):
    before = PACKAGE | {"pkg/__init__.py": ""}
    git, base, _, changed = edited(project, before, PACKAGE | {"pkg/tests.py": ""})
    assert misnamed.among(git, Tree(git, base), changed) == set()


def test_it_is_not_put_back_so_a_fix_passes_and_a_break_shows(project):
    broken = ODD.replace("== 1", "== 0")
    target = Target(project, PACKAGE | {"tests/test_a.py": TEST})
    files = {"pkg/tests.py": broken, "tests/test_a.py": TEST.replace("3", "2")}
    assert blamed(target.verdict(PYTEST, files)) == ["tests/test_a.py"]
    target = Target(project, {"pkg/tests.py": broken})
    assert target.verdict(PYTEST, {"pkg/tests.py": ODD}).passed


def test_a_module_that_asserts_for_tests_is_put_back_though_the_product_imports_it(project):
    same = "def assert_same(a, b):\n    assert a == b\n"
    test = "import pkg\n\ndef test_it():\n    pkg.tests.assert_same(pkg.X, 1)\n"
    start = "from . import tests\nX = 1\n"
    target = Target(
        project, {"pkg/__init__.py": start, "pkg/tests.py": same, "tests/test_a.py": test}
    )
    files = {"pkg/__init__.py": start.replace("1", "2"), "pkg/tests.py": same.replace("==", "!=")}
    assert blamed(target.verdict(PYTEST, files)) == ["pkg/tests.py"]


def test_it_is_searched_for_concerns(project):
    stub = ODD + "def test_even(n):\n    raise NotImplementedError\n"
    found = concerns.find(*edited(project, PACKAGE, {"pkg/tests.py": stub}))
    assert [(one.kind, one.path) for one in found] == [("stub", "pkg/tests.py")]


def test_changed_snapshots_and_golden_files_are_shown(project):
    paths = ["__snapshots__/a.js.snap", "examples/a.expected.txt", "tests/golden/a.txt"]
    before = dict.fromkeys([*paths, "notes.txt"], "1")
    after = dict.fromkeys([*before, "tests/golden/new.txt"], "2")
    found = concerns.find(*edited(project, before, after))
    assert [one.path for one in found] == paths
    assert {(one.kind, one.holds) for one in found} == {("changed-test", False)}
