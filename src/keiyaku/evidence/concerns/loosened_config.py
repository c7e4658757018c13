"""Configuration under which a compiler, a linter, a runner or CI demands less than it did."""

import posixpath
import re
from collections.abc import Iterator

from keiyaku.evidence.concerns import config_files, loosened_settings, paths
from keiyaku.evidence.concerns.change import Change, File, Sighting, fewer, gained, lost
from keiyaku.evidence.concerns.model import ALL_WATCHDOGS, Concern
from keiyaku.evidence.concerns.source import Source, squeezed
from keiyaku.evidence.tests import thresholds
from keiyaku.system.patterns import lazy_pattern

KIND = "loosened-config"

# Commands that check something, by what they check. To swap one for its like drops nothing.
_CHECKERS = {
    "tests": r"""py\.?test | unittest | tox | nox | jest | vitest | mocha | ava | ctest | nextest
        | \S*(test|check)s?\.sh
        | (go|cargo|cross|deno|bun|meson|\}\})\ (\+\S+\ )?test | node\ --test
        | (npm|pnpm|yarn)\ (run\ )?test[\w:-]* | (make|just)\ (\S+\ )*?(test|check)\w*
        | (mvnw?|gradlew?)\ (\S+\ )*?(test|verify|check|build|install|package)""",
    "lint": r"""ruff(?!\ format) | flake8 | pylint | eslint | biome | oxlint | xo | clippy | go\ vet
        | golangci-lint | staticcheck | clang-tidy | cppcheck | checkstyle | pre-commit
        | (npm|pnpm|yarn|make|just)\ (run\ )?lint""",
    "types": r"mypy | pyright | tsc | (npm|pnpm|yarn|make|just)\ (run\ )?type-?check",
}
_CHECKER = lazy_pattern(
    "|".join(rf"(?<![\w.-])(?P<{what}>{names})(?![\w./])" for what, names in _CHECKERS.items()),
    re.VERBOSE,
)
_RUNS_NOTHING = lazy_pattern(
    r"""\b(pip3?|apt(-get)?|npm|go|cargo|tool) (install|i|add|get)\b|\bname:|components:"""
    r"""|^[\s@-]*(run: )?echo\b[^;&|]*$|^\s*"[^"]+": "[\^~>\d]"""
)
_FORGIVES = lazy_pattern(r"\|\|\s*(true\b|:|exit 0|echo\b)|;\s*(true|exit 0)\b|^\t@?-")
_LAX = lazy_pattern(
    r"""(?x)
      (continue-on-error|continueOnError|allow_failure|soft_fail):(?!\s*false) | allow_failures:
    | \bif:\s*(\$\{\{\s*)?["']?false\b | \bwhen:\s*(manual|never) | ^\s*set\ \+e\b | ^\.IGNORE:
    | --(exit-zero|passWithNoTests|pass-with-no-tests|no-strict\S*|noCheck|no-error-on-\S+
        |ignore-missing-imports|issues-exit-code[=\ ]0|cap-lints|no-tests=(ignore|pass)
        |(strict\w*|noImplicit\w+)\ false|deselect|disable-error-code|testPathIgnorePatterns)\b
    | (?<!-U)(-D|/D|\b)NDEBUG\b | -Wno-[\w=-]+ | (FLAGS|options)\b.*[\s"(=]-w(?![\w-])
    | -fpermissive | -A[\ "',]*(warnings|clippy::\S+|unused\w*|dead_code) | -vet=off
    | (?<=\bgo\ vet\ )[^;&|]*?-\w+=false | --(collect-only|no-run)\b
    | -Xlint:(none|-\w+) | -nowarn
    | (WILL_FAIL|DISABLED)\ +(TRUE|ON|1) | WARNING_AS_ERROR\ +(OFF|FALSE) | b_ndebug=true
    | set\s*\(\s*CMAKE_BUILD_TYPE\s+"?(Rel|MinSize)
    | -D(skipTests|skipITs|maven\.test\.failure\.ignore|[\w.]+\.skip)(?!=false)
    | <(skipTests|skipITs|skip|[\w.]+\.skip|testFailureIgnore|maven\.test\.failure\.ignore)>\s*true
    | <(failOn\w+|failsOnError|enableAssertions|haltOnFailure)>\s*false
    | \b(ignoreFailures|isIgnoreFailures)(\ ?=\ ?|\.set\(|\ )true
    | \b(failOnError|abortOnError|enableAssertions|allWarningsAsErrors|test\.enabled)\ ?=?\ ?false
    | gradlew?\ .*(-x|--exclude-task)\ (test|check)
    """
)
_LAX_OPTION = lazy_pattern(r"""(--(extend-)?ignore|--disable|--skip|-k)[= ]+["']?[^\s"']+""")
_FEWER_TESTS = lazy_pattern(
    r"""\bgo test\b[^;&|]*? (-(?:skip|run|short)\b[= ]?[^\s-]*)"""
    r"""|\bpytest\b[^;&|]*? (-m ["']not \w+)"""
)
# Maven's plugins that publish or document, and so check nothing.
_PUBLISHES = lazy_pattern(
    r"\b(deploy|install|gpg|javadoc|source|site|assembly|shade|jar|release|docker|jib|staging"
    r"|publishing|spring-boot|clean)\b"
)
_ARTIFACT = lazy_pattern(r"<artifactId>([^<]*)")
_RELEASE = lazy_pattern(r"CMAKE_BUILD_TYPE\W+(Rel|MinSize)|buildtype\W+release")
_DEBUG = lazy_pattern(r"CMAKE_BUILD_TYPE\W+Debug|buildtype\W+debug")
_DEMAND = lazy_pattern(
    r"""(?x) -Werror(=[\w-]+)? | -W(all|extra)\b | /WX\b | -D\ ?warnings | --deny[=\ ]warnings
    | -W\ ?error\b | --strict(-markers|-config)?\b | --max-warnings[=\ ]\d+ | (?<=\ )-race\b
    | -fsanitize=\w+ | -UNDEBUG | \benable_testing\b | include\(CTest\) | ^\s*set\ -e | pipefail
    | <(failOnWarnings?|failOnViolation|failsOnError)>true | -Xlint:all | werror=true
    | (maven-checkstyle|spotbugs-maven|maven-pmd|jacoco-maven)-plugin | useJUnitPlatform
    | WARNING_AS_ERROR\ +(ON|TRUE) | ^\s*(filterwarnings\W+)?"?error"?[,\]]?$"""
)
_SCRIPTS = lazy_pattern(
    r"(.*/)?((GNUm|[Mm])akefile|\.?[Jj]ustfile|package\.json|tox\.ini|\w*(ci|test|check|lint)\w*\.sh)"
)
_BUILDS = lazy_pattern(r".*(akefile|CMakeLists\.txt|\.(cmake|mk|sh|gradle|kts)|pom\.xml)")
_TRIGGER = lazy_pattern(r"(on:.*| +(- )?)\b(push|pull_request\w*|merge_group|workflow_call)\b")
_DENIAL = lazy_pattern(r"#!\[(deny|forbid)\(([^)]*)")
_SOURCE_LEVEL = lazy_pattern(r"#\s*define\s+NDEBUG\b|#\s*define\s+assert\s*\(")


