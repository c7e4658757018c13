"""The verbs that drive workers."""

from typing import Any

import click
import msgspec

from keiyaku.akuma.store.names import turn_number
from keiyaku.api.akuma_handles import Akumas, Receipt
from keiyaku.cli.akuma_views import lives, way_on
from keiyaku.cli.common import Face, command, duration, read_document, read_words
from keiyaku.errors import KeiyakuError, Refused, TimedOut, Usage
from keiyaku.system.text import PROMPT_LIMIT, one_line, parse_json

key_option = click.option("--key", help="The same key again returns the first result.")
interrupt_option = click.option("--interrupt", is_flag=True, help="End the turn in progress first.")
request_option = click.option(
    "--request", type=int, metavar="N", help="Only if this is its request."
)
schema_option = click.option("--schema", metavar="FILE", help="A JSON Schema for the answer.")


@command(example='keiyaku call claude "Find why the build is slow" --alias @scout')
@click.argument("archetype")
@click.argument("prompt", required=False)
@click.option("--alias", metavar="@NAME", help="Name it; an older worker gives the name up.")
@click.option("--contract", metavar="KEI", help="Record the contract that it works on.")
@click.option("--workdir", metavar="DIR", help="Where it works.  [default: here]")
@click.option("--wait", type=duration, metavar="D", help="Wait this long, and print the answer.")
@schema_option
@click.option("--allowed", multiple=True, metavar="ACTION", help="Grant one more action.")
@click.option("--writable", multiple=True, metavar="DIR", help="Open one more directory.")
@click.option("--readonly", is_flag=True, help="It may change nothing.")
@click.option("--bare", is_flag=True, help="Leave out Keiyaku's own instructions.")
@click.option("--budget", type=float, metavar="USD", help="For it and its descendants together.")
@key_option
def call(
    face: Face,
    archetype: str,
    prompt: str | None,
    wait: float | None,
    schema: str | None,
    **options: Any,
) -> None:
    """Start a new worker in the background."""
    if prompt is None and wait is not None:
        raise Refused("no-prompt", "--wait needs a prompt to wait for")
    _one_stdin(prompt, schema)
    akumas = Akumas(face.session)
    words = None if prompt is None else read_words(prompt, PROMPT_LIMIT)
    receipt = akumas.create(archetype, words, schema=_schema(schema), **options)
    name = " ".join(filter(None, [receipt.id, receipt.alias]))
    line = f"{name} is {receipt.life} in {receipt.workdir} ({receipt.confinement})"
    if wait is None:
        return face.emit(receipt, line)
    if receipt.message is None:
        message = f"that key made {receipt.id} with no prompt, so there is no answer to wait for"
        raise Refused("no-prompt", message, f"keiyaku ask {receipt.id} PROMPT")
    face.progress(line)
    return _answer(face, akumas, receipt, wait)


@command(example='keiyaku tell @scout "Leave the vendored code out"')
@click.argument("aku")
@click.argument("prompt")
@interrupt_option
@key_option
@click.option("--wait", hidden=True, is_flag=False, flag_value="")
@click.option("--schema", hidden=True, is_flag=False, flag_value="")
def tell(
    face: Face, aku: str, prompt: str, wait: str | None, schema: str | None, **options: Any
) -> None:
    """Send a worker a message, and return at once."""
    if wait is not None or schema is not None:
        hint = f"for an answer: keiyaku ask {aku} PROMPT [--wait D] [--schema FILE]"
        raise Refused("use-ask", "tell returns a receipt, and takes no --wait or --schema", hint)
    receipt = Akumas(face.session).send(aku, read_words(prompt, PROMPT_LIMIT), **options)
    state = f"{receipt.life}, {receipt.confinement}"
    face.emit(receipt, f"message {receipt.message} to {receipt.id} ({state}): {receipt.delivery}")


@command(example='keiyaku ask @scout "What did you find?" --wait 10m')
@click.argument("aku")
@click.argument("prompt")
@interrupt_option
@click.option("--wait", type=duration, metavar="D", help="Stop waiting after this long.")
@schema_option
@key_option
def ask(
    face: Face, aku: str, prompt: str, wait: float | None, schema: str | None, **options: Any
) -> None:
    """Send a worker a prompt, and print the answer to it."""
    _one_stdin(prompt, schema)
    akumas, words = Akumas(face.session), read_words(prompt, PROMPT_LIMIT)
    receipt = akumas.send(aku, words, own_turn=True, schema=_schema(schema), **options)
    _answer(face, akumas, receipt, wait)


