"""Writes docs/reference/ from the code: `make reference`, or `python scripts/reference.py`.

Text comes from the source and from declarations, never from how click or Python would print them,
so the pages are the same on every machine.
"""

import ast
import inspect
import json
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
import msgspec
from msgspec import inspect as types

import keiyaku
from keiyaku import errors, settings
from keiyaku.akuma.supervisor.waiting import Reason
from keiyaku.cli import main
from keiyaku.consent import risks
from keiyaku.contract.record.entries import Cause
from keiyaku.run.report import Outcome

ROOT = Path(__file__).parents[1]
SOURCE = Path(keiyaku.__file__).parent
MEANINGS = ROOT / "scripts/error_codes.toml"
HOW = "`make reference`, or `python scripts/reference.py`"
NOTICE = f"<!-- Generated from the code. Do not edit: run {HOW}. -->"


class Undescribed(Exception):
    """The code has something that a page cannot explain."""


def table(heading: Iterable[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    heading = list(heading)
    yield "| " + " | ".join(heading) + " |"
    yield "|---" * len(heading) + "|"
    for row in rows:
        cells = [" ".join(cell.split()).replace("|", "\\|") for cell in row]
        yield "| " + " | ".join(cells) + " |"
    yield ""


@cache
def parsed(path: Path) -> ast.Module:
    return ast.parse(path.read_text(encoding="utf-8"))


def class_node(kind: type) -> ast.ClassDef:
    for node in parsed(Path(inspect.getfile(kind))).body:
        if isinstance(node, ast.ClassDef) and node.name == kind.__name__:
            return node
    raise Undescribed(f"the source of {kind.__name__} was not found")


# Commands


def commands_page() -> Iterator[str]:
    yield from ("# Commands", "")
    yield "[Conventions](../commands.md) explains ids, durations and output. These options go with"
    yield from ("every command, before or after the verb, and so does `--help`.", "")
    yield from options_table(main.keiyaku, "keiyaku", [])
    index = []
    for heading, names in main.SECTIONS.items():
        links = [f"[{name}](#keiyaku-{name})" for name in names.split()]
        index.append((heading, ", ".join(links)))
    yield from table(("For", "Commands"), index)
    for heading, names in main.SECTIONS.items():
        yield from (f"## {heading}", "")
        for name in names.split():
            verb = main.keiyaku.find(name)
            yield from command_entry(verb, f"keiyaku {name}", main.keiyaku.params)


def command_entry(command: Any, path: str, shared: list[click.Parameter]) -> Iterator[str]:
    if not command.help:
        raise Undescribed(f"`{path}` has no help")
    usage = [path]
    usage += [argument_usage(each) for each in command.params if isinstance(each, click.Argument)]
    is_group = isinstance(command, click.Group)
    if is_group:
        usage.append("COMMAND")
    yield from (f"### {path}", "", f"`{' '.join(usage)}`", "")
    yield from (inspect.cleandoc(command.help).replace("\b\n", ""), "")
    yield from options_table(command, path, shared)
    if is_group:
        for name, verb in command.commands.items():
            if not verb.hidden:
                yield from command_entry(verb, f"{path} {name}", [*shared, *command.params])
        return
    example = command.epilog.partition("Example:\n")[2]
    yield from ("```sh", *(line.removeprefix("  ") for line in example.splitlines()), "```", "")


def argument_usage(argument: click.Argument) -> str:
    if argument.metavar:
        return argument.metavar
    usage = value_name(argument) or str(argument.name).upper()
    if not argument.required:
        usage = f"[{usage}]"
    if argument.nargs == -1:
        usage += "..."
    return usage


def value_name(parameter: click.Parameter) -> str:
    if parameter.metavar:
        return parameter.metavar
    if isinstance(parameter.type, click.Choice):
        return "|".join(map(str, parameter.type.choices))
    return ""


def options_table(command: Any, path: str, shared: list[click.Parameter]) -> Iterator[str]:
    told = [(each.opts, getattr(each, "help", None)) for each in shared]
    rows = []
    for option in command.params:
        if not isinstance(option, click.Option) or option.hidden:
            continue
        if not option.help:
            raise Undescribed(f"`{path} {option.opts[0]}` has no help")
        if (option.opts, option.help) not in told and "--version" not in option.opts:
            rows.append((option_usage(option), option_meaning(option)))
    if rows:
        yield from table(("Option", "Meaning"), rows)


def option_usage(option: click.Option) -> str:
    usage = ", ".join([*option.opts, *option.secondary_opts])
    if option.is_flag:
        return f"`{usage}`"
    unnamed = "TEXT"
    if isinstance(option.type, click.types.IntParamType | click.types.FloatParamType):
        unnamed = "N"
    return f"`{usage} {value_name(option) or unnamed}`"


def option_meaning(option: click.Option) -> str:
    sentences = [str(option.help)]
    if option.required:
        sentences.append("Required.")
    if option.multiple:
        sentences.append("May be repeated.")
    is_plain = type(option.default) in (str, int, float) and option.default
    if is_plain and not option.is_flag and str(option.default) not in sentences[0]:
        sentences.append(f"The default is `{option.default}`.")
    return " ".join(sentences)


# Settings


def settings_page() -> Iterator[str]:
    yield from ("# Settings", "")
    yield "[Conventions](../commands.md#settings) says where the two files are, and how they are"
    yield "merged. A project's value that needs trust counts only after"
    yield from ("[`keiyaku trust`](../confinement.md#trusting-a-project).", "")
    whole = types.type_info(settings.Settings)
    for section in whole.fields:
        name = section.encode_name
        yield from (f"## {name}", "")
        if name in settings.USER_ONLY:
            yield "Yours only: it is ignored in a project's file."
        else:
            judge = risks.JUDGES.get(name, risks.unjudged)
            if not judge.__doc__:
                raise Undescribed(f"{judge.__name__} in consent/risks.py has no docstring")
            when = judge.__doc__[0].lower() + judge.__doc__[1:]
            yield f"You or the project may set it. Needs trust: {when}"
        yield ""
        yield from table(("Key", "Type", "Default", "Meaning"), setting_rows(whole, section, name))


def setting_rows(owner: types.StructType, field: types.Field, key: str) -> Iterator[list[str]]:
    declared, description = declaration(owner.cls, field.name)
    yield [f"`{key}`", type_name(field.type), default_of(field, declared), description]
    for step, inner in structs_in(field.type):
        for each in inner.fields:
            yield from setting_rows(inner, each, f"{key}{step}.{each.encode_name}")


def declaration(owner: type, name: str) -> tuple[ast.AnnAssign, str]:
    body = class_node(owner).body
    for node, following in pairwise(body):
        match node, following:
            case ast.AnnAssign(target=target), ast.Expr(value=ast.Constant(value=str(text))):
                if ast.unparse(target) == name:
                    return node, text
    raise Undescribed(f"describe {owner.__name__}.{name} in a string on the line below it")


def structs_in(kind: types.Type, step: str = "") -> Iterator[tuple[str, types.StructType]]:
    match kind:
        case types.StructType():
            yield step, kind
        case types.DictType():
            yield from structs_in(kind.value_type, f"{step}.NAME")
        case types.VarTupleType() | types.ListType():
            yield from structs_in(kind.item_type, f"{step}[]")
        case types.UnionType():
            for each in kind.types:
                yield from structs_in(each, step)


def type_name(kind: types.Type) -> str:
    match kind:
        case types.StructType():
            return "object"
        case types.DictType():
            return f"{type_name(kind.value_type)} for each name"
        case types.VarTupleType() | types.ListType():
            return f"list of {type_name(kind.item_type)}"
        case types.UnionType():
            return " or ".join(sorted(map(type_name, kind.types)))
        case types.LiteralType():
            return " or ".join(f"`{json.dumps(value)}`" for value in sorted(kind.values))
        case types.IntType():
            return "integer" + bounds(kind)
        case types.FloatType():
            return "number" + bounds(kind)
    return {types.StrType: "string", types.BoolType: "boolean", types.NoneType: "null"}[type(kind)]


def bounds(kind: types.IntType | types.FloatType) -> str:
    limits = {"over": kind.gt, "from": kind.ge, "to": kind.le}
    return "".join(f" {word} {limit:,.0f}" for word, limit in limits.items() if limit is not None)


def default_of(field: types.Field, declared: ast.AnnAssign) -> str:
    if field.required:
        return "Required"
    default = field.default
    if default is types.NODEFAULT or default is None or default is msgspec.UNSET:
        return ""
    if isinstance(default, msgspec.Struct):  # Its own keys follow.
        return ""
    if isinstance(declared.value, ast.Call):
        return "Depends on the machine"
    return f"`{json.dumps(default)}`"


# Errors

# Where a code is computed: the module and the expression, with each code that it can give.
# Those that only hand on a code that was raised elsewhere give none.
COMPUTED: dict[tuple[str, str], Iterable[str]] = {
    ("api/akuma_queries", "Refused(result.reason)"): set(get_args(Reason))
    - {"answered", "timeout"},
    ("api/contract_results", "Fault(setback.cause)"): ["fault"],
    ("api/contract_results", "Refused(setback.cause)"): set(get_args(Cause)) - {"fault"},
    ("api/jobs", "Refused(self.state)"): ["failed", "killed", "lost"],
    ("api/jobs", "TimedOut(self.state)"): ["running"],
    ("api/runs", "Refused(self.error_code)"): [],
    ("campaign/ledger", "Refused(kind.noun)"): [
        "unknown-capability",
        "unknown-scenario",
        "unknown-test",
    ],
    ("contract/commands/change", "Refused(contract.state)"): ["landed", "abandoned"],
    ("contract/record/store", "Refused(gone.code)"): [],
    ("executor/temporal", "Refused(cause.type or 'refused')"): ["refused"],
    ("run/report", "Refused(failed[0].outcome)"): set(get_args(Outcome)) - {"landed", "waiting"},
    ("system/extras", "Refused(code)"): ["extra-missing", "agent-missing"],
}


def error_classes(tree: ast.Module) -> dict[str, int]:
    """The names that stand for our errors in a module, with their exit statuses."""
    statuses = {}
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.module == errors.__name__:
            for alias in node.names:
                kind = getattr(errors, alias.name)
                if isinstance(kind, type):
                    statuses[alias.asname or alias.name] = kind.exit_code
    return statuses


def raised_in(module: str, tree: ast.Module) -> Iterator[tuple[str, int]]:
    statuses = error_classes(tree)
    calls = []
    for node in tree.body:
        if not isinstance(node, ast.ClassDef):
            continue
        for base in statuses.keys() & set(map(ast.unparse, node.bases)):
            status = own_status(node) or statuses[base]
            inner = [call for call in calls_in(node) if name_called(call) == "__init__"]
            calls += [(call, status) for call in inner]
            if not inner:  # Its callers give the code.
                statuses[node.name] = status
    for call in calls_in(tree):
        if isinstance(call.func, ast.Name) and call.func.id in statuses:
            calls.append((call, statuses[call.func.id]))
    for call, status in calls:
        for code in codes_of(module, call):
            yield code, status


def own_status(node: ast.ClassDef) -> int | None:
    for statement in node.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id="exit_code")], value=ast.Constant(int(status))):
                return status
    return None


