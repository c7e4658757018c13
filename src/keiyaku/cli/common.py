"""What every command shares: the common options, reading arguments, and printing one result."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from keiyaku.api.operation import Session, failure_of, json_of
from keiyaku.errors import Fault, KeiyakuError, Usage, did_you_mean
from keiyaku.system.text import DOCUMENT_LIMIT, printable, read_file, read_stream
from keiyaku.system.units import parse_duration
from keiyaku.world import World

# What the system and SQLite say when a sandbox keeps a command from writing Keiyaku's state.
UNWRITABLE = (
    "Read-only file system",
    "not permitted",
    "readonly database",
    "unable to open database",
)

# These say first which settings have no effect. `settings`, `doctor` and the board show the same.
ACT_ON_SETTINGS = (
    *("init", "plan", "run", "bind", "amend", "audit", "deliver", "review", "attest", "revert"),
    *("call", "fork", "trust", "allow", "reconcile", "clean", "runner", "web", "mcp"),
)


class Face:
    """One invocation. Stdout gets one final result, and progress goes to stderr."""

    def __init__(self) -> None:
        self.json = False
        self.repo: str | None = None
        self.ledger: dict[str, str] = {}  # A campaign's --db and --campaign.
        self.exit_code = 0

    @cached_property
    def session(self) -> Session:
        repo = None
        if self.repo:
            repo = World.at(self.repo)
        return Session(World.at("."), cwd=Path.cwd(), repo=repo, progress=self.progress)

    def progress(self, line: str) -> None:
        print(printable(line), file=sys.stderr, flush=True)

    def note_ignored_settings(self) -> None:
        from keiyaku import settings  # Many commands start without it.

        for note in settings.notes_on_ignored(self.session.repo):
            self.progress(f"note: {note}")

    def emit(
        self, result: object, text: str | Iterable[str], failure: KeiyakuError | None = None
    ) -> None:
        """Print the result. If it is a failure, `text` should say why.

        The result itself says whether it is one. A verb that prints other keys than its
        operation's passes that operation's `failure_of` along with them.
        """
        failure = failure or failure_of(result)
        self.exit_code = 0
        if failure:
            self.exit_code = failure.exit_code
        if self.json:
            print_json(json_of(result, failure))
            return
        if not isinstance(text, str):
            text = "\n".join(text)
        if text:
            print(printable(text))

    def fail(self, error: KeiyakuError) -> None:
        if isinstance(error, Fault) and any(words in error.message for words in UNWRITABLE):
            error.hint = "if this shell is in an agent's sandbox, use Keiyaku's MCP tools instead"
        self.emit({}, "", error)
        if not self.json:
            hint = "".join(f"\n  {line}" for line in error.hint.splitlines())
            self.progress(f"keiyaku: {error.message}{hint}")


def print_json(keys: dict[str, Any]) -> None:
    # As ASCII, every control character is escaped, and so is a file name that is not UTF-8.
    print(json.dumps(keys, default=str).replace("\x7f", "\\u007f"))


def read_document(argument: str, limit: int = DOCUMENT_LIMIT) -> str:
    """The text of a FILE|- argument."""
    if argument == "-":
        return read_stream(sys.stdin.buffer, "stdin", limit)
    return read_file(Path(argument), limit)


def read_words(argument: str, limit: int = DOCUMENT_LIMIT) -> str:
    """The text of a TEXT|- argument."""
    if argument == "-":
        return read_document("-", limit)
    return os.fsencode(argument).decode(errors="replace")


def table(rows: Sequence[Sequence[str]], total: int | None = None) -> list[str]:
    """Aligned columns, and how many rows of `total` were left out."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if total is not None and total > len(rows):
        lines.append(f"({total - len(rows)} more not shown; raise --limit)")
    return lines


def duration(text: str | float) -> float:
    """The type of an option such as `--wait 10m`."""
    if isinstance(text, str):
        return parse_duration(text)
    return text


def option(*names: str, store: Callable[[Face, Any], object], **more: Any) -> click.Option:
    """An option that may stand before or after the verb, and whose value is kept on the Face."""

    def callback(context: click.Context, _: click.Parameter, value: Any) -> None:
        if value:
            store(context.ensure_object(Face), value)

    return click.Option(names, callback=callback, expose_value=False, **more)


def common_options() -> list[click.Parameter]:
    return [
        option(
            "-C",
            "--cwd",
            store=lambda _, directory: os.chdir(directory),
            type=click.Path(exists=True, file_okay=False),
            metavar="DIR",
            is_eager=True,
            help="Run as if started in DIR.",
        ),
        option(
            "--repo",
            store=lambda face, directory: setattr(face, "repo", directory),
            metavar="DIR",
            help="Use the contracts of the repository at DIR.",
        ),
        option(
            "--json",
            store=lambda face, _: setattr(face, "json", True),
            is_flag=True,
            help="Print one JSON object.",
        ),
    ]


def as_epilog(example: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in example.splitlines())


class Group(click.Group):
    """Verbs under one noun."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        found = self.find(cmd_name)
        if not found and not ctx.resilient_parsing:
            near = did_you_mean(cmd_name, self.list_commands(ctx))
            hint = near or f"see {ctx.command_path} --help"
            raise Usage("usage", f"there is no command {cmd_name!r}", hint)
        return found

    def find(self, name: str) -> click.Command | None:
        return self.commands.get(name)


class Verb(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        if self.name in ACT_ON_SETTINGS:
            ctx.ensure_object(Face).note_ignored_settings()
        return super().invoke(ctx)


def command(
    name: str | None = None, *, example: str, group: Group | None = None
) -> Callable[[Any], click.Command]:
    """Declare a verb. Its function takes the Face first."""

    def declare(function: Any) -> click.Command:
        made = click.command(name, Verb, epilog=as_epilog(example))(click.pass_obj(function))
        shared = group.params if group else common_options()
        # A verb's own option wins: `campaign fix` has a --repo that means something else.
        own = [parameter.opts for parameter in made.params]
        made.params += [parameter for parameter in shared if parameter.opts not in own]
        if group:
            group.add_command(made)
            group.epilog = group.epilog or made.epilog
        return made

    return declare
