"""Operations as JSON: sent from inside a worker, and carried out by its supervisor."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from msgspec import Raw, Struct, json

from keiyaku import errors
from keiyaku.akuma.supervisor import mailbox
from keiyaku.api.operation import TABLE, Caller, Operation, Session
from keiyaku.errors import Refused, Usage, as_ours
from keiyaku.world import World

# Importing a module declares its operations.
MODULES = {
    "akuma": "api.akuma_handles",
    "contract": "api.contracts",
    "run": "run.operations",
    "upkeep": "api.upkeep",
    "campaign": "campaign.operations",
    "host": "api.install",
    "job": "api.jobs",
    "evidence": "api.evidence",
    "task": "api.tasks",
    "board": "api.board",
    "events": "api.events",
}


class Request(Struct, frozen=True):
    operation: str
    arguments: dict[str, Any]
    cwd: str
    repo: str | None  # Git's common directory, where --repo named one.


class Progress(Struct, frozen=True, tag=True):
    line: str


class Done(Struct, frozen=True, tag=True):
    result: Raw


class Failed(Struct, frozen=True, tag=True):
    kind: str
    code: str
    message: str
    hint: str
    details: dict[str, Any]


def find(name: str) -> Operation:
    if module := MODULES.get(name.partition(".")[0]):
        import_module(f"keiyaku.{module}")
    if name not in TABLE:
        raise Usage("usage", f"there is no operation {name!r}")
    return TABLE[name]


def perform(operation: Operation, session: Session, arguments: Mapping[str, Any]) -> Any:
    """Call an operation with arguments that came as JSON."""
    method = operation.method
    hints = get_type_hints(method)
    owner = getattr(sys.modules[method.__module__], method.__qualname__.partition(".")[0])
    try:
        inspect.signature(method).bind(None, **arguments)
        typed = {name: msgspec.convert(value, hints[name]) for name, value in arguments.items()}
    except (TypeError, msgspec.ValidationError) as error:
        raise Usage("usage", f"{operation.name}: {error}") from error
    return method(owner(session), **typed)


def send(operation: Operation, session: Session, *args: Any, **kwargs: Any) -> Any:
    assert session.mailbox
    _, *given = inspect.signature(operation.method).bind(None, *args, **kwargs).arguments.items()
    repo = None if session.repo == session.world else str(session.repo.git_dir)
    request = json.encode(
        Request(operation.name, dict(given), str(session.cwd), repo), enc_hook=str
    )
    with closing(mailbox.exchange(session.mailbox, request)) as replies:
        for line in replies:
            match json.decode(line, type=Progress | Done | Failed):
                case Progress(words):
                    session.progress(words)
                case Done(result):
                    return json.decode(result, type=get_type_hints(operation.method)["return"])
                case Failed(kind, code, message, hint, details):
                    raise getattr(errors, kind, Refused)(code, message, hint, **details)
    raise AssertionError("a mailbox ends only by raising")


def dispatcher(world: World, caller: Callable[[], Caller]) -> mailbox.Dispatch:
    """`caller` is asked for each request, so a worker that is being stopped has lost its rights."""

    def dispatch(encoded: bytes, reply: mailbox.Reply) -> None:
        def say(message: Progress | Done | Failed) -> None:
            reply(json.encode(message, enc_hook=str))

        try:
            request = json.decode(encoded, type=Request)
            if request.repo not in (None, str(world.git_dir)):
                raise Refused("not-allowed", "a worker can use only its own World's repository")
            session = Session(
                world,
                cwd=Path(request.cwd),
                worker=caller(),
                progress=lambda line: say(Progress(line)),
            )
            result = perform(find(request.operation), session, request.arguments)
            say(Done(Raw(json.encode(result, enc_hook=str))))
        except Exception as raised:
            error = as_ours(raised)
            say(Failed(type(error).__name__, error.code, error.message, error.hint, error.details))

    return dispatch
