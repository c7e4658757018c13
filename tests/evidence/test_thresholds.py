"""Which edits of a file demand less coverage."""

import pytest

from keiyaku.evidence.tests.thresholds import lowered

FLOORS = [
    ("pyproject.toml", "[tool.coverage.report]\nfail_under = @"),
    ("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "--cov=m --cov-fail-under=@"'),
    ("pyproject.toml", '[tool.pytest]\naddopts = [\n  "--cov-fail-under",\n  "@",\n]'),
    ("sub/.coveragerc", "[report]\nfail_under = @"),
    ("setup.cfg", "[coverage:report]\nfail_under: @"),
    ("Makefile", "test:\n\tcoverage report \\\n\t--fail-under @"),
    ("Makefile", "LEAST ?= @\ntest:\n\tcoverage report --fail-under=$(LEAST)"),
    ("package.json", '{"jest": {"coverageThreshold": {"global": {"lines": @}}}}'),
    ("package.json", '{"scripts": {"test": "c8 --check-coverage --lines @ mocha"}}'),
    ("package.json", '{"scripts": {"test": "node --test --test-coverage-lines=@"}}'),
    ("package.json", '{"nyc": {"branches": @}}'),
    (".c8rc.json", '{"lines": @}'),
    (".nycrc.yml", "lines: @"),
    ("jest.config.js", "const n = @;\nmodule.exports = {coverageThreshold: {global: {lines: n}}}"),
    ("vite.config.ts", "export default f({test: {coverage: {thresholds: {lines: @, /* x */}}}})"),
]


@pytest.mark.parametrize(("path", "text"), FLOORS)
def test_a_threshold_may_rise_but_not_fall_or_go(path, text):
    before = text.replace("@", "90")
    [fall] = lowered(path, before, text.replace("@", "89.5"))
    assert fall.endswith(" went from 90 to 89.5")
    assert lowered(path, before, "")[0].endswith(" of 90 was removed")
    assert lowered(path, before, text.replace("@", "100")) == []
    assert lowered(path, before, before + "\n") == []


@pytest.mark.parametrize(
    ("path", "text", "old", "new", "said"),
    [
        (".coveragerc", "[run]\nomit =\n a.py\n @", "", "b.py", "run.omit now leaves out b.py"),
        ("t.sh", "@coverage report --fail-under=9", "", "# ", "fail_under of 9 was removed"),
        ("t.sh", "pytest --cov-fail-under=9 @", "", "--cov-fail-under=1", "went from 9 to 1"),
        ("t.sh", "pytest --cov-fail-under=@", "9", "$N", "went from 9 to $N"),
        ("t.sh", "pytest --cov @", "", "--no-cov", "--no-cov now leaves out everything"),
        ("t.sh", "pytest --cov=a @", "--cov=b", "", "--cov no longer measures b"),
        (".nycrc", '{"check-coverage": @}', "true", "false", "check-coverage was turned off"),
        ("jest.config.js", "x = {collectCoverageFrom: ['**/*', @]}", "", "'!b'", "leaves out !b"),
        ("vitest.config.js", "x = {coverage: {exclude: [@]}}", "", "'b/**'", "leaves out b/**"),
        ("jest.config.js", "x = {coverageThreshold: {global: {lines: @}}}", "-1", "-5", "to -5"),
        (
            "jest.config.js",
            "x = {coverageThreshold: {global: {lines: 90}, @}}",
            "",
            "'./b.js': {lines: 5}",
            "b.js.lines is newly set to 5",
        ),
    ],
)
def test_other_ways_to_demand_less_are_named(path, text, old, new, said):
    [found] = lowered(path, text.replace("@", old), text.replace("@", new))
    assert found.endswith(said)


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("Makefile", "t:\n\tpytest --cov-fail-under=9", "t:\n\tpytest --cov-fail-under=9 -q\nd:"),
        ("ci.sh", "npm ci", "npm ci --omit=dev; rsync --exclude x; tail --lines 3"),
        (".coveragerc", "[run]\nomit = a, b", "[run]\nomit = b"),
        (
            "pyproject.toml",
            "",
            "[tool.coverage.report]\nfail_under = 5\n[tool.ruff]\nexclude=['a']",
        ),
        ("vite.config.js", "x = {}", "x = {optimizeDeps: {exclude: ['a']}}"),
    ],
)
def test_edits_that_demand_no_less_are_not_named(path, before, after):
    assert lowered(path, before, after) == []
