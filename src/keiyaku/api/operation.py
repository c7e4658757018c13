"""Operations: each is declared once, as a typed method, and every face calls that method.

A face is a way to reach Keiyaku: the command line, the SDK or MCP. Arguments and results are
values that msgspec can encode, so an operation can also arrive as JSON. A worker's `keiyaku`
commands arrive that way, and its supervisor allows only the actions that the worker was given.
"""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import (
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    get_type_hints,
    runtime_checkable,
)

import msgspec
from msgspec import Struct

from keiyaku.akuma.model.variables import ACTOR_VARIABLE
from keiyaku.akuma.supervisor import mailbox
from keiyaku.api import arguments, rpc
from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.system.progress import Progress, silent
from keiyaku.world import World

Row = TypeVar("Row")
Group = TypeVar("Group", bound="Operations")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

DEFAULT_ROWS = 50


class Listing(Struct, Generic[Row], frozen=True):
    rows: list[Row]
    total: int


@runtime_checkable
class CanFail(Protocol):
    """A result that is returned even when the answer is no, since it holds more than an error."""

    def failure(self) -> KeiyakuError | None:
        """Why the caller did not get what it asked for, or None if it did."""


@runtime_checkable
class HasOwnJson(Protocol):
    """A result whose JSON keys are not simply its fields."""

    @property
    def as_json(self) -> dict[str, Any]: ...


def failure_of(result: object) -> KeiyakuError | None:
    """Every face asks this, and so all of them agree on what has failed."""
    # A worker's `Result` has a field called `failure`, which also satisfies `isinstance`.
    if isinstance(result, CanFail) and callable(result.failure):
        return result.failure()
    return None


def json_of(result: object, failure: KeiyakuError | None) -> dict[str, Any]:
    """The object that `--json` prints and that an MCP tool returns."""
    if isinstance(result, HasOwnJson):
        result = result.as_json
    plain = msgspec.to_builtins(result, enc_hook=str)
    if not isinstance(plain, dict):
        plain = {"result": plain}
    keys = {"ok": True, **plain}
    if failure:
        keys |= msgspec.to_builtins(failure.as_json, enc_hook=str)
    return keys


class Caller(Struct, frozen=True):
    """A worker, as the caller of an operation."""

    id: str
    actions: tuple[str, ...]
    forked_from: tuple[str, ...] = ()
    parent: str | None = None

    def may(self, action: str) -> bool:
        family = action.partition(".")[0]
        return action in self.actions or f"{family}.*" in self.actions


class RunOwner(Protocol):
    """Something whose end stops the runs that were started for it. `Host` is the only one."""

    def owning(self, session: "Session") -> AbstractContextManager[str]: ...


class Session:
    """Who is calling, from where, and where their progress lines go."""

    def __init__(
        self,
        world: World,
        *,
        cwd: Path | None = None,
        repo: World | None = None,
        worker: Caller | None = None,
        progress: Progress = silent,
        owner: RunOwner | None = None,
    ) -> None:
        self.world = world
        self.cwd = cwd or world.root
        self.repo = repo or world  # Where contracts live.
        self.worker = worker
        self.progress = progress
        self.owner = owner  # It owns each prompt that is sent without a `host` of its own.
        self.effects: list[str] = []  # What has taken effect, to be shown after Ctrl-C.
        # Inside a worker, operations are carried out by its supervisor.
        self.mailbox: Path | None = None
        if worker is None:
            self.mailbox = mailbox.find(world)

    def actor_name(self, given: str | None) -> str | None:
        """The name for the journal. A worker's operations run where the variable is not its own."""
        if given is not None or self.worker:
            return given or None
        return os.environ.get(ACTOR_VARIABLE, "").strip() or None

    def require(self, action: str) -> None:
        if self.worker and not self.worker.may(action):
            raise Refused(
                "not-allowed",
                f"{self.worker.id} is not allowed {action}",
                f"a worker's actions are fixed when it is called, with --allowed {action}",
            )


class Operations:
    """A group of operations, bound to one session."""

    def __init__(self, session: Session) -> None:
        self.session = session

    @classmethod
    def of(cls, world: World) -> Self:
        """These operations, on one World."""
        return cls(Session(world))


class Operation(Struct, frozen=True):
    name: str
    action: str | None  # What a worker must have been allowed, to call it.
    reads: bool  # It changes nothing that a user would notice.
    method: Callable[..., Any]

    @property
    def group(self) -> type[Operations]:
        """The class that declares it."""
        class_name = self.method.__qualname__.partition(".")[0]
        found: type[Operations] = getattr(sys.modules[self.method.__module__], class_name)
        return found

    def call_with_json(self, session: Session, given: Mapping[str, Any]) -> Any:
        hints = get_type_hints(self.method)
        try:
            inspect.signature(self.method).bind(None, **given)
            typed = {name: msgspec.convert(value, hints[name]) for name, value in given.items()}
        except (TypeError, msgspec.ValidationError) as error:
            raise Usage("usage", f"{self.name}: {error}") from error
        return self.method(self.group(session), **typed)


# The operations of the modules that have been imported so far, by name.
TABLE: dict[str, Operation] = {}


def operation(
    name: str, *, needs: str | None, reads: bool = False
) -> Callable[
    [Callable[Concatenate[Group, Arguments], Result]],
    Callable[Concatenate[Group, Arguments], Result],
]:
    """Declare a method as the operation `name`, which a worker may call if it has `needs`.

    An operation that sends a prompt takes `host`, the name of whatever owns the run. Where the
    caller gives none, that of the session's owner is filled in.
    """

    def declare(
        method: Callable[Concatenate[Group, Arguments], Result],
    ) -> Callable[Concatenate[Group, Arguments], Result]:
        @functools.wraps(method)
        def guarded(self: Group, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            given = arguments.by_name(method, (self, *args), kwargs)
            del given["self"]
            owner = self.session.owner
            if owner and "host" in method.__annotations__ and given.get("host") is None:
                with owner.owning(self.session) as owner_name:
                    return carry_out(self, given | {"host": owner_name})
            return carry_out(self, given)

        def carry_out(group: Group, given: dict[str, Any]) -> Result:
            session = group.session
            if session.mailbox:
                request = _request(name, session, given)
                returns = get_type_hints(method)["return"]
                result: Result = rpc.send(session.mailbox, request, returns, session.progress)
                return result
            if needs:
                session.require(needs)
            by_keyword: Callable[..., Result] = method
            return by_keyword(group, **given)

        TABLE[name] = Operation(name, needs, reads, guarded)
        return guarded

    return declare


def _request(name: str, session: Session, given: dict[str, Any]) -> rpc.Request:
    other_repository = None
    if session.repo != session.world:
        other_repository = str(session.repo.git_dir)
    return rpc.Request(name, given, str(session.cwd), other_repository)