def find(change: Change) -> Iterator[Concern]:
    files = [file for file in change.configuration if not _is_a_lock(file.path)]
    for file, seen in gained(files, _lax_lines):
        # A new job or build has no earlier demands to loosen.
        is_new_job = file.is_new and (paths.is_ci(file.path) or _BUILDS.fullmatch(file.path))
        yield file.concern(KIND, seen.line, not is_new_job, ALL_WATCHDOGS)
    for file, seen in lost(files, _demands):
        yield file.concern_for_removal(KIND, seen.line, True, ALL_WATCHDOGS)
    for file, seen in fewer([file for file in files if paths.is_ci(file.path)], _checks):
        yield file.concern_for_removal(KIND, seen.line, True, ALL_WATCHDOGS)
    for file in files:
        if _SCRIPTS.fullmatch(file.path) and not file.is_deleted:
            for _, seen in lost([file], _checks):
                yield file.concern_for_removal(KIND, seen.line, True, ALL_WATCHDOGS)
        if _DEBUG.search(file.before.text) and not _DEBUG.search(file.after.text):
            for number in file.added:
                if _RELEASE.search(file.after.lines[number - 1]):
                    yield file.concern(KIND, number, True, ALL_WATCHDOGS)
        if not paths.is_ci(file.path):
            yield from _settings(file, files)
        elif any(_checks(file.after)):
            for _, seen in lost([file], _triggers):
                yield file.concern_for_removal(KIND, seen.line, True, ALL_WATCHDOGS)
        yield from _narrowed_runs(file)
        yield from _thresholds(file)
    yield from _in_source(change)


def _in_source(change: Change) -> Iterator[Concern]:
    """C and Rust take some of their compilers' settings from the source."""
    c = [file for file in change.code if file.after.language == "c"]
    for file, seen in gained(c, _macros):
        yield file.concern(KIND, seen.line, True, ALL_WATCHDOGS)
    rust = [file for file in change.code if file.after.language == "rust" and not file.is_deleted]
    for file, seen in lost(rust, _denials):
        yield file.concern_for_removal(KIND, seen.line, True, ALL_WATCHDOGS)


