"""The JSON that a worker's commands exchange with its supervisor, and the worker's side of it.

A worker cannot write Keiyaku's state. So it sends each operation as one `Request`, and reads any
number of `Progress` lines followed by one `Done` or `Failed`.
"""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from types import UnionType
from typing import Any, get_args

from msgspec import Raw, Struct, json

from keiyaku import errors
from keiyaku.akuma.supervisor import mailbox


class Request(Struct, frozen=True):
    operation: str
    arguments: dict[str, Any]
    cwd: str
    repo: str | None  # Git's common directory, where --repo named one.


class Progress(Struct, frozen=True, tag=True):
    line: str


class Done(Struct, frozen=True, tag=True):
    result: Raw
    kind: str = ""  # The result's class, for an operation that returns one of several.


class Failed(Struct, frozen=True, tag=True):
    kind: str
    code: str
    message: str
    hint: str
    details: dict[str, Any]


def encode(message: object) -> bytes:
    return json.encode(message, enc_hook=str)


def done(result: object) -> Done:
    return Done(Raw(encode(result)), type(result).__name__)


def failed(error: errors.KeiyakuError) -> Failed:
    return Failed(type(error).__name__, error.code, error.message, error.hint, error.details)


def send(box: Path, request: Request, returns: Any, progress: Callable[[str], None]) -> Any:
    """Have the supervisor carry out a request. `returns` is the operation's return annotation."""
    with closing(mailbox.exchange(box, encode(request))) as replies:
        for line in replies:
            match json.decode(line, type=Progress | Done | Failed):
                case Progress(words):
                    progress(words)
                case Done(result, kind):
                    return json.decode(result, type=_result_type(returns, kind))
                case Failed(kind, code, message, hint, details):
                    error_class = getattr(errors, kind, errors.Refused)
                    raise error_class(code, message, hint, **details)
    raise AssertionError("a mailbox ends only by raising")


def _result_type(returns: Any, kind: str) -> Any:
    """msgspec cannot tell the structs of a union apart by their JSON, so the reply names one."""
    if isinstance(returns, UnionType):
        for member in get_args(returns):
            if isinstance(member, type) and issubclass(member, Struct) and member.__name__ == kind:
                return member
    return returns
