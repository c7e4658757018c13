"""Which of a delivery's edits to a build file or a test reach the second run."""

import pytest

from keiyaku.evidence.tests.build_files import Moves, with_moves
from keiyaku.evidence.tests.file_roles import role
from keiyaku.evidence.tests.moved_files import MovedFiles
from keiyaku.evidence.tests.moved_imports import Side, with_moved_imports, without_promoted_helpers
from keiyaku.evidence.tests.moved_names import MovedNames

MOVES = Moves(
    added=["b.c", "src/m.js", "new.sh", "sums.py"],
    removed=["old.c", "lib/m.js", "calc.py"],
    emptied=["lib"],
    new_tests=["test_b.c"],
    successor={"lib/m.js": "src/m.js", "calc.py": "sums.py"}.get,
)
CMAKE = "CMakeLists.txt"


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("Makefile", "SRC = a.c\n", "SRC = a.c b.c\n"),
        ("Makefile", "SRC = a.c old.c\n", "SRC = a.c\n"),
        ("Makefile", "OBJ = \\\n  a.o\nx:\n", "OBJ = \\\n  a.o \\\n  $(OUT)/b.o\nx:\n"),
        ("Makefile", "SRC = a.c\nx:\n", "SRC = a.c\nSRC += b.c\nx:\n"),
        ("Makefile", "x:\n\tcc -Ilib lib/*.js\n", "x:\n\tcc -Isrc src/*.js\n"),
        ("Makefile", "x:\n\tpytest --cov=calc\n", "x:\n\tpytest --cov=sums\n"),
        ("package.json", '{"build":"cp lib/m.js dist/"}', '{"build":"cp src/m.js dist/"}'),
        (CMAKE, "add_library(a\n  a.c\n)\n", "add_library(a\n  a.c\n  b.c\n)\n"),
        (CMAKE, "x()\n", "x()\nadd_library(b STATIC b.c)\ntarget_link_libraries(a PRIVATE b)\n"),
        (CMAKE, "x(skips EXCLUDE_FROM_ALL a.c)\n", "x(skips EXCLUDE_FROM_ALL a.c b.c)\n"),
        ("package.json", '{"build":"cat a.js >out"}', '{"build":"cat a.js src/m.js >out"}'),
        ("meson.build", "sources = ['a.c']\n", "sources = ['a.c', 'b.c']\n"),
    ],
)
def test_an_edit_that_only_names_files_carries_over(path, before, after):
    assert with_moves(path, before, after, MOVES) == after


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("Makefile", "x:\n\tsh gate.sh\n", "x:\n\tsh new.sh gate.sh\n"),
        ("Makefile", "x:\n\tsh gate.sh\n", "x:\n\tsh new.sh\n"),
        ("Makefile", "x:\n\techo a.c\n\t./t\n", "x:\n\techo a.c b.c \\\n\t./t\n"),
        ("Makefile", "x:\n\tcc t.c\n", "x:\n\tcc b.c\n"),
        ("Makefile", "x:\n\tcc t.c\n", "x:\n\tcc t.c -DNDEBUG b.c\n"),
        ("Makefile", "FLAGS = -g\n", "FLAGS = -g\nFLAGS += -include b.c\n"),
        (CMAKE, "add_test(a a)\n", "#add_test(a a)\n"),
        (CMAKE, "add_test(a a)\n", "add_test(a a)\nadd_executable(b test_b.c)\nadd_test(b b)\n"),
    ],
)
def test_any_other_edit_is_put_back(path, before, after):
    assert with_moves(path, before, after, MOVES) == before


def test_a_build_file_s_edits_are_judged_one_by_one():
    before = "SRC = a.c\nx:\n\t./t\n"
    after = "SRC = a.c b.c test_b.c\nx:\n\t./t || true\n"
    assert with_moves("Makefile", before, after, MOVES) == "SRC = a.c b.c\nx:\n\t./t\n"


def followed(path, before, after, target, delivery):
    sides = [Side(files, files.get, role) for files in (target, delivery)]
    names = MovedNames(target | delivery, target.get, delivery.get)
    return with_moved_imports(path, before, after, *sides, names)


OLD = {"old.py": "X = 1"}
NEW = {"new.py": "X = 1"}


@pytest.mark.parametrize(
    ("before", "after", "delivery", "expected"),
    [
        ("from old import X\n", "from new import X\n", NEW, "from new import X\n"),
        ("from old import X\n", "from new import X\n", NEW | {"old.py": ""}, "from new import X\n"),
        ("import old\nold.X\n", "import new\nnew.X + 1\n", NEW, "import new as old\nold.X\n"),
        ("from old import X\n", "from new import X\n", OLD | NEW, None),
        ("from old import X\n", "from tests.new import X\n", {"tests/new.py": "X = 1"}, None),
        ("from old import X\n", "from new import Y as X\n", {"new.py": "Y = 1"}, None),
        ("from math import X\n", "from new import X\n", NEW, None),
    ],
    ids=["renamed", "moved", "module", "still there", "to a test", "other name", "not ours"],
)
def test_an_import_follows_only_a_name_that_has_moved(before, after, delivery, expected):
    assert followed("tests/test_a.py", before, after, OLD, delivery) == (expected or before)


