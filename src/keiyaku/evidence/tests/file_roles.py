"""What part a file plays in testing, as far as its name tells."""

import re
from typing import Literal

# test: holds tests. support: fixtures, helpers and expected output. runner: says what runs, and
# how. lint: a linter's rules. manifest: has a runner's part beside the dependencies.
Role = Literal["test", "support", "runner", "lint", "manifest"]

_JS = r"[cm]?[jt]sx?"
_CONFIG = rf"({_JS}|jsonc?|ya?ml|toml)"
_PATTERNS: dict[Role, str] = {
    "runner": rf"""
        # What an interpreter or a package manager would load in place of the real runner.
          (.*/)?(node_modules|\.?venv|site-packages|__pycache__|[^/]+\.(dist|egg)-info)(/.*)?
        | .*\.(pth|pyc)
        | (src/|lib/)?(_?pytest|pluggy|unittest|nose2?|py)(\.py|/.*\.py)?
        | (.*/)?(
            (site|user)customize(\.py|/.*) | \.?pytest\.(ini|toml) | tox\.(ini|toml) | noxfile\.py
          | \.coveragerc | (GNUm|[Mm])akefile | \.?[Jj]ustfile | Taskfile\.ya?ml
          | CMakeLists\.txt | [^/]*\.cmake | CMakePresets\.json | meson\.build | Makefile\.am
          | (jest|vite|vitest|ava|playwright|karma)\.(config|conf|workspace)\.{_CONFIG}
          | \.mocharc\.{_CONFIG} | \.(npm|yarn|nyc|c8)rc(\.{_CONFIG})?
          | \.rspec | phpunit\.xml(\.dist)?
          | \.cargo/config(\.toml)? | \.config/nextest\.toml | \.mvn/(maven|jvm)\.config )
    """,
    "manifest": r"(.*/)?(pyproject\.toml|setup\.cfg|package\.json)",
    "lint": rf"""(.*/)?(
          \.?ruff\.toml | \.flake8 | \.?mypy\.ini | \.?pylintrc | pyrightconfig\.json
        | \.eslintrc(\.{_CONFIG})? | \.(eslint|prettier)ignore | eslint\.config\.{_JS}
        | biome\.jsonc? | \.golangci\.{_CONFIG} | \.?clippy\.toml | \.pre-commit-config\.yaml )
    """,
    "test": rf"""(.*/)?(
          test_[^/]*\.(py|sh|rb|c|cc|cpp|lua) | tests?\.(py|{_JS}) | test-[^/]*\.({_JS}|sh)
        | [^/]*_tests?\.(py|go|rb|sh|exs|c|cc|cpp|dart) | [^/]*_spec\.(rb|sh|lua)
        | [^/]*[._-](test|spec)\.{_JS}
        | [^/]*Tests?\.(java|kt|cs|php|swift) | [^/]*\.bats
        | (test|__tests__)/[^/]*\.{_JS} | tests/[^/]*\.rs )
    """,
    "support": rf"""
          (testing|fixtures|goldens?|expected|snapshots|spec/(support|fixtures))/.*
        | (.*/)?(
            (tests?|__tests__|__mocks__|__snapshots__|__fixtures__|test_?data|e2e)(/.*)?
          | conftest\.py | (spec|rails)_helper\.rb | [^/]*\.(snap|golden|expected|ambr)
          | test[_-]?([Uu]til|[Hh]elper)s?(\.(py|{_JS})|/.*)
          | (jest|vitest|test)[.-]setup\.{_JS} | setupTests\.{_JS} )
    """,
}

# Each path of a test or of its support has one of these in some case, so git can pick them out.
WORDS_OF_TESTS = "test spec mock fixture snap golden expected e2e ambr bats rails_helper".split()


def is_build_manifest(path: str) -> bool:
    """Whether this is Cargo's, Maven's or Gradle's, which have a runner's part as well.

    They have no role, because they come and go with the product's own modules.
    """
    name = path.rpartition("/")[2]
    if name.startswith("settings.gradle"):
        return False
    return name in ("Cargo.toml", "pom.xml") or name.endswith((".gradle", ".gradle.kts"))


def role(path: str) -> Role | None:
    for found, pattern in _PATTERNS.items():
        if re.fullmatch(pattern, path, re.VERBOSE | re.DOTALL):
            return found
    return None
