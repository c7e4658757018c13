"""A task's file. A rewrite touches only the keys that changed, so all else stays as typed."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from keiyaku.errors import Refused
from keiyaku.system.text import is_slip_for
from keiyaku.task.model import Task, id_of

# Only the first opening is tried, and nothing is gone back on, so a large file is one pass.
_MERGE_MARKERS = r"(?ms)(?>.*?^(<{7}) )(?>.*?^={7}$).*?^>{7} "
_PLAIN = (
    r"(?i)(?!(y|n|yes|no|on|off|true|false|null)$)[^\W\d_][\w /.-]*(?<! )|\d{4}-[\d-]+T[\d:.]+Z"
)
_ONE_A_LINE = "its keys cannot be rewritten; put each on a line of its own"
_LISTS = ("needs", "supersedes", "relates")


def parse(text: str, id: str, name: str) -> Task:
    from keiyaku.system import front_matter

    if marker := re.match(_MERGE_MARKERS, text):
        raise _fault(name, text.count("\n", 0, marker.start(1)) + 1, "it holds merge markers")
    keys, body = front_matter.split(text, name)
    known = Task.__struct_encode_fields__
    for key in keys.keys() - known:
        # Any key may be kept here, but a slip for one of these would release the task in silence.
        for meant in {"needs", "state"} - keys.keys():
            if key.lower() == meant or is_slip_for(key.lower(), meant):
                raise _fault(name, _line_of(key, text), f"did you mean `{meant}`?")
    given = {key: value for key, value in keys.items() if key in known and value is not None}
    if id and id_of(str(given.get("id", id))) != id:
        problem = f"its id is {given['id']}, but its place says {id}; move it back, or change that"
        raise _fault(name, _line_of("id", text), problem)
    given |= {key: [given[key]] for key in _LISTS if isinstance(given.get(key), str)}
    try:
        task = msgspec.convert(given | {"id": id, "body": body.strip("\n")}, Task, strict=False)
    except msgspec.ValidationError as error:
        key = re.sub(r"(?s).*at `\$\.(\w+).*", r"\1", str(error))
        raise _fault(name, _line_of(key, text), str(error)) from error
    needs = tuple(dict.fromkeys(map(id_of, task.needs)))
    return replace(task, needs=needs, parent=id_of(task.parent) if task.parent else None)


def render(task: Task) -> str:
    keys = _keys(task)
    if not task.created_by:
        del keys["createdBy"]
    return f"---\n{''.join(_entry(*pair) for pair in keys.items())}---\n{_body(task)}"


def rewrite(text: str, old: Task, new: Task, name: str) -> str:
    opening, front, body = re.split(r"(?m)^\s*?---[ \t]*(?:\n|\Z)", text, maxsplit=2)
    if front.lstrip().startswith("{"):
        raise _fault(name, 2, _ONE_A_LINE)
    before = _keys(old)
    for key, value in _keys(new).items():
        if value != before[key]:
            found = re.search(rf"(?m)^[\"']?{key}[\"']? *:.*\n(?:\n*[ \t-].*\n)*", front)
            start, end = found.span() if found else (len(front), len(front))
            front = front[:start] + _entry(key, value) + front[end:]
    written = f"{opening}---\n{front}---\n{body if new.body == old.body else _body(new)}"
    if parse(written, new.id, name) != new:
        raise _fault(name, 1, _ONE_A_LINE)
    return written


def _keys(task: Task) -> dict[str, Any]:
    keys: dict[str, Any] = msgspec.to_builtins(task)
    del keys["body"]
    return keys


def _body(task: Task) -> str:
    return f"{task.body}\n" if task.body else ""


def _entry(key: str, value: Any) -> str:
    if value and isinstance(value, list | tuple):
        return f"{key}:\n" + "".join(f"  - {_scalar(item)}\n" for item in value)
    return f"{key}: {_scalar(value)}\n"


def _scalar(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(_PLAIN, value):
        return value
    # JSON is YAML, but for characters that YAML takes for line ends or will not have.
    quoted = msgspec.json.encode(value).decode()
    return re.sub(
        "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda c: f"\\u{ord(c[0]):04x}", quoted
    )


def _line_of(key: str, text: str) -> int:
    found = re.search(rf"(?m)^{re.escape(key)} *:", text)
    return text.count("\n", 0, found.start()) + 1 if found else 1


def _fault(name: str, line: int, problem: str) -> Refused:
    return Refused("malformed", f"{name}, line {line}: {problem}")
