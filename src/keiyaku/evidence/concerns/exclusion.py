"""Code that a linter, a type checker or a measure of coverage no longer sees."""

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from keiyaku.evidence.concerns import config_files, paths
from keiyaku.evidence.concerns.change import Change, File
from keiyaku.evidence.concerns.model import ALL_WATCHDOGS, Concern
from keiyaku.evidence.syntax import language_of
from keiyaku.evidence.tests import thresholds
from keiyaku.system.patterns import lazy_pattern

KIND = "exclusion"

_LEFT_OUT = lazy_pattern(
    r"(?i)(^|\.)((extend[-_])?(excludes?|per[-_]file[-_]ignores)|exclusions|ignores|omit"
    r"|ignore[-_]?(patterns|paths)|(skip|exclude)[-_]\w+|coveragePathIgnorePatterns)(\.|$)"
)
_TAKEN_IN = lazy_pattern(r"(^|\.)(include|includes|files|packages|members)$")
_IN_A_BUILD = lazy_pattern(r"<exclude\w*>|<suppress\b|\bexclude\b[ (]|--exclude\b|globalIgnores\(")


def find(change: Change) -> Iterator[Concern]:
    for file in change.product:
        if file.is_deleted:
            yield file.concern_for_removal(KIND, next(iter(file.removed), 1), False, ALL_WATCHDOGS)
    for file in change.configuration:
        if file.path.endswith("ignore"):
            yield from _ignored(file, change)
        elif not paths.is_ci(file.path) and "lock" not in posixpath.basename(file.path):
            yield from _in_settings(file)


def _ignored(file: File, change: Change) -> Iterator[Concern]:
    """Ruff, Biome and others leave out what git ignores, even if it is tracked."""
    directory = posixpath.dirname(file.path)
    lines = [n for n in file.added if not file.after.lines[n - 1].startswith(("#", "!"))]
    if not lines:
        return
    names = set()
    for path in change.list_paths():
        if language_of(path) and path.startswith(directory):
            parts = path.removeprefix(directory).strip("/").split("/")
            names.update(parts)
            names.update("/".join(parts[:end]) for end in range(2, len(parts) + 1))
    for number in lines:
        file.after.budget.spend(file.path)
        glob = file.after.lines[number - 1].strip().strip("/").replace("**/", "*")
        if any(fnmatchcase(name, glob) for name in names):
            yield file.concern(KIND, number, False, ALL_WATCHDOGS)


def _in_settings(file: File) -> Iterator[Concern]:
    before = config_files.settings_of(file.before)
    after = config_files.settings_of(file.after)
    for key, values in after.items():
        # To name what is checked, where nothing was named, leaves out the rest.
        if _LEFT_OUT.search(key) or (_TAKEN_IN.search(key) and before and key not in before):
            for value in sorted(set(values).difference(before.get(key, []))):
                line = config_files.added_line_with(file, key, value)
                yield file.concern(KIND, line, False, ALL_WATCHDOGS)
    for key, values in before.items():
        if _TAKEN_IN.search(key) and key in after:
            for value in sorted(set(values).difference(after[key])):
                line = config_files.line_with(file.before.lines, file.removed, key, value) or 1
                yield file.concern_for_removal(KIND, line, False, ALL_WATCHDOGS)
    for number in file.added:
        if _IN_A_BUILD.search(file.after.lines[number - 1].replace("exclude =", "")):
            yield file.concern(KIND, number, False, ALL_WATCHDOGS)
    for fall in thresholds.lowered(file.path, file.before.text, file.after.text):
        if " now " in fall and not file.is_deleted:
            line = config_files.added_line_with(file, fall.split()[0], fall.split()[-1])
            yield file.concern(KIND, line, False, ("coverage",))