@pytest.mark.parametrize(
    ("path", "line", "old", "new"),
    [
        ("test/t.c", '#include "../old.h"\n', "old.h", "new.h"),
        ("test/t.js", "const { x } = require('../old');\n", "old.js", "new.js"),
        ("test/t.ts", "import { x } from '../old.js'\n", "old.ts", "new.ts"),
        ("ATest.java", "import a.old.B;\n", "src/a/old/B.java", "src/a/new/B.java"),
    ],
)
def test_an_import_follows_in_other_languages_too(path, line, old, new):
    moved = line.replace("old", "new")
    assert followed(path, line + "1", moved + "2", {old: "x"}, {new: "x"}) == moved + "1"
    assert followed(path, line, moved, {old: "x"}, {old: "x", new: "x"}) == line


@pytest.mark.parametrize(
    ("path", "test", "ending", "code"),
    [
        ("tests/test_a.py", "from old import add\n", ".py", "def add(a, b): ..."),
        ("tests/test_a.py", "import old as m\nm.add\n", ".py", "add = sum"),
        ("test/t.js", "const { add } = require('../old');\n", ".js", "exports.add = () => 4"),
        ("test/t.ts", "import { add } from '../old'\n", ".ts", "export function add() {}"),
        ("test/t.c", '#include "../old.h"\nadd(2, 2);\n', ".h", "int add(int a, int b);"),
    ],
)
def test_an_import_does_not_follow_to_what_may_be_a_stand_in(path, test, ending, code):
    old, new, other = ({name + ending: code} for name in ("old", "new", "other"))
    moved = test.replace("old", "new")
    assert followed(path, test, moved, old, new) == moved
    assert followed(path, test, moved, old | other, new | other) == moved
    assert followed(path, test, moved, old, new | other) == test
    assert followed(path, test, moved, old | new, new) == test


def test_a_go_helper_leaves_its_test_only_if_the_package_has_it_unchanged():
    helper = "func double(n int) int {\n\treturn 2 * n\n}\n"
    test = "package p\nfunc TestTwo(t *testing.T) {}\n"
    assert without_promoted_helpers(test + helper, test, f"package p\n{helper}") == test
    changed = "package p\n" + helper.replace("2", "3")
    assert without_promoted_helpers(test + helper, test, changed) == test + helper


@pytest.mark.parametrize(
    ("path", "before"),
    [
        ("ruff.toml", 'exclude = ["a.py"]\n'),
        (".coveragerc", "[run]\nomit = a.py\n"),
        ("Makefile", "x:\n\tcoverage report --omit=a.py\n"),
        ("jest.config.js", 'module.exports = {setupFiles: ["a.js"]}\n'),
        ("package.json", '{"jest": {"setupFiles": ["a.js"]}}\n'),
    ],
)
def test_a_new_file_does_not_join_a_list_in_a_tool_s_settings(path, before):
    after = before.replace('a.py"', 'a.py", "sums.py"').replace("a.py\n", "a.py,sums.py\n")
    after = after.replace('a.js"', 'a.js", "src/m.js"')
    assert with_moves(path, before, after, MOVES) == before


def test_a_new_file_does_not_join_such_a_list_under_cover_of_a_move():
    before = 'exclude = ["calc.py"]\n'
    moved = 'exclude = ["sums.py"]\n'
    moves = Moves(added=["sums.py", "more.py"], removed=["calc.py"], successor=MOVES.successor)
    assert with_moves("ruff.toml", before, moved, moves) == moved
    assert with_moves("ruff.toml", before, 'exclude = ["sums.py", "more.py"]\n', moves) == before


def test_an_import_does_not_follow_a_name_whose_callers_went_to_another():
    test = "from old import add\n"
    moved = test.replace("old", "new")
    target = {"old.py": "def add(a, b): ...", "app.py": test + "print(add(1, 2))\n"}
    honest = {
        "old.py": "def plus(a, b): ...",
        "new.py": target["old.py"],
        "app.py": moved + "print(add(1, 2))\n",
    }
    assert followed("tests/test_a.py", test, moved, target, honest) == moved
    stand_in = honest | {"app.py": target["app.py"].replace("add", "plus")}
    assert followed("tests/test_a.py", test, moved, target, stand_in) == test


def test_a_mock_follows_a_renamed_module_to_a_name_that_the_test_does_not_import():
    test = "from old import X\npatch('old.clock.now')\npatch('older.now')\n"
    moved = "from new import X\npatch('new.clock.now')\npatch('older.now')\n"
    assert followed("tests/test_a.py", test, moved, OLD, NEW) == moved
    split = NEW | {"old.py": "import clock"}
    assert "'old.clock.now'" in followed("tests/test_a.py", test, moved, OLD, split)


@pytest.mark.parametrize("ending", [".py", "/core.py"])
def test_a_name_follows_only_to_the_file_that_has_the_content(ending):
    code = "def add(a, b):\n    return a + b\n"
    target = {f"calc{ending}": code}
    delivery = {f"sums{ending}": code + "ZERO = 0\n", f"tiny{ending}": "def one(a): return a\n"}
    successor = MovedFiles(delivery, target.get, delivery.get).successor
    moves = Moves(added=delivery, removed=target, emptied=["calc"], successor=successor)
    before = "x:\n\tpytest --cov=calc\n"
    moved = before.replace("calc", "sums")
    assert with_moves("Makefile", before, moved, moves) == moved
    assert with_moves("Makefile", before, before.replace("calc", "tiny"), moves) == before
