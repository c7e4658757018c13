"""A Backlog.md folder, which has one Markdown file for each task."""

import re
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from keiyaku.errors import Refused
from keiyaku.system import front_matter
from keiyaku.system.text import read_file
from keiyaku.task.importing import priorities, quoting
from keiyaku.task.importing.model import Batch, Incoming, source_of
from keiyaku.task.model import CLOSED, DEFAULT_PRIORITY, State

# The live ones come first, because the number of an archived task is given out again.
FOLDERS = ("tasks", "completed", "drafts", "archive/tasks", "archive/drafts")
# By their letters alone, in lower case.
STATES: dict[str, State] = {
    "todo": "open",
    "inprogress": "in_progress",
    "done": "done",
    "wontdo": "drop",
    "wontfix": "drop",
    "cancelled": "drop",
    "canceled": "drop",
    "rejected": "drop",
    "draft": "on_hold",
    "blocked": "on_hold",
    "onhold": "on_hold",
}
_CRITERIA = r"(?ims)^##\s+Acceptance\sCriteria[^\n]*\n(.*?)(?=^##\s|\Z)"
_OTHER_KEYS = r"(?m)^(?!(project_name|statuses|default_status):)\w.*(\n[ \t-].*)*"
_MARKERS = r"(?m)^<!-- [A-Z_:]+:(BEGIN|END) -->\n?"


class Config(Struct, frozen=True):
    project_name: str = ""
    statuses: list[str] = []
    default_status: str = ""


class Keys(Struct, frozen=True):
    id: str
    title: str = ""
    status: str = ""
    priority: str = ""
    created_date: str = ""
    dependencies: list[str] | str = []
    parent_task_id: str = ""


class File(Struct, frozen=True):
    path: Path
    folder: str
    keys: Keys
    text: str


def is_folder(path: Path) -> bool:
    return any((path / name).is_dir() for name in FOLDERS)


def holds(file: Path) -> bool:
    """Whether this is the file of one task."""
    return file.parent.name in FOLDERS and bool(re.match(r"\w+-[0-9.]+ - ", file.name))


def read(folder: Path) -> Batch:
    batch = Batch()
    config = _config(folder)
    files: dict[str, File] = {}
    sources: dict[str, str] = {}  # By number.
    for file in _files(folder, batch):
        number = _number(file.keys.id)
        # The date tells a task from an archived one that had its number.
        minute = re.sub("[^0-9]", "", file.keys.created_date)[:12]
        source = source_of("backlog", config.project_name, minute, number)
        first = files.get(sources.get(number, ""))
        if first and file.folder == first.folder == "tasks":
            batch.faults.append(f"{file.path}: {first.path.name} has the id {file.keys.id} too")
        elif source in files:
            batch.notes.append(f"left out {file.path}, since {files[source].path} has its id")
        else:
            files[source] = file
            sources.setdefault(number, source)
    if not files and not batch.faults:
        raise Refused("bad-import", f"{folder} holds no task of Backlog.md")
    batch.tasks += [_incoming(file, source, sources, config) for source, file in files.items()]
    return batch


def _config(folder: Path) -> Config:
    paths = [folder / "config.yml", folder / "config.yaml", folder.parent / "backlog.config.yml"]
    for path in filter(Path.is_file, paths):
        # Backlog.md reads it line by line, so its other keys need not be valid YAML.
        text = re.sub(_OTHER_KEYS, lambda other: "\n" * other[0].count("\n"), read_file(path))
        try:
            return msgspec.convert(yaml.load(text, yaml.BaseLoader) or {}, Config)
        except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
            raise Refused("malformed", f"{path}: {error}") from error
    return Config()


def _files(folder: Path, batch: Batch) -> list[File]:
    found = []
    for name in FOLDERS:
        for path in sorted((folder / name).rglob("*.md"), key=_natural_order):
            if path.name.lower() == "readme.md" or path.name.startswith("."):
                continue
            try:
                keys, text = front_matter.split(_without_people(read_file(path)), str(path))
                found.append(File(path, name, _keys(keys, path), text))
            except Refused as refusal:
                batch.faults.append(refusal.message)
    return found


def _natural_order(path: Path) -> str:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(9), path.name)


def _without_people(text: str) -> str:
    """Backlog.md allows `assignee: @name`, which is not YAML."""
    front, end, rest = text.partition("\n---")
    return re.sub(r"(?m)^(assignee|reporter):.*@.*", r"\1:", front) + end + rest


def _keys(keys: dict[str, Any], path: Path) -> Keys:
    given = {key: value for key, value in keys.items() if value is not None}
    try:
        return msgspec.convert(given, Keys)
    except msgspec.ValidationError as error:
        raise Refused("malformed", f"{path}: {error}") from error


def _number(id: str) -> str:
    """`task-07`, `BACK-7` and `7` are one task, since a project can change its prefix."""
    found = re.fullmatch(r"(?:(.*)-)?([0-9]+(?:\.[0-9]+)*)", id.strip().lower())
    if not found:
        return id.strip().lower()
    number = re.sub(r"\b0+(?=[0-9])", "", found[2])
    if found[1] == "draft":
        return f"draft-{number}"
    return number


def _incoming(file: File, source: str, sources: dict[str, str], config: Config) -> Incoming:
    def named(id: str) -> str:
        return sources.get(_number(id)) or source_of("backlog", id.strip())

    keys = file.keys
    needs = keys.dependencies
    if isinstance(needs, str):
        needs = needs.split(",")
    parent = None
    if keys.parent_task_id:
        parent = named(keys.parent_task_id)
    priority = priorities.of_word(keys.priority)
    if priority is None:
        priority = DEFAULT_PRIORITY
    text = re.sub(_MARKERS, "", file.text)
    criteria = quoting.listed_in("\n".join(re.findall(_CRITERIA, text)))
    text = re.sub(_CRITERIA, "", text).strip()
    state = _state(file, config)
    note = ""
    if state in ("on_hold", "drop"):
        note = f"In Backlog.md it is in {file.folder}, with the status {keys.status or 'unset'}."
    return Incoming(
        source=source,
        name=keys.id,
        place=str(file.path),
        title=quoting.title(keys.title, f"Task {keys.id}"),
        body=quoting.body(f"{keys.id} of Backlog.md", keys.title, text, criteria),
        state=state,
        priority=priority,
        needs=tuple(named(need) for need in needs if need.strip()),
        parent=parent,
        note=quoting.line_of(note),
    )


def _state(file: File, config: Config) -> State:
    state = _state_of_status(file.keys.status, config)
    if state in CLOSED or file.folder == "tasks":
        return state
    if file.folder == "completed":
        return "done"
    if file.folder == "drafts":
        return "on_hold"
    return "drop"


def _state_of_status(status: str, config: Config) -> State:
    """A project may name its own columns. Backlog.md takes the last for finished."""
    word = _letters(status)
    columns = [_letters(column) for column in config.statuses]
    if word in STATES:
        return STATES[word]
    if word in columns[-1:]:
        return "done"
    if not word:
        return "open"
    # A first column that comes before "To Do" holds what is not to be done yet.
    if "todo" not in columns and word == _letters(config.default_status or "".join(columns[:1])):
        return "open"
    return "on_hold"


def _letters(status: str) -> str:
    return re.sub(r"[\W_]", "", status).casefold() or status.strip()