@command(example='keiyaku wait "aku/claude/*" --all --timeout 30m')
@click.argument("aku", nargs=-1, required=True)
@click.option("--all/--any", "every", help="Wait for all of them, or for one.  [default: any]")
@click.option("--timeout", type=duration, metavar="D", help="Stop waiting after this long.")
def wait(face: Face, aku: tuple[str, ...], every: bool, timeout: float | None) -> None:
    """Wait for workers, named by id, alias, glob or contract."""
    waited = Akumas(face.session).wait(aku, until="all" if every else "any", timeout=timeout)
    failure = TimedOut("timeout", "the wait ran out; the work goes on")
    if waited.timed_out:
        return face.emit(_with_sole(waited), [*lives(waited.rows), failure.message], failure)
    return face.emit(_with_sole(waited), lives(waited.rows))


@command(example="keiyaku kill @scout")
@click.argument("aku", nargs=-1, required=True)
def kill(face: Face, aku: tuple[str, ...]) -> None:
    """Stop workers. Their history and pending messages are kept."""
    killed = Akumas(face.session).kill(aku)
    hung = [worker.id for worker in killed.rows if worker.life == "hung"]
    failure = Refused("hung", f"{', '.join(hung)} would not stop") if hung else None
    face.emit(_with_sole(killed), lives(killed.rows), failure)


@command(example="keiyaku fork @scout --at turn/2 --workdir ../other")
@click.argument("aku")
@click.option("--at", required=True, metavar="turn/N", help="The last turn that it remembers.")
@click.option("--workdir", metavar="DIR", help="Where it works.  [default: where AKU does]")
def fork(face: Face, aku: str, at: str, workdir: str | None) -> None:
    """Make a new worker from another's conversation."""
    new = Akumas(face.session).branch(aku, turn_number(at), workdir=workdir)
    face.emit(new, f"{new.id} is {new.life} in {new.workdir} ({new.confinement})")


@command(example="keiyaku approve @scout\nkeiyaku approve @scout --budget 10")
@click.argument("aku")
@request_option
@click.option("--budget", type=float, metavar="USD", help="Set its whole budget to this instead.")
def approve(face: Face, aku: str, request: int | None, budget: float | None) -> None:
    """Allow, once, what a paused worker asks; or raise its budget."""
    akumas = Akumas(face.session)
    if budget is None:
        done = akumas.approve(aku, request=request)
        return face.emit(done, f"{done.id} is {done.life}, and may once: {one_line(done.action)}")
    if request is not None:
        raise Usage("usage", "choose one of --request and --budget")
    funded = akumas.fund(aku, budget)
    return face.emit(funded, f"{funded.id} is {funded.life}, with a budget of ${budget:g}")


@command(example="keiyaku deny @scout")
@click.argument("aku")
@request_option
def deny(face: Face, aku: str, request: int | None) -> None:
    """Refuse what a paused worker asks. It goes on without."""
    done = Akumas(face.session).deny(aku, request=request)
    face.emit(done, f"{done.id} is {done.life}, and may not: {one_line(done.action)}")


def _with_sole(listing: object) -> dict[str, Any]:
    """A list of one worker also has that worker's `id` and `life` at the top."""
    keys: dict[str, Any] = msgspec.to_builtins(listing)
    return keys | {key: keys["rows"][0][key] for key in ("id", "life") if keys["total"] == 1}


def _one_stdin(prompt: str | None, schema: str | None) -> None:
    if prompt == schema == "-":
        raise Usage("usage", "stdin can hold the prompt or the schema, not both")


def _schema(argument: str | None) -> dict[str, Any] | None:
    if argument is None:
        return None
    schema = parse_json(read_document(argument), argument)
    if not isinstance(schema, dict):
        raise Refused("bad-schema", f"{argument} is not a JSON Schema: expected an object")
    return schema


def _answer(face: Face, akumas: Akumas, receipt: Receipt, timeout: float | None) -> None:
    assert receipt.message is not None
    result = akumas.result(receipt.message, timeout=timeout)
    keys = msgspec.to_builtins(result) | {"confinement": receipt.confinement}
    del keys["error"]
    if result.reason == "answered":
        text = msgspec.json.encode(result.answer).decode() if result.structured else result.answer
        return face.emit(keys, text)
    del keys["answer"]
    worker = result.id
    failure: KeiyakuError
    if result.reason == "timeout":
        hint = f"keiyaku wait {worker}, then keiyaku history {worker} --last"
        failure = TimedOut("timeout", f"{worker} has not answered yet, and works on", hint, **keys)
    elif result.pause:
        hint = way_on(akumas.status(worker))
        failure = Refused("paused", f"{worker} is paused: {result.error}", hint, **keys)
    else:
        message = f"{worker} gave no answer: {result.error}"
        failure = Refused(result.reason, message, f"keiyaku history {worker}", **keys)
    raise failure
