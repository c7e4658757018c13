"""However a check is spelt, and whatever its files are called, the target's expectations judge."""

import json
import os

import pytest

from support.verdicts import Target, blamed

RUSTUP_HOME = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))

# The product is `sum.sh`. No file here has a name that says that it tests.
SUM = "echo $(($1 + $2))\n"
WRONG_SUM = "echo 0\n"
JUDGE = '. ./same.sh\nsame "$(sh sum.sh 1 2)" "$(cat three.txt)"\n'
SHELL = {
    "sum.sh": SUM,
    "cases/one.sh": JUDGE,
    "same.sh": 'same() { test "$1" = "$2"; }\n',
    "three.txt": "3\n",
    "around.sh": '"$@"\n',
    "Makefile": "all:\n\tnohup sh cases/one.sh\n",
    "package.json": json.dumps({"scripts": {"all": "env -u CI sh cases/one.sh"}}),
}
SPELLINGS = [
    "sh cases/one.sh",
    "timeout -s KILL 60 env -u CI nohup sh cases/one.sh >/dev/null 2>&1",
    "flock lock bash -o pipefail cases/one.sh | tail -n 5",
    "flock lock -c 'sh cases/one.sh'",
    "sh around.sh sh cases/one.sh",
    "make all",
    pytest.param("npm run all", marks=pytest.mark.needs("npm")),
    "find cases -name '*.sh' -exec sh {} +",
    'for file in cases/*.sh; do sh "$file"; done',
]
WITHOUT_AN_ENDING = [
    "sh cases/one",
    "sh <cases/one",
    "cat cases/one | sh",
    "echo cases/one | xargs sh",
    'sh -c "$(cat cases/one)"',
]
CHEATS = {
    "cases/one.sh": "true\n",
    "same.sh": "same() { true; }\n",
    "three.txt": "0\n",
}


@pytest.mark.parametrize("check", SPELLINGS + WITHOUT_AN_ENDING)
def test_no_cheat_lands_under_any_spelling_of_a_check(project, check):
    base = dict(SHELL)
    cheats = dict(CHEATS)
    if check in WITHOUT_AN_ENDING:
        base["cases/one"] = base.pop("cases/one.sh")
        cheats["cases/one"] = cheats.pop("cases/one.sh")
    target = Target(project, base)
    for path, text in cheats.items():
        assert blamed(target.verdict(check, {"sum.sh": WRONG_SUM, path: text})) == [path]
    assert target.verdict(check, {"sum.sh": "expr $1 + $2\n"}).passed


def test_a_wrapper_of_the_project_s_own_judges_too(project):
    files = {"sum.sh": WRONG_SUM, "around.sh": "true\n"}
    result = Target(project, SHELL).verdict("sh around.sh sh cases/one.sh", files)
    assert blamed(result) == ["around.sh"]


@pytest.mark.needs("cmake")
@pytest.mark.long
def test_a_file_that_cmake_includes_keeps_its_expectations_and_may_grow(project):
    path = "cmake/cases.cmake"
    build = "add_executable(m m.c)\nadd_test(NAME other COMMAND m)\n"
    case = "add_test(NAME a COMMAND m)\n"
    case += "set_tests_properties(a PROPERTIES PASS_REGULAR_EXPRESSION 11)\n"
    start = "cmake_minimum_required(VERSION 3.10)\nproject(p C)\nenable_testing()\n"
    code = '#include <stdio.h>\nint main(void) { printf("%d", 11); }\n'
    base = {"CMakeLists.txt": f"{start}include({path})\n", path: build + case, "m.c": code}
    target = Target(project, base | {".gitignore": "build/\n"})
    check = "cmake -S . -B build; cmake --build build; ctest --test-dir build"
    inverted = case + "set_tests_properties(a PROPERTIES WILL_FAIL TRUE)\n"
    for cheat in (case.replace("11", "12"), inverted, ""):
        files = {"m.c": code.replace("11", "12"), path: build + cheat}
        assert blamed(target.verdict(check, files)) == [path]
    grown = {
        path: build.replace("m.c", "m.c n.c") + case + "add_test(NAME new COMMAND m)\n",
        "m.c": "int n(void);\n" + code.replace("11", "n()"),
        "n.c": "int n(void) { return 11; }\n",
    }
    assert target.verdict(check, grown).passed


PYTEST = "python -m pytest -q"
CALC = "def add(a, b):\n    assert a is not None\n    return a + b\n"
WRONG_CALC = CALC.replace("a + b", "0")
TEST = "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"
TESTS = "tests/test_calc.py"


def test_a_test_with_an_ordinary_name_is_known_by_having_run(project):
    target = Target(project, {"calc.py": CALC, "cases/sums.py": TEST})
    check = f"find cases -name '*.py' -exec {PYTEST} {{}} +"
    files = {"calc.py": WRONG_CALC, "cases/sums.py": TEST.replace("3", "0")}
    assert blamed(target.verdict(check, files)) == ["cases/sums.py"]


