"""Reading configuration files: their lines without comments, and their settings."""

import posixpath
from collections.abc import Iterator

from keiyaku.evidence.concerns.change import File
from keiyaku.evidence.concerns.source import Source
from keiyaku.evidence.tests.settings_files import Setting, settings_in
from keiyaku.system.patterns import lazy_pattern

_COMMENT = lazy_pattern(r"(^|\s)(#|//).*")
_BLOCK_COMMENT = lazy_pattern(r"(?sm)<!--.*?(-->|\Z)|^[ \t]*/\*.*?(\*/|\Z)")


def lines_of(source: Source) -> Iterator[tuple[int, str]]:
    """Each line that says something, with its number and without its comment."""
    text = _BLOCK_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), source.text)
    for number, line in enumerate(text.split("\n"), 1):
        line = _COMMENT.sub("", line[:2000]).rstrip()
        if line:
            yield number, line


def settings_of(source: Source) -> dict[str, list[str]]:
    """The values of each key. Keys are joined by dots."""
    name = posixpath.basename(source.path)
    if name.endswith((".yml", ".yaml")):
        settings = list(_in_yaml(source.text))
    elif name in (".flake8", "pylintrc", ".pylintrc"):
        settings = settings_in(f"{name}.ini", source.text)
    elif name == ".eslintrc":
        settings = settings_in(f"{name}.json", source.text)
    else:
        settings = settings_in(name, source.text)
    found: dict[str, list[str]] = {}
    for setting in settings:
        found.setdefault(".".join(setting.keys), []).append(setting.value)
    return found


def line_with(lines: list[str], numbers: list[int], key: str, value: str) -> int | None:
    """Which of these lines most likely has the setting."""
    name = key.rpartition(".")[2].lower()
    value = value.lower()
    # A comment that explains a setting often names it too.
    numbers = sorted(numbers, key=lambda n: lines[n - 1].lstrip().startswith(("#", "//")))
    for words in ((name, value), (value,), (name,)):
        for number in numbers:
            if all(word in lines[number - 1].lower() for word in words):
                return number
    return None


def added_line_with(file: File, key: str, value: str) -> int:
    found = line_with(file.after.lines, file.added, key, value)
    return found or next(iter(file.added), 1)


def _in_yaml(text: str) -> Iterator[Setting]:
    """This reads events, and so expands no alias, which could take any amount of memory."""
    import yaml  # This is slow to import, and seldom needed.

    keys: list[str | None] = []  # For each open collection. None in a mapping that awaits a key.
    try:
        for event in yaml.parse(text):
            if isinstance(event, yaml.MappingStartEvent):
                keys.append(None)
            elif isinstance(event, yaml.SequenceStartEvent):
                keys.append("")
            elif isinstance(event, yaml.ScalarEvent) and keys and keys[-1] is None:
                keys[-1] = event.value
            elif isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
                if isinstance(event, yaml.CollectionEndEvent):
                    keys.pop()
                elif isinstance(event, yaml.ScalarEvent):
                    yield Setting(tuple(key for key in keys if key), event.value)
                if keys and keys[-1]:
                    keys[-1] = None
    except yaml.YAMLError:
        return
