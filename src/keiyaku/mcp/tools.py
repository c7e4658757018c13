"""Tools, made from the operations' own signatures and docstrings."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct

from keiyaku import table
from keiyaku.api.operation import Operation, Session, failure_of, json_of
from keiyaku.errors import Usage
from keiyaku.mcp.calls import ToolCall
from keiyaku.mcp.workers import SPELLINGS, WorkerTools
from keiyaku.system.crashes import as_ours
from keiyaku.world import World


class Tool(Struct, frozen=True):
    name: str
    description: str
    read_only: bool
    arguments: type[Struct]
    carry_out: Callable[[ToolCall, dict[str, Any]], object]

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of its arguments, without `$ref`, which not every model can follow."""
        definitions = msgspec.json.schema(self.arguments)["$defs"]
        schema: dict[str, Any] = _inlined(definitions[self.name], definitions)
        return schema

    def use(self, call: ToolCall, given: dict[str, Any]) -> dict[str, Any]:
        """The result, as `--json` gives it. A refusal is data too."""
        try:
            result = self.carry_out(call, self._typed(given))
            return json_of(result, failure_of(result))
        except Exception as error:
            return json_of({}, as_ours(error))

    def _typed(self, given: dict[str, Any]) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(msgspec.convert(given, self.arguments))
        except msgspec.ValidationError as error:
            raise Usage("usage", f"{self.name}: {error}") from error


def all_tools() -> dict[str, Tool]:
    """One tool for each operation, except that the worker tools have a spelling of their own."""
    tools = []
    spelled: set[str] = set()
    for method, names in SPELLINGS.items():
        spelled.update(names)
        reads = all(table.find(name).reads for name in names)
        carry_out = partial(_use_worker_tool, method)
        tools.append(_tool(f"akuma_{method.__name__}", method, reads, carry_out))
    for operation in table.offered_to_agents():
        if operation.name not in spelled:
            carry_out = partial(_use_operation, operation)
            tools.append(_tool(_tool_name(operation), operation.method, operation.reads, carry_out))
    return {tool.name: tool for tool in tools}


def _tool_name(operation: Operation) -> str:
    family, _, verb = operation.name.partition(".")
    if family == verb:
        return verb
    return f"{family}_{verb}"


def _use_worker_tool(method: Callable[..., Any], call: ToolCall, given: dict[str, Any]) -> object:
    return method(WorkerTools(call), **given)


def _use_operation(operation: Operation, call: ToolCall, given: dict[str, Any]) -> object:
    session = Session(
        World.at(call.cwd), cwd=call.cwd, repo=call.repo, progress=call.progress, owner=call.owner
    )
    method = partial(operation.method, operation.group(session))
    if not (operation.reads and "timeout" in given):
        return method(**given)

    # It only waits, so it can be called again and again.
    def look(seconds: float) -> object:
        return method(**given | {"timeout": seconds})

    return call.watch(look, given["timeout"], news=lambda _: "still waiting")


def _tool(
    name: str,
    method: Callable[..., Any],
    read_only: bool,
    carry_out: Callable[[ToolCall, dict[str, Any]], object],
) -> Tool:
    hints = get_type_hints(method)
    _self, *parameters = inspect.signature(method).parameters.values()
    fields = []
    for parameter in parameters:
        hint = hints[parameter.name]
        fields.append((parameter.name, hint, _default(parameter, hint)))
    arguments = msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)
    description = " ".join((method.__doc__ or "").split())
    return Tool(name, description, read_only, arguments, carry_out)


def _default(parameter: inspect.Parameter, hint: Any) -> Any:
    if parameter.default is not parameter.empty:
        return parameter.default
    # A record whose fields all have defaults, such as a campaign's `book`, may be left out whole.
    is_record = isinstance(hint, type) and issubclass(hint, Struct)
    if is_record and not any(field.required for field in msgspec.structs.fields(hint)):
        return msgspec.field(default_factory=hint)
    return msgspec.NODEFAULT


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(schema, list):
        return [_inlined(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inlined(definitions[schema["$ref"].removeprefix("#/$defs/")], definitions)
    return {key: _inlined(value, definitions) for key, value in schema.items()}
