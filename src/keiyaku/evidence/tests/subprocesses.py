"""The commands that a Python or JavaScript program starts, as one shell script."""

import re
import shlex

_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`"""
_CALL = (
    r"\b(?P<name>run|call|check_call|check_output|[Pp]open|system|run_path|fork"
    r"|(exec|execFile|spawn|execa)(Sync)?)\("
)
_RETURNS_OUTPUT = ("check_output", "popen", "execSync", "execFileSync")
_INTERPRETERS = {"sys.executable": "python", "process.execPath": "node"}
_IMPLIED = {"run_path": "python", "fork": "node"}
_UNKNOWN = "$unknown"
_LONGEST_CALL = 2000
_MOST_CALLS = 200


def started_commands(text: str) -> str:
    if not re.search(r"subprocess|child_process|execa|runpy|\bsystem\(|\bpopen\(", text):
        return ""
    lines = []
    for call in list(re.finditer(_CALL, text))[:_MOST_CALLS]:
        line = _command(call["name"], _items(text, call.end()), text)
        if _uses_output(call, text):
            line = f"output=$({line})"
        lines.append(line)
    if any(_UNKNOWN in line for line in lines):
        # Any of the program's strings may be what the variable holds.
        lines.append(shlex.join([":", *_strings(text)]))
    return "\n".join(lines)


def _command(name: str, arguments: list[str], text: str) -> str:
    first = _value(arguments[0].removeprefix("args="), text)
    if first.startswith(("[", "(")):
        return shlex.join(_word(item, text) for item in _items(first, 1) if item)
    program = _word(first, text)
    if name in _IMPLIED:
        return shlex.join([_IMPLIED[name], program])
    rest = _value("".join(arguments[1:2]), text)
    if rest.startswith("["):
        return shlex.join([program, *(_word(item, text) for item in _items(rest, 1) if item)])
    return program


def _uses_output(call: re.Match[str], text: str) -> bool:
    """A program whose output is examined is taken for the product, as it is in a shell script."""
    start = text.rfind("\n", 0, call.start()) + 1
    before = text[start : call.start()]
    if re.fullmatch(r"\s*(await )?(require\(.*\))?[\w.]*", before):
        return False
    if call["name"] in _RETURNS_OUTPUT:
        return True
    return bool(re.search(r"(?<!sys)(?<!process)\.(stdout|communicate)\b", text))


def _items(text: str, start: int) -> list[str]:
    """What stands between the commas, from just after a bracket to the one that closes it."""
    items = [""]
    depth = 0
    for token in re.findall(rf"(?s){_STRING}|.", text[start : start + _LONGEST_CALL]):
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth -= 1
        if depth < 0:
            break
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items]


def _value(expression: str, text: str) -> str:
    """What a variable is given, if it is given a value only once."""
    name = re.sub(r"^str\((\w+)\)$", r"\1", expression)
    if name.isidentifier():
        values = re.findall(rf"(?m)^[ \t]*(?:const |let |var )?{name} *= *(.*)", text)
        if len(values) == 1:
            return str(values[0])
    return expression


def _word(expression: str, text: str) -> str:
    """Several strings in one expression are taken for the parts of a path."""
    value = _value(expression, text)
    word = "/".join(_strings(value)) or value
    for spelling, interpreter in _INTERPRETERS.items():
        word = re.sub(rf"(\$?\{{)?{re.escape(spelling)}\}}?;?", interpreter, word)
    if word in _INTERPRETERS.values() or _strings(value):
        return re.sub(r"\$?\{[^{}]*\}", _UNKNOWN, word)
    return _UNKNOWN


def _strings(text: str) -> list[str]:
    return [string[1:-1] for string in re.findall(_STRING, text)]
