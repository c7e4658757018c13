"""The verbs that drive workers."""

import shlex
from typing import Any, Literal

import click
import msgspec

from keiyaku.akuma.store.names import turn_number
from keiyaku.api.akuma_operations import Decision, Receipt
from keiyaku.api.akuma_queries import Answer, Waited
from keiyaku.api.akuma_verbs import AkumaVerbs
from keiyaku.cli.akuma_views import lives, name_of
from keiyaku.cli.common import Face, command, duration, read_document, read_words
from keiyaku.errors import Refused, Usage
from keiyaku.system.text import PROMPT_LIMIT, one_line, parse_json

key_option = click.option("--key", help="The same key again returns the first result.")
interrupt_option = click.option("--interrupt", is_flag=True, help="End the turn in progress first.")
request_option = click.option(
    "--request", type=int, metavar="N", help="Only if this is its request."
)
bare_option = click.option("--bare", is_flag=True, help="Leave out Keiyaku's own instructions.")
schema_option = click.option("--schema", metavar="FILE", help="A JSON Schema for the answer.")


@command(example='keiyaku call claude "Find why the build is slow" --alias @scout')
@click.argument("archetype")
@click.argument("prompt", required=False)
@click.option("--alias", metavar="@NAME", help="Name it; an older worker gives the name up.")
@click.option("--contract", metavar="KEI", help="Record the contract that it works on.")
@click.option("--workdir", metavar="DIR", help="Where it works.  [default: here]")
@click.option("--wait", type=duration, metavar="D", help="Wait this long, and print the answer.")
@click.option("-d", "--detach", is_flag=True, help="Return at once, as it does without --wait.")
@schema_option
@click.option("--allowed", multiple=True, metavar="ACTION", help="Grant one more action.")
@click.option("--writable", multiple=True, metavar="DIR", help="Open one more directory.")
@click.option("--readonly", is_flag=True, help="It may change nothing.")
@bare_option
@click.option("--budget", type=float, metavar="USD", help="For it and its descendants together.")
@key_option
def call(
    face: Face,
    archetype: str,
    prompt: str | None,
    wait: float | None,
    detach: bool,
    schema: str | None,
    **options: Any,
) -> None:
    """Start a new worker in the background."""
    if detach and wait is not None:
        raise Usage("usage", "choose one of --detach and --wait")
    _require_one_stdin(prompt, schema)
    if prompt is not None:
        prompt = read_words(prompt, PROMPT_LIMIT)
    verbs = AkumaVerbs(face.session)
    receipt = verbs.start(
        archetype, prompt, will_wait=wait is not None, schema=_read_schema(schema), **options
    )
    if wait is None:
        face.emit(receipt, _whereabouts(receipt))
    else:
        face.progress(_whereabouts(receipt))
        _show_answer(face, verbs.answer_to(receipt, wait))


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
    """Send a worker, or a contract's worker, a message. It answers a contract's question."""
    if wait is not None or schema is not None:
        hint = f"for an answer: keiyaku ask {shlex.quote(aku)} PROMPT, which takes both"
        raise Refused("use-ask", "tell returns a receipt, and takes no --wait or --schema", hint)
    words = read_words(prompt, PROMPT_LIMIT)
    if aku.startswith("kei/"):
        # These load all that contracts and runs need.
        from keiyaku.cli.answer import show_reply
        from keiyaku.run import answers

        receipt = answers.tell(face.session, aku, words, **options)
        if isinstance(receipt, answers.Reply):
            show_reply(face, receipt)
            return
    else:
        receipt = AkumaVerbs(face.session).send(aku, words, **options)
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
    _require_one_stdin(prompt, schema)
    words = read_words(prompt, PROMPT_LIMIT)
    verbs = AkumaVerbs(face.session)
    receipt = verbs.send(aku, words, own_turn=True, schema=_read_schema(schema), **options)
    _show_answer(face, verbs.answer_to(receipt, wait))


