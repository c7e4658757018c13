"""Operations: each is declared once, as a typed method, and every face calls that method.

Arguments and results are values that msgspec can encode, so an operation can also arrive as
JSON. A worker's `keiyaku` commands arrive that way, and are judged by its actions.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, runtime_checkable

from msgspec import Struct

from keiyaku.akuma.supervisor import mailbox
from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.world import World

Row = TypeVar("Row")
Owner = TypeVar("Owner", bound="Operations")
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


def failure_of(result: object) -> KeiyakuError | None:
    """Every face asks this, and so all of them agree on what has failed."""
    if isinstance(result, CanFail):
        return result.failure()
    return None


class Caller(Struct, frozen=True):
    """A worker, as the caller of an operation."""

    id: str
    actions: tuple[str, ...]
    forked_from: tuple[str, ...] = ()
    parent: str | None = None

    def may(self, action: str) -> bool:
        return action in self.actions or f"{action.partition('.')[0]}.*" in self.actions


class Session:
    """Who is calling, from where, and where their progress lines go."""

    def __init__(
        self,
        world: World,
        *,
        cwd: Path | None = None,
        repo: World | None = None,
        worker: Caller | None = None,
        progress: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.world = world
        self.cwd = cwd or world.root
        self.repo = repo or world  # Where contracts live.
        self.worker = worker
        self.progress = progress
        # Inside a worker, operations are carried out by its supervisor.
        self.mailbox = None if worker else mailbox.find(world)
        self.effects: list[str] = []  # What has taken effect, to be shown after Ctrl-C.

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
        return cls(Session(world))


def several(values: Row, name: str) -> Row:
    """A string passes for a sequence of strings, and one of its letters may be `/`."""
    if isinstance(values, str):
        raise Usage("usage", f"`{name}` takes a list, not one string")
    return values


class Operation(Struct, frozen=True):
    name: str
    action: str | None
    reads: bool  # It changes nothing that a user would notice.
    method: Callable[..., Any]


TABLE: dict[str, Operation] = {}


def operation(
    name: str, *, needs: str | None, reads: bool = False
) -> Callable[
    [Callable[Concatenate[Owner, Arguments], Result]],
    Callable[Concatenate[Owner, Arguments], Result],
]:
    """Declare a method as the operation `name`, which a worker may call if it has `needs`."""

    def declare(
        method: Callable[Concatenate[Owner, Arguments], Result],
    ) -> Callable[Concatenate[Owner, Arguments], Result]:
        lists = {key for key, hint in method.__annotations__.items() if "Sequence[" in str(hint)}

        @functools.wraps(method)
        def guarded(self: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            for key in lists & kwargs.keys():
                several(kwargs[key], key)
            if isinstance(limit := kwargs.get("limit", kwargs.get("lines")), int) and limit < 1:
                raise Usage("usage", f"a limit is at least 1, not {limit}")
            if self.session.mailbox:
                from keiyaku.api.rpc import send

                result: Result = send(TABLE[name], self.session, *args, **kwargs)
                return result
            if needs:
                self.session.require(needs)
            return method(self, *args, **kwargs)

        TABLE[name] = Operation(name, needs, reads, guarded)
        return guarded

    return declare
