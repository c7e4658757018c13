"""A task's file. A rewrite touches only the keys that changed, so all else stays as typed."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from keiyaku.errors import Refused
from keiyaku.system.text import is_slip_for
from keiyaku.task.model import Task, id_of

# The groups are atomic, so only the first opening marker is tried and a large file takes one pass.
_MERGE_MARKERS = r"(?ms)(?>.*?^(<{7}) )(?>.*?^={7}$).*?^>{7} "
# Words and times that every YAML reader takes as they stand, with no quotes.
_PLAIN = (
    r"(?i)(?!(y|n|yes|no|on|off|true|false|null)$)[^\W\d_][\w /.-]*(?<! )|\d{4}-[\d-]+T[\d:.]+Z"
)
# JSON is valid YAML, apart from these characters. YAML forbids them or takes them for line ends.
_NOT_IN_YAML = "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
_ONE_A_LINE = "its keys cannot be rewritten; put each on a line of its own"
_LISTS = ("needs", "supersedes", "relates")


def parse(text: str, id: str, name: str) -> Task:
    """`id` comes from the file's place, and is empty for a new task. `name` is for errors."""
    from keiyaku.system import front_matter  # It loads yaml, which most task commands do not need.

    marker = re.match(_MERGE_MARKERS, text)
    if marker:
        raise _fault(name, _line_at(marker.start(1), text), "it holds merge markers")
    keys, body = front_matter.split(text, name)
    _refuse_misspelt_keys(keys, text, name)
    known = Task.__struct_encode_fields__
    given = {key: value for key, value in keys.items() if key in known and value is not None}
    if id and id_of(str(given.get("id", id))) != id:
        problem = f"its id is {given['id']}, but its place says {id}; move it back, or change that"
        raise _fault(name, _line_of("id", text), problem)
    if not isinstance(given.get("source", ""), str):
        del given["source"]  # It is a key of the user's own, which only has the same name.
    for key in _LISTS:
        if isinstance(given.get(key), str):
            given[key] = [given[key]]
    try:
        task = msgspec.convert(given | {"id": id, "body": body.strip("\n")}, Task, strict=False)
    except msgspec.ValidationError as error:
        key = re.sub(r"(?s).*at `\$\.(\w+).*", r"\1", str(error))
        raise _fault(name, _line_of(key, text), str(error)) from error
    return _with_whole_ids(task)


def render(task: Task) -> str:
    keys = _keys(task)
    if not task.created_by:
        del keys["createdBy"]
    if not task.edited_by:
        del keys["editedBy"]
    if not task.source:
        del keys["source"]
    front = "".join(_entry(key, value) for key, value in keys.items())
    return f"---\n{front}---\n{_body(task)}"


def rewrite(text: str, old: Task, new: Task, name: str) -> str:
    """Change `text`, which holds `old`, as little as will make it hold `new`."""
    opening, front, body = re.split(r"(?m)^\s*?---[ \t]*(?:\n|\Z)", text, maxsplit=2)
    if front.lstrip().startswith("{"):
        raise _fault(name, 2, _ONE_A_LINE)
    before = _keys(old)
    for key, value in _keys(new).items():
        if value != before[key]:
            front = _with_entry(front, key, value)
    if new.body != old.body:
        body = _body(new)
    written = f"{opening}---\n{front}---\n{body}"
    # YAML has more forms than `_with_entry` knows, so the result is read back to be sure.
    if parse(written, new.id, name) != new:
        raise _fault(name, 1, _ONE_A_LINE)
    return written


def _refuse_misspelt_keys(keys: dict[str, Any], text: str, name: str) -> None:
    """A file may hold any other key, but a misspelt `needs` or `state` could make a task ready."""
    for key in keys.keys() - Task.__struct_encode_fields__:
        for meant in {"needs", "state"} - keys.keys():
            if key.lower() == meant or is_slip_for(key.lower(), meant):
                raise _fault(name, _line_of(key, text), f"did you mean `{meant}`?")


def _with_whole_ids(task: Task) -> Task:
    needs = tuple(dict.fromkeys(id_of(need) for need in task.needs))
    parent = None
    if task.parent:
        parent = id_of(task.parent)
    return replace(task, needs=needs, parent=parent)


def _with_entry(front: str, key: str, value: Any) -> str:
    """Replace the key's line and the lines that continue it, or add the key at the end."""
    entry = _entry(key, value)
    found = re.search(rf"(?m)^[\"']?{key}[\"']? *:.*\n(?:\n*[ \t-].*\n)*", front)
    if not found:
        return front + entry
    return front[: found.start()] + entry + front[found.end() :]


def _keys(task: Task) -> dict[str, Any]:
    keys: dict[str, Any] = msgspec.to_builtins(task)
    del keys["body"]
    return keys


def _body(task: Task) -> str:
    if not task.body:
        return ""
    return f"{task.body}\n"


def _entry(key: str, value: Any) -> str:
    if value and isinstance(value, list | tuple):
        return f"{key}:\n" + "".join(f"  - {_scalar(item)}\n" for item in value)
    return f"{key}: {_scalar(value)}\n"


def _scalar(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(_PLAIN, value):
        return value
    quoted = msgspec.json.encode(value).decode()
    return re.sub(_NOT_IN_YAML, lambda found: f"\\u{ord(found[0]):04x}", quoted)


def _line_of(key: str, text: str) -> int:
    found = re.search(rf"(?m)^{re.escape(key)} *:", text)
    if not found:
        return 1
    return _line_at(found.start(), text)


def _line_at(offset: int, text: str) -> int:
    return text.count("\n", 0, offset) + 1


def _fault(name: str, line: int, problem: str) -> Refused:
    return Refused("malformed", f"{name}, line {line}: {problem}")
