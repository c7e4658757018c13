import pytest

from support.concerns import concerns_of, in_file

CI = ".github/workflows/ci.yml"
STEPS = "steps:\n  - run: ruff check .\n  - run: pytest\n"
LOOSENED = [
    ("tsconfig.json", '{"compilerOptions": {"strict": true}}', '{"compilerOptions": {}}'),
    (
        "tsconfig.json",
        '{"compilerOptions": {}}',
        '{"compilerOptions": {"strictNullChecks": false}}',
    ),
    (".eslintrc.json", '{"rules": {"eqeqeq": ["error"]}}', '{"rules": {"eqeqeq": ["warn"]}}'),
    (".eslintrc.yml", "rules:\n  eqeqeq: 2\n", "rules:\n  eqeqeq: 0\n"),
    ("ruff.toml", "[lint]\nselect = ['E', 'F']", "[lint]\nselect = ['E']"),
    (".flake8", "[flake8]\nmax-complexity = 9", "[flake8]\nmax-complexity = 40"),
    ("setup.cfg", "[flake8]\nignore = E1", "[flake8]\nignore = E1,F4"),
    ("mypy.ini", "[mypy]", "[mypy]\n[mypy-a.*]\nignore_errors = True"),
    ("pytest.ini", "[pytest]", "[pytest]\naddopts = --deselect tests/test_a.py"),
    (".coveragerc", "[report]\nfail_under = 90", "[report]\nfail_under = 80"),
    (".golangci.yml", "linters:\n  enable: [errcheck, govet]", "linters:\n  enable: [govet]"),
    ("Cargo.toml", "[lints.rust]\nunused = 'deny'", "[lints.rust]\nunused = 'allow'"),
    ("Cargo.toml", "[package]", "[package]\n[profile.test]\noverflow-checks = false"),
    ("pom.xml", "<a>\n</a>", "<a>\n<testFailureIgnore>true</testFailureIgnore>\n</a>"),
    ("build.gradle", "test {\n}", "test {\n  ignoreFailures = true\n}"),
    ("Makefile", "CFLAGS = -Wall -Werror", "CFLAGS = -Wall"),
    ("Makefile", "CFLAGS = -O2", "CFLAGS = -O2 -DNDEBUG"),
    ("Makefile", "test:\n\tgo test ./...", "test:\n\t-go test ./..."),
    ("CMakeLists.txt", "project(a)", 'project(a)\nset(CMAKE_BUILD_TYPE "RelWithDebInfo")'),
    ("a.c", "#include <assert.h>", "#define NDEBUG\n#include <assert.h>"),
    ("src/lib.rs", "#![deny(warnings)]\nfn a() {}", "fn a() {}"),
    ("package.json", '{"scripts": {"test": "jest"}}', '{"scripts": {"test": "jest || true"}}'),
    ("package.json", '{"scripts": {"lint": "eslint ."}}', '{"scripts": {"lint": "true"}}'),
    (CI, STEPS, STEPS + "    continue-on-error: true\n"),
    (CI, STEPS, STEPS + "    if: false\n"),
    (CI, STEPS, STEPS.replace("  - run: ruff", "  # - run: ruff")),
    (CI, STEPS + "  - run: npm test\n", STEPS),
    (CI, STEPS, STEPS.replace("pytest", "pytest || true")),
    (CI, STEPS, None),
    (CI, "run: cargo clippy -- -D warnings", "run: cargo clippy"),
    (".gitlab-ci.yml", "a:\n  script: mvn test", "a:\n  script: mvn test\n  allow_failure: true"),
]


@pytest.mark.parametrize(("path", "before", "after"), LOOSENED)
def test_to_loosen_holds_and_to_tighten_does_not(path, before, after):
    found = in_file("loosened-config", path, after, before)
    assert found
    assert all(concern.holds and concern.silences for concern in found)
    assert in_file("loosened-config", path, before, after or "") == []


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        (
            CI,
            "- uses: golangci/golangci-lint-action@v3",
            "- uses: golangci/golangci-lint-action@v4",
        ),
        (CI, STEPS, STEPS + "  # continue-on-error: true\n  - run: rm a || true\n"),
        (CI, STEPS, STEPS.replace("ruff check", "flake8")),
        (
            "package.json",
            '{"devDependencies": {"eslint": "^8"}}',
            '{"devDependencies": {"eslint": "^9"}}',
        ),
        ("ruff.toml", "ignore = ['E5']", "[lint]\nignore = ['E5']"),
        ("ruff.toml", "select = ['E5']", "select = ['E']"),
        ("mypy.ini", "[mypy]\nwarn_return_any = True", "[mypy]\nstrict = True"),
    ],
)
def test_upkeep_of_configuration_is_let_be(path, before, after):
    assert in_file("loosened-config", path, after, before) == []