def calls_in(node: ast.AST) -> list[ast.Call]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Call)]


def name_called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def codes_of(module: str, call: ast.Call) -> Iterable[str]:
    code = call.args[0]
    if isinstance(code, ast.Constant):
        return [str(code.value)]
    if isinstance(code, ast.JoinedStr):
        code = next(part.value for part in code.values if isinstance(part, ast.FormattedValue))
    place = (module, f"{name_called(call)}({ast.unparse(code)})")
    if place not in COMPUTED:
        raise Undescribed(f"list the codes of {place} under COMPUTED in scripts/reference.py")
    return COMPUTED[place]


@cache
def raised_codes() -> dict[str, set[int]]:
    found = defaultdict(set)
    for path in SOURCE.rglob("*.py"):
        if b"from keiyaku.errors import" in path.read_bytes():
            module = path.relative_to(SOURCE).with_suffix("").as_posix()
            for code, status in raised_in(module, parsed(path)):
                found[code].add(status)
    return dict(found)


def error_rows(raised: dict[str, set[int]], meanings: dict[str, str]) -> list[list[str]]:
    unexplained = sorted(raised.keys() - meanings.keys())
    if unexplained:
        raise Undescribed(f"explain in scripts/{MEANINGS.name}: {', '.join(unexplained)}")
    unused = sorted(meanings.keys() - raised.keys())
    if unused:
        raise Undescribed(f"never raised; drop from scripts/{MEANINGS.name}: {', '.join(unused)}")
    rows = []
    for code in sorted(raised):
        rows.append([f"`{code}`", " or ".join(map(str, sorted(raised[code]))), meanings[code]])
    return rows