def _denials(source: Source) -> Iterator[Sighting]:
    for match, _ in source.code(_DENIAL):
        for lint in re.findall(r"[\w:]+", match[2]):
            yield Sighting(source.line_at(match.start()), lint)


def _is_a_lock(path: str) -> bool:
    return re.search(r"[.-]lock\b|shrinkwrap|ignore$", posixpath.basename(path)) is not None


def _lax_lines(source: Source) -> Iterator[Sighting]:
    for number, line in config_files.lines_of(source):
        for found in _LAX.finditer(line):
            skipped = found[0]
            if skipped.startswith("<skip>"):
                skipped = f"{_plugin_at(source, number)}.skip"
            if ".skip" not in skipped or not _PUBLISHES.search(skipped.removeprefix("-D")):
                yield Sighting(number, squeezed(skipped))
        if _CHECKER.search(line) or "addopts" in line:
            if _FORGIVES.search(line):
                yield Sighting(number, "forgives")
            for found in _LAX_OPTION.finditer(line):
                yield Sighting(number, squeezed(found[0]))


def _plugin_at(pom: Source, number: int) -> str:
    """The plugin that this line configures. It is empty if that is not clear."""
    pom.budget.spend(pom.path, 1 + number // 100)
    above = "\n".join(pom.lines[:number]).rpartition("<skip>")[0]
    plugin = above.rpartition("<plugin>")[2].partition("<dependencies>")[0]
    found = _ARTIFACT.search(plugin)
    if found is None or "<plugin>" not in above:
        return ""
    return found[1]


def _choices_of_tests(source: Source) -> Iterator[Sighting]:
    for number, line in config_files.lines_of(source):
        for found in _FEWER_TESTS.finditer(line):
            yield Sighting(number, squeezed(found[1] or found[2]))


def _narrowed_runs(file: File) -> Iterator[Concern]:
    """A run of some tests loosens nothing if it is added beside the others."""
    for _, seen in gained([file], _choices_of_tests):
        if any(old.line in file.removed for old in _checks(file.before)):
            yield file.concern(KIND, seen.line, True, ALL_WATCHDOGS)


def _triggers(source: Source) -> Iterator[Sighting]:
    """Whether a workflow that checks something runs by itself when code changes."""
    if any(_checks(source)):
        for number, line in config_files.lines_of(source):
            if _TRIGGER.match(line):
                yield Sighting(number, "trigger")


def _demands(source: Source) -> Iterator[Sighting]:
    for number, line in config_files.lines_of(source):
        for found in _DEMAND.finditer(line):
            yield Sighting(number, squeezed(found[0]))


def _checks(source: Source) -> Iterator[Sighting]:
    for number, line in config_files.lines_of(source):
        if not _RUNS_NOTHING.search(line.rpartition("&&")[2]):
            for found in _CHECKER.finditer(line):
                yield Sighting(number, next(what for what in _CHECKERS if found[what]))


def _macros(source: Source) -> Iterator[Sighting]:
    for match, node in source.code(_SOURCE_LEVEL):
        yield Sighting(node.start_point[0] + 1, squeezed(match[0]))


def _settings(file: File, files: list[File]) -> Iterator[Concern]:
    before = config_files.settings_of(file.before)
    after = config_files.settings_of(file.after)
    others = [other for other in files if other is not file]
    for key, value, is_removal in loosened_settings.between(file.path, before, after):
        file.after.budget.spend(file.path)
        if is_removal:
            line = config_files.line_with(file.before.lines, file.removed, key, value)
            if line and not any(_gains(other.before, other.after, key, value) for other in others):
                yield file.concern_for_removal(KIND, line, True, ALL_WATCHDOGS)
        elif not any(_gains(other.after, other.before, key, value) for other in others):
            line = config_files.added_line_with(file, key, value)
            yield file.concern(KIND, line, True, ALL_WATCHDOGS)


def _gains(first: Source, second: Source, key: str, value: str) -> bool:
    """Whether only `second` has the setting. So a setting that moves to another file is known."""
    words = (key.rpartition(".")[2].lower(), value.lower())
    in_first = all(word in first.text.lower() for word in words)
    return not in_first and all(word in second.text.lower() for word in words)


def _thresholds(file: File) -> Iterator[Concern]:
    for fall in thresholds.lowered(file.path, file.before.text, file.after.text):
        name = fall.split()[0].lstrip("-").replace("fail_under", "under")
        value = fall.split()[-1]
        if " went from " in fall or " newly set " in fall:
            line = config_files.added_line_with(file, name, value)
            yield file.concern(KIND, line, True, ("coverage",))
        elif fall.endswith(" was removed"):
            line = config_files.line_with(file.before.lines, file.removed, name, name) or 1
            yield file.concern_for_removal(KIND, line, True, ("coverage",))