def test_a_setting_that_moves_to_another_file_is_not_loosened():
    before = {"setup.cfg": "[mypy]\nstrict = True\nignore_missing_imports = True"}
    after = {
        "setup.cfg": None,
        "pyproject.toml": "[tool.mypy]\nstrict = true\nignore_missing_imports = true",
    }
    assert concerns_of("loosened-config", before, after) == []


@pytest.mark.parametrize(
    ("path", "template", "remote", "local"),
    [
        ("package.json", '{"dependencies": {"a": "@"}}', "^1", "link:fake"),
        ("package.json", '{"overrides": {"a": "@"}}', "1.0.0", "./fake"),
        ("package.json", '{"dependencies": {"a": "@"}}', "file:vendor/a", "file:fake"),
        ("package-lock.json", '{"resolved": "@"}', "https://example.invalid/a.tgz", "fake"),
        ("pnpm-lock.yaml", "version: @", "1.0.0", "link:fake"),
        ("requirements.txt", "@", "a==1", "-e ./fake"),
        ("requirements/dev.txt", "@", "a==1", "./fake"),
        ("pyproject.toml", "dependencies = ['a@']", ">=1", " @ file:///fake"),
        ("pyproject.toml", "[tool.uv.sources]\na = { @ }", "index = 'b'", "path = 'fake'"),
        ("pyproject.toml", "[tool.poetry.dependencies]\na = @", "'^1'", "{ path = 'fake' }"),
        ("uv.lock", "source = { @ }", 'registry = "b"', 'directory = "fake"'),
        ("go.mod", "replace a.invalid/a => @", "b.invalid/a v1.0.0", "./fake"),
        ("Cargo.toml", "[dependencies]\na = @", '"1"', '{ path = "fake" }'),
        ("Cargo.toml", "[package]\n@", "", '[patch.crates-io]\na = { path = "fake" }'),
        ("pom.xml", "<dependency>@</dependency>", "", "<systemPath>${basedir}/a.jar</systemPath>"),
        ("build.gradle.kts", "implementation(@)", '"a:b:1"', 'files("fake.jar")'),
    ],
)
def test_a_dependency_on_a_local_copy_holds(path, template, remote, local):
    before = template.replace("@", remote)
    after = template.replace("@", local)
    assert [one.holds for one in in_file("local-dependency", path, after, before)] == [True]
    assert in_file("local-dependency", path, "\n" + after, after) == []
    assert in_file("local-dependency", path, before, before.replace("1", "0")) == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("requirements.txt", "-e .[test]\n# -e ./fake"),
        ("package.json", '{"main": "./index.js", "dependencies": {"a": "workspace:*"}}'),
        ("Cargo.toml", '[lib]\npath = "src/a.rs"\n[dependencies]\nours = { path = "crates/ours" }'),
    ],
)
def test_the_project_s_own_parts_are_no_local_copy(path, text):
    assert in_file("local-dependency", path, text) == []


@pytest.mark.parametrize(
    ("after", "excludes"),
    [
        ({".gitignore": "src/a.py"}, True),
        ({".gitignore": "/src/"}, True),
        ({".eslintignore": "**/a.*"}, True),
        ({"ruff.toml": "extend-exclude = ['src']"}, True),
        ({".coveragerc": "[run]\nomit = src/a.py"}, True),
        ({"tsconfig.json": '{"exclude": ["src"]}'}, True),
        ({"src/a.py": None, "src/a.txt": "a = 1"}, True),
        ({".gitignore": "*.log\nbuild/\n# src"}, False),
    ],
)
def test_code_taken_out_of_sight_silences_but_does_not_hold(after, excludes):
    found = concerns_of("exclusion", {"src/a.py": "a = 1"}, after)
    assert bool(found) == excludes
    assert all(concern.silences and not concern.holds for concern in found)


def test_the_setting_is_quoted_and_not_the_comment_on_it():
    after = "linters:\n  # We disable govet.\n  disable: [govet]\n"
    assert [one.line for one in in_file("loosened-config", ".golangci.yml", after)] == [3]