def errors_page() -> Iterator[str]:
    yield from ("# Errors", "")
    yield "A code is `error.code` with `--json` and over MCP, and `KeiyakuError.code` in Python."
    yield "Codes are stable, and messages are not. The error's `hint` says what to do."
    yield from ("[Conventions](../commands.md#exit-status) explains each exit status.", "")
    meanings = tomllib.loads(MEANINGS.read_text(encoding="utf-8"))
    yield from table(("Code", "Exit", "Meaning"), error_rows(raised_codes(), meanings))


# The SDK

# Keiyaku's own code uses the rest of these classes.
ONLY = {"World": ("at", "root", "home", "git_dir"), "Host": ("__init__", "close")}
# A caller never makes or reads one of these.
INTERNAL = ("Session",)


class SdkPage:
    def __init__(self) -> None:
        self._public = [getattr(keiyaku, name) for name in keiyaku.__all__]
        self._mentioned: list[type] = []
        self._choices: set[tuple[str, str]] = set()

    def lines(self) -> Iterator[str]:
        yield from ("# The Python SDK", "")
        yield "[Python](../sdk.md) shows how to use it. Import these from `keiyaku`:"
        yield ", ".join(f"[{name}](#{name.lower()})" for name in keiyaku.__all__) + "."
        yield from ("Their methods return the [results](#results) below.", "")
        for kind in self._public:
            yield from (f"## {kind.__name__}", "", *self._entry(kind, with_methods=True))
        yield from ("## Results", "")
        yield from ("These come out of the methods above, or go into them.", "")
        entries = []
        for kind in self._mentioned:  # The list grows as its members mention others.
            entries.append((kind.__name__, kind.__module__, list(self._entry(kind))))
        names = [name for name, _, _ in entries]
        for name, module, lines in sorted(entries):
            if names.count(name) > 1:
                name = f"{name} ({module})"
            yield from (f"### {name}", "", *lines)
        yield from ("## Choices", "")
        yield from table(("Name", "Values"), sorted(self._choices))

    def _entry(self, kind: type, with_methods: bool = False) -> Iterator[str]:
        description = ast.get_docstring(class_node(kind))
        if description:
            yield from (description, "")
        members = {}
        for owner in reversed(kind.__mro__):
            if owner.__module__.startswith("keiyaku."):
                for node in class_node(owner).body:
                    members[member_name(node)] = (owner, node)
        fields = []
        methods = []
        for name, (owner, node) in members.items():
            if not is_shown(kind, name):
                continue
            if isinstance(node, ast.AnnAssign):
                fields.append(self._field(owner, node, name, comment_on(owner, node)))
            elif is_property(node):
                fields.append(self._field(owner, node, name, ast.get_docstring(node) or ""))
            elif with_methods:
                methods += self._method(kind, owner, node)
        if fields:
            yield from table(("Attribute", "Type", "Note"), fields)
        yield from methods

    def _field(self, owner: type, node: Any, name: str, note: str) -> list[str]:
        annotation = getattr(node, "annotation", None) or node.returns
        return [f"`{name}`", f"`{self._annotation(owner, annotation)}`", note]

    def _method(self, kind: type, owner: type, node: Any) -> list[str]:
        function = inspect.unwrap(getattr(owner, node.name))
        declared = {each.arg: each for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        parts = []
        for parameter in inspect.signature(function).parameters.values():
            if parameter.name == "self":
                continue
            stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}
            is_open = not any(part.startswith("*") for part in parts)
            if parameter.kind == parameter.KEYWORD_ONLY and is_open:
                parts.append("*")
            annotation = self._annotation(owner, declared[parameter.name].annotation)
            part = f"{stars.get(parameter.kind, '')}{parameter.name}: {annotation}"
            if parameter.default is not parameter.empty:
                part += f" = {getattr(parameter.default, '__name__', repr(parameter.default))}"
            parts.append(part)
        returns = self._annotation(owner, node.returns)
        signature = f"def {node.name}({', '.join(parts)}) -> {returns}"
        if len(signature) > 100:
            listed = "".join(f"    {part},\n" for part in parts)
            signature = f"def {node.name}(\n{listed}) -> {returns}"
        decorators = [f"@{name}" for name in decorators_of(node) if name.endswith("method")]
        lines = [f"### {kind.__name__}.{node.name}", "", "```python", *decorators, signature, "```"]
        description = ast.get_docstring(node)
        if description:
            lines += ["", description]
        return [*lines, ""]

    def _annotation(self, owner: type, node: ast.expr) -> str:
        """Its text. What it names is noted, to be described further down."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node = ast.parse(node.value, mode="eval").body
        module = sys.modules[owner.__module__]
        for part in ast.walk(node):
            if isinstance(part, ast.Name | ast.Attribute):
                name = ast.unparse(part)
                found: Any = module
                for step in name.split("."):
                    found = getattr(found, step, None)
                self._note(name, found)
        return ast.unparse(node)

    def _note(self, name: str, found: Any) -> None:
        if get_origin(found) is Literal:
            values = ", ".join(f"`{value}`" for value in sorted(get_args(found)))
            self._choices.add((f"`{name}`", values))
        elif get_args(found):
            for each in get_args(found):
                self._note(name, each)
        elif isinstance(found, type) and found.__module__.startswith("keiyaku."):
            is_new = found not in self._public and found not in self._mentioned
            if is_new and found.__name__ not in INTERNAL:
                self._mentioned.append(found)


def member_name(node: ast.stmt) -> str:
    if isinstance(node, ast.AnnAssign):
        return ast.unparse(node.target)
    if isinstance(node, ast.FunctionDef):
        return node.name
    return ""


def is_shown(kind: type, name: str) -> bool:
    if kind.__name__ in ONLY:
        return name in ONLY[kind.__name__]
    if kind is errors.KeiyakuError and name == "__init__":
        return True
    return bool(name) and not name.startswith("_")


def decorators_of(node: Any) -> list[str]:
    return [each.id for each in node.decorator_list if isinstance(each, ast.Name)]


def is_property(node: Any) -> bool:
    return any(name.endswith("property") for name in decorators_of(node))


def comment_on(owner: type, node: ast.AnnAssign) -> str:
    """The comment beside a field, after those directly above it."""
    lines = Path(inspect.getfile(owner)).read_text(encoding="utf-8").split("\n")
    comments = [lines[node.lineno - 1].partition("  # ")[2]]
    for line in reversed(lines[: node.lineno - 1]):
        if not line.lstrip().startswith("# "):
            break
        comments.insert(0, line.lstrip().removeprefix("# "))
    return " ".join(comments)


PAGES = {
    "commands": commands_page,
    "settings": settings_page,
    "errors": errors_page,
    "sdk": lambda: SdkPage().lines(),
}


def path_of(page: str) -> Path:
    return ROOT / "docs/reference" / f"{page}.md"


def text_of(page: str) -> str:
    return "\n".join([NOTICE, "", *PAGES[page]()]).rstrip() + "\n"


if __name__ == "__main__":
    try:
        for name in PAGES:
            path_of(name).write_text(text_of(name), encoding="utf-8")
    except Undescribed as lack:
        sys.exit(str(lack))
