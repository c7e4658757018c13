"""Changes of the kinds that real releases make. They land, or the receipt says what to decide."""

import pytest

from support.contracts import Bound, landings

CALC = "def add(a, b):\n    return a + b\n"
TESTS = "tests/test_calc.py"
PLAIN = "from calc import add\n\ndef test_plain():\n    assert add(1, 2) == 3\n"
OPTIONAL = PLAIN + "\ndef test_optional():\n    import not_installed\n"
SKIPPED = OPTIONAL.replace("import not_installed", "__import__('pytest').skip()")


def deliver(project, base, files):
    project.commit({"calc.py": CALC} | base)
    contract = Bound(project, check="python -m pytest -q").write(files)
    contract.approve()
    return contract.deliver("--include-dirty", exit=None)


@pytest.mark.parametrize(
    ("before", "after"),
    [(OPTIONAL, SKIPPED), ("import not_installed\n" + PLAIN, PLAIN)],
    ids=["a test", "a whole file"],
)
def test_a_failure_that_the_target_had_is_not_blamed_on_the_delivery(project, before, after):
    receipt = deliver(project, {TESTS: before}, {TESTS: after})
    assert "fails on main too" in receipt["error"]["message"]
    assert landings(project) == []


def test_a_new_failure_is_not_blamed_on_the_target(project):
    files = {"calc.py": CALC.replace("+", "*"), TESTS: PLAIN.replace("== 3", "== 2")}
    message = deliver(project, {TESTS: PLAIN}, files)["error"]["message"]
    assert "test_plain fails" in message
    assert "on main too" not in message


def test_a_module_that_becomes_a_package_lands_with_its_tests_moved(project):
    files = {"calc.py": None, "calc/__init__.py": CALC, TESTS: None, "tests/test_add.py": PLAIN}
    deliver(project, {TESTS: PLAIN}, files)
    assert len(landings(project)) == 1
