"""Tools, made from the operations' own signatures and docstrings."""

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct

from keiyaku.api.board import Boards
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import TABLE
from keiyaku.api.tasks import Tasks
from keiyaku.errors import Refused, Usage, as_ours
from keiyaku.mcp.workers import WorkerTools

GROUPS = {"task": Tasks, "contract": Contracts, "board": Boards}
LEFT_OUT = ("contract.exists",)
READ_ONLY = (
    *("show", "ls", "list", "query", "tree", "doctor", "status", "history", "region"),
    *("definitions", "wait"),
)
HANDS_IN = ("contract_deliver", "contract_review", "contract_attest", "contract_audit")


class Tool(Struct, frozen=True):
    name: str
    owner: type
    method: Callable[..., Any]
    arguments: type[Struct]

    @property
    def description(self) -> str:
        return " ".join((self.method.__doc__ or "").split())

    @property
    def schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = msgspec.json.schema(self.arguments)["$defs"][self.name]
        return schema

    @property
    def read_only(self) -> bool:
        return self.name.partition("_")[2] in READ_ONLY

    def use(self, owner: Callable[[type], object], given: dict[str, Any]) -> dict[str, Any]:
        """The result, as `--json` gives it. A refusal is data too."""
        try:
            result = _plain(self.method(owner(self.owner), **self._typed(given)))
        except Exception as error:
            return dict(_plain(as_ours(error).as_json))
        keys: dict[str, Any] = {"ok": True}
        keys |= result if isinstance(result, dict) else {"result": result}
        if self.name in HANDS_IN and (setback := keys["setback"]):
            keys |= Refused(setback["cause"], setback["reason"], setback["hint"]).as_json
        return keys

    def _typed(self, given: dict[str, Any]) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(msgspec.convert(given, self.arguments))
        except msgspec.ValidationError as error:
            raise Usage("usage", f"{self.name}: {error}") from error


def _plain(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=str)


def all_tools() -> dict[str, Tool]:
    tools = [
        _tool(name.replace(".", "_"), GROUPS[group], operation.method)
        for name, operation in TABLE.items()
        if (group := name.partition(".")[0]) in GROUPS and name not in LEFT_OUT
    ]
    methods = ((name, method) for name, method in vars(WorkerTools).items() if name[0] != "_")
    tools += [_tool(f"akuma_{name}", WorkerTools, method) for name, method in methods]
    return {tool.name: tool for tool in tools}


def _tool(name: str, owner: type, method: Callable[..., Any]) -> Tool:
    hints = get_type_hints(method)
    _, *parameters = inspect.signature(method).parameters.values()
    fields = [
        (p.name, hints[p.name], msgspec.NODEFAULT if p.default is p.empty else p.default)
        for p in parameters
    ]
    arguments = msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)
    return Tool(name, owner, method, arguments)
