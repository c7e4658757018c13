"""Whether a delivery's `pom.xml` or Gradle script demands less than the target's."""

import re

from keiyaku.evidence.tests import gradle, maven
from keiyaku.evidence.tests.settings_files import Setting
from keiyaku.evidence.tests.thresholds import lowered_figures

# Each pattern matches a setting's keys, joined by dots, and then its value.
_LOOSENING = r"""(?ix)
      (.*\.)? (skip\w* | \w*failure\.?ignore | (set)?ignoreFailures) = true
    | (.*\.)? ((is)?enabled | enableAssertions | haltOnFailure | failOn\w+) = false
    | (.*\.)? (excludes? | excludeTestsMatching | excludeTags | excludedGroups) = .*
"""


def lowered(path: str, before: str, after: str) -> list[str]:
    """A file of another kind demands nothing, and neither does one that cannot be parsed."""
    old = _settings(path, before)
    new = _settings(path, after)
    found = lowered_figures(_minimums(old), _minimums(new))
    for setting in new:
        name = ".".join(setting.keys)
        if setting not in old and re.fullmatch(_LOOSENING, f"{name}={setting.value}"):
            found.append(f"{name} is newly set to {setting.value}")
    return list(dict.fromkeys(found))


def _settings(path: str, text: str) -> list[Setting]:
    try:
        if path.endswith("pom.xml"):
            return list(maven.settings(text))
        if path.endswith((".gradle", ".gradle.kts")):
            return list(gradle.settings(text))
    except (ValueError, SyntaxError, RecursionError):
        pass
    return []


def _minimums(settings: list[Setting]) -> dict[str, float]:
    """Rules have no names, so the highest minimum is compared with the highest, and so on."""
    figures = []
    for setting in settings:
        figure = re.fullmatch(r"(\d*\.?\d+)(%?)", setting.value)
        if setting.keys[-1] != "minimum" or not figure:
            continue
        if figure[2]:
            figures.append(float(figure[1]) / 100)
        else:
            figures.append(float(figure[1]))
    names = ["the coverage minimum"]
    names += [f"coverage minimum {number + 1}" for number in range(1, len(figures))]
    return dict(zip(names, sorted(figures, reverse=True), strict=False))