@command(example='keiyaku wait "aku/claude/*" --all --timeout 30m')
@click.argument("aku", nargs=-1, required=True)
@click.option("--all/--any", "every", help="Wait for all of them, or for one.  [default: any]")
@click.option("--timeout", type=duration, metavar="D", help="Stop waiting after this long.")
def wait(face: Face, aku: tuple[str, ...], every: bool, timeout: float | None) -> None:
    """Wait for a run, or for workers, named by id, alias, glob or contract."""
    if any(name.startswith("run/") for name in aku):
        from keiyaku.cli.run_views import wait_for  # Only this case needs the code of contracts.

        wait_for(face, aku, timeout)
        return
    until: Literal["any", "all"] = "all" if every else "any"
    waited = AkumaVerbs(face.session).wait_for(aku, until, timeout)
    lines = lives(waited.found.rows)
    if isinstance(waited.found, Waited):
        lines += [f"{id}: {situation}" for id, situation in waited.found.contracts.items()]
    failure = waited.failure()
    if failure:
        lines.append(failure.message)
    face.emit(waited, lines)


@command(example="keiyaku kill @scout")
@click.argument("aku", nargs=-1, required=True)
def kill(face: Face, aku: tuple[str, ...]) -> None:
    """Stop workers. Their history and pending messages are kept."""
    killed = AkumaVerbs(face.session).stop(aku)
    face.emit(killed, lives(killed.found.rows))


@command(example="keiyaku fork @scout --at turn/2 --workdir ../other")
@click.argument("aku")
@click.option("--at", required=True, metavar="turn/N", help="The last turn that it remembers.")
@click.option("--workdir", metavar="DIR", help="Where it works.  [default: where AKU does]")
@bare_option
def fork(face: Face, aku: str, at: str, workdir: str | None, bare: bool) -> None:
    """Make a new worker from another's conversation."""
    new = AkumaVerbs(face.session).branch(aku, turn_number(at), workdir=workdir, bare=bare)
    face.emit(new, _whereabouts(new))


@command(example="keiyaku approve @scout\nkeiyaku approve @scout --budget 10")
@click.argument("aku")
@request_option
@click.option("--budget", type=float, metavar="USD", help="Set its whole budget to this instead.")
def approve(face: Face, aku: str, request: int | None, budget: float | None) -> None:
    """Allow, once, what a paused worker asks; or raise its budget."""
    done = AkumaVerbs(face.session).let_go_on(aku, request, budget)
    if isinstance(done, Decision):
        face.emit(done, f"{done.id} is {done.life}, and may once: {one_line(done.action)}")
    else:
        face.emit(done, f"{done.id} is {done.life}, with a budget of ${budget:g}")


@command(example="keiyaku deny @scout")
@click.argument("aku")
@request_option
def deny(face: Face, aku: str, request: int | None) -> None:
    """Refuse what a paused worker asks. It goes on without."""
    done = AkumaVerbs(face.session).deny(aku, request=request)
    face.emit(done, f"{done.id} is {done.life}, and may not: {one_line(done.action)}")


def _whereabouts(receipt: Receipt) -> str:
    where = f"{name_of(receipt)} is {receipt.life} in {receipt.workdir} ({receipt.confinement})"
    return "\n  ".join([where, *receipt.notes])


def _require_one_stdin(prompt: str | None, schema: str | None) -> None:
    if prompt == schema == "-":
        raise Usage("usage", "stdin can hold the prompt or the schema, not both")


def _read_schema(argument: str | None) -> dict[str, Any] | None:
    if argument is None:
        return None
    schema = parse_json(read_document(argument), argument)
    if not isinstance(schema, dict):
        raise Refused("bad-schema", f"{argument} is not a JSON Schema: expected an object")
    return schema


def _show_answer(face: Face, answer: Answer) -> None:
    """Stdout holds the answer alone, so the reason for having none goes to stderr."""
    failure = answer.failure()
    if failure:
        raise failure
    text = answer.result.answer
    if answer.result.structured:
        text = msgspec.json.encode(text).decode()
    face.emit(answer, text)