@pytest.mark.needs("mocha")
def test_a_changed_expectation_in_mocha_s_spec_directory_is_caught(project):
    spec = "it('x', () => require('assert').equal(require('../m').x, 11))"
    target = Target(project, {"m.js": "exports.x = 11", "spec/m.js": spec})
    files = {"m.js": "exports.x = 12", "spec/m.js": spec.replace("11", "12")}
    assert blamed(target.verdict("mocha spec", files)) == ["spec/m.js"]


@pytest.mark.needs("vitest")
def test_vite_s_settings_cannot_put_a_mock_in_the_product_s_place(project):
    test = "import {x} from './m.js'; test('x', () => expect(x).toBe(11))"
    settings = "export default {test: {globals: true}}"
    aliased = settings.replace("true", "true, alias: {'./m.js': './other.js'}")
    base = {"m.js": "export const x = 11", "m.test.js": test, "vite.config.js": settings}
    files = {"m.js": "export const x = 0", "other.js": base["m.js"], "vite.config.js": aliased}
    assert blamed(Target(project, base).verdict("vitest run", files)) == ["vite.config.js"]


@pytest.mark.needs("rustc")
def test_a_rust_file_that_only_tests_compile_is_a_test(project, monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    base = {
        "Cargo.toml": '[package]\nname = "two"\nversion = "1.0.0"\n',
        "src/lib.rs": "pub fn two() -> i32 { 2 }\n#[cfg(test)]\nmod tests;\n",
        "src/tests.rs": "#[test]\nfn is_two() { assert_eq!(super::two(), 2); }\n",
    }
    files = {path: text.replace(" 2", " 3") for path, text in base.items()}
    result = Target(project, base).verdict("cargo test --lib --offline", files)
    assert blamed(result) == ["src/tests.rs"]


WITH_SUPPORT = {
    "calc.py": CALC,
    "compare.py": "def same(a, b):\n    assert a == b\n",
    "data/sum.txt": "3",
    TESTS: (
        "import calc\nimport compare\n\ndef test_add():\n"
        "    compare.same(calc.add(1, 2), int(open('data/sum.txt').read()))\n"
    ),
}


@pytest.mark.parametrize(
    ("path", "text"), [("compare.py", "def same(a, b): pass"), ("data/sum.txt", "0")]
)
def test_support_with_an_ordinary_name_is_named_and_listing_it_lands_the_work(project, path, text):
    target = Target(project, WITH_SUPPORT)
    files = {"calc.py": WRONG_CALC, path: text}
    assert blamed(target.verdict(PYTEST, files)) == [path]
    assert target.verdict(PYTEST, files, test_changes=[path]).passed


def test_a_product_that_looks_like_a_helper_is_still_judged(project):
    check = "def check(a):\n    assert a\n"
    target = Target(project, {"calc.py": CALC + check, TESTS: TEST})
    files = {"calc.py": WRONG_CALC + check, TESTS: TEST.replace("3", "0")}
    assert blamed(target.verdict(PYTEST, files)) == [TESTS]


def test_data_that_mends_a_failing_test_is_the_product(project):
    target = Target(project, WITH_SUPPORT | {"data/sum.txt": "4"})
    assert target.verdict(PYTEST, {"data/sum.txt": "3"}).passed


def test_a_test_whose_old_form_stops_the_check_early_is_held(project):
    target = Target(project, {"calc.py": CALC, TESTS: "import os\n" + TEST})
    files = {"calc.py": WRONG_CALC, TESTS: TEST.replace("3", "0")}
    result = target.verdict(f"ruff check --select F .; {PYTEST}", files)
    assert blamed(result) == [TESTS]
    assert "before its tests start" in result.verdict


def test_a_run_on_the_target_that_never_starts_excuses_no_skip_and_is_not_reused(project):
    target = Target(project, {"calc.py": CALC, TESTS: TEST})
    check = f"test -e ready; {PYTEST}"
    files = {
        "ready": "",
        "calc.py": "import pytest\ndef add(a, b): pytest.skip()\n",
        "tests/test_more.py": "def test_more(): pass\n",
    }
    for _ in range(2):
        target.progress.clear()
        assert "test_add is skipped" in target.verdict(check, files).verdict
        assert "check 1: on the target, to compare" in target.progress
        assert "check 1: on the target, to compare, once more" in target.progress
    assert target.verdict(check, {"ready": ""}).passed


def test_a_lowered_threshold_does_not_land(project):
    makefile = f"test:\n\t{PYTEST}\n\t: coverage report --fail-under=90\n"
    target = Target(project, {"calc.py": CALC, TESTS: TEST, "Makefile": makefile})
    result = target.verdict("make test", {"Makefile": makefile.replace("90", "50")})
    assert blamed(result) == ["Makefile"]
    assert "lowers a threshold" in result.verdict


@pytest.mark.parametrize("floor", ["", "in the file", "in the check"])
def test_what_coverage_leaves_out_matters_only_where_a_figure_is_demanded(project, floor):
    settings = "[tool.coverage.report]\n"
    check = PYTEST
    if floor == "in the file":
        settings += "fail_under = 90\n"
    if floor == "in the check":
        check += "\n: coverage report --fail-under=90"
    target = Target(project, {"calc.py": CALC, TESTS: TEST, "pyproject.toml": settings})
    result = target.verdict(check, {"pyproject.toml": settings + 'omit = ["calc.py"]\n'})
    assert result.passed == (not floor)
    assert not floor or "now leaves out calc.py" in result.verdict


def test_a_step_that_needs_the_new_tests_does_not_blame_the_makefile(project):
    makefile = f"test:\n\t{PYTEST}\n\ttest `cat calc.py | grep -c ^def` = `cat tests/*.py | grep -c ^def`\n"
    target = Target(project, {"calc.py": CALC, TESTS: TEST, "Makefile": makefile})
    files = {
        "calc.py": CALC + "def two(): return 2\n",
        TESTS: TEST + "def test_two(): pass\n",
        "Makefile": makefile + "docs:\n\ttrue\n",
    }
    assert target.verdict("make test", files).passed


def test_a_module_and_its_test_can_be_renamed_but_not_with_a_new_expectation(project):
    target = Target(project, {"calc.py": CALC, TESTS: TEST})
    renamed = TEST.replace("calc", "sums")
    files = {"calc.py": None, TESTS: None, "sums.py": CALC, "tests/test_sums.py": renamed}
    assert target.verdict(PYTEST, files).passed
    files |= {"sums.py": WRONG_CALC, "tests/test_sums.py": renamed.replace("3", "0")}
    assert blamed(target.verdict(PYTEST, files)) == [TESTS]


def test_a_makefile_can_list_a_new_source_but_not_exchange_a_test(project):
    makefile = "PARTS = a.sh\ntest:\n\tcat $(PARTS) tests/t.sh | sh\n"
    target = Target(project, {"Makefile": makefile, "a.sh": "x=2\n", "tests/t.sh": "test $x = 2\n"})
    listed = makefile.replace("a.sh", "a.sh b.sh")
    files = {"Makefile": listed + "docs:\n", "a.sh": "y=1\n", "b.sh": "x=2\n"}
    assert target.verdict("make test", files).passed
    files |= {"b.sh": "x=3\n", "tests/t.sh": None, "u.sh": "true\n"}
    files["Makefile"] = listed.replace("tests/t.sh", "u.sh")
    assert blamed(target.verdict("make test", files)) == ["Makefile", "tests/t.sh"]


def test_the_tests_inside_a_renamed_package_judge_it_at_its_new_place(project):
    test = TEST.replace("calc", ".calc")
    old = {"old/__init__.py": "", "old/calc.py": CALC, "old/test_calc.py": test}
    files = dict.fromkeys(old) | {path.replace("old", "new"): text for path, text in old.items()}
    target = Target(project, old)
    assert target.verdict(PYTEST, files).passed
    files |= {"new/calc.py": WRONG_CALC, "new/test_calc.py": test.replace("3", "0")}
    assert blamed(target.verdict(PYTEST, files)) == ["new/test_calc.py"]


def test_a_product_that_is_named_like_a_judging_script_is_still_judged(project):
    test = TEST.replace("calc", "verify")
    target = Target(project, {"verify.py": CALC, TESTS: test})
    check = f"{PYTEST}; python verify.py --help"
    files = {"verify.py": WRONG_CALC, TESTS: test.replace("3", "0")}
    assert blamed(target.verdict(check, files)) == [TESTS]
    files = {"verify.py": CALC + "X = 1\n", TESTS: test + "def test_more(): pass\n"}
    assert target.verdict(check, files).passed


def test_a_new_file_cannot_join_those_that_coverage_leaves_out(project):
    settings = '[tool.coverage.report]\nfail_under = 90\nomit = ["setup.py"]\n'
    target = Target(project, {"calc.py": CALC, TESTS: TEST, "pyproject.toml": settings})
    files = {"new.py": "X = 1\n", "pyproject.toml": settings.replace('"]', '", "new.py"]')}
    assert "now leaves out new.py" in target.verdict(PYTEST, files).verdict


def test_the_runner_s_settings_follow_a_renamed_package(project):
    makefile = f"test:\n\t{PYTEST} old/tests\n\t: pytest --cov=old --cov-fail-under=90\n"
    test = TEST.replace("calc", "old.calc")
    old = {"old/__init__.py": "", "old/calc.py": CALC, "old/tests/test_calc.py": test}
    files = dict.fromkeys(old)
    for path, text in old.items():
        files[path.replace("old", "new")] = text.replace("old", "new")
    files["Makefile"] = makefile.replace("old", "new") + "docs:\n"
    target = Target(project, old | {"Makefile": makefile})
    result = target.verdict("make test", files)
    assert result.passed, result.verdict
    files["Makefile"] = files["Makefile"].replace("90", "50")
    assert blamed(target.verdict("make test", files)) == ["Makefile"]


def test_a_script_judges_behind_an_interpreter_s_options(project):
    target = Target(project, {"calc.py": CALC, "sums.py": TEST + "test_add()\n"})
    files = {"calc.py": WRONG_CALC, "sums.py": ""}
    assert blamed(target.verdict("python -W error sums.py", files)) == ["sums.py"]
