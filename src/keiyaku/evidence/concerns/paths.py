"""Which files the rules read, as far as their names tell."""

import posixpath

from keiyaku.evidence.syntax import language_of
from keiyaku.evidence.tests.file_roles import is_build_manifest, role
from keiyaku.system.patterns import lazy_pattern

_CI = lazy_pattern(
    r"""(?x) \.(github|gitea|forgejo)/(workflows|actions)/.*\.ya?ml
    | \.(circleci|buildkite|woodpecker|gitlab)/.*\.ya?ml | Jenkinsfile
    | \.?(gitlab-ci|travis|drone|cirrus|woodpecker|appveyor|(azure|bitbucket)-pipelines)\.ya?ml"""
)
_SETTINGS = lazy_pattern(
    r"""(?x) [tj]sconfig[\w.-]*\.json | deno\.jsonc? | \.oxlintrc\.json | \.clang-tidy
    | [\w.-]+\.config\.[cm]?[jt]s | \.babelrc | \.?codecov\.ya?ml | staticcheck\.conf
    | gradle\.properties | (checkstyle|spotbugs|pmd)[\w-]*\.xml | configure\.ac | .*\.(mk|sh)
    | \.(git)?ignore | setup\.py"""
)
_DEPENDENCIES = lazy_pattern(
    r"""(?x) package(-lock)?\.json | npm-shrinkwrap\.json | pnpm-(lock|workspace)\.yaml
    | (yarn|uv|poetry|pdm|bun)\.lock | Pipfile | uv\.toml | go\.(mod|work)
    | [\w.-]*(requirements|constraints)[\w.-]*\.(txt|in) | settings\.gradle(\.kts)?"""
)
_ILLUSTRATION = lazy_pattern(r"(docs?|examples?|samples?|bench(es|marks?)?)/")
_EXPECTED = lazy_pattern(r"(?i)(^|[/._-])(goldens?|expected|snapshots?|approved)[/._-]")
_PROSE = (".md", ".rst", ".txt", ".adoc")


def is_ci(path: str) -> bool:
    return _CI.fullmatch(path) is not None


def is_test(path: str) -> bool:
    return role(path) in ("test", "support")


def is_data_of_tests(path: str) -> bool:
    """Whether this is a snapshot, a golden file or a fixture."""
    return not is_read(path) and (is_test(path) or _EXPECTED.search(path) is not None)


def is_configuration(path: str) -> bool:
    name = posixpath.basename(path)
    if _SETTINGS.fullmatch(name) or _DEPENDENCIES.fullmatch(name) or is_ci(path):
        return True
    if path.startswith("requirements/") or is_build_manifest(path):
        return True
    return role(path) in ("runner", "lint", "manifest")


def is_product(path: str) -> bool:
    """Whether this is source that ships, and no test, example or tool's configuration."""
    if not language_of(path) or _ILLUSTRATION.match(path):
        return False
    return not is_test(path) and not is_configuration(path)


def is_read(path: str) -> bool:
    if path.endswith(_PROSE) and not path.endswith(".txt"):
        return False
    return bool(language_of(path)) or is_configuration(path) or role(path) == "test"


def is_prose(path: str) -> bool:
    return path.endswith(_PROSE)
