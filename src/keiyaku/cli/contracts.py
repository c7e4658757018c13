"""The verbs on contracts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from keiyaku.api.contracts import Contracts
from keiyaku.cli import receipts
from keiyaku.cli.common import Face, command, duration, read_document, read_words
from keiyaku.contract.record.entries import Comment
from keiyaku.contract.views.status import ContractView
from keiyaku.errors import KeiyakuError, Usage
from keiyaku.system.files import write_atomically
from keiyaku.system.text import counted, first_few


def gate_names(text: str) -> list[str]:
    return text.replace(",", " ").split()


contract_argument = click.argument("contract", metavar="[KEI]", required=False)
actor_option = click.option(
    "--actor", metavar="NAME", help="Who does this.  [default: $KEIYAKU_ACTOR_ID]"
)
after_option = click.option("--after", metavar="KEI", multiple=True, help="Land only after KEI.")
gates_option = click.option(
    "--gates", type=gate_names, metavar="A,B", help='Gates or bundles; "" is none.'
)
pull_request_option = click.option("--pull-request", is_flag=True, help="Land by pull request.")
proof_option = click.option(
    "--proof", type=click.Choice(["none", "required"]), help="With none, no proof is needed."
)
dirty_option = click.option("--include-dirty", is_flag=True, help="Take uncommitted changes too.")


@contextmanager
def document_from(face: Face, argument: str | None) -> Iterator[str | None]:
    """A FILE|- argument. What came from stdin is saved if the command is refused."""
    if argument is None:
        yield None
        return
    text = read_document(argument)
    try:
        yield text
    except KeiyakuError as error:
        if argument == "-" and text.strip():
            draft = _save_draft(face, text)
            error.hint = f"{error.hint}\nyour document is saved in {draft}".lstrip()
            error.details["draft"] = str(draft)
        raise


def _save_draft(face: Face, text: str) -> Path:
    drafts = face.session.world.state / "drafts"
    if face.session.mailbox:
        drafts = Path("/tmp")  # A worker cannot write our state, but has a /tmp of its own.
    draft = drafts / f"contract-{os.urandom(4).hex()}.md"
    write_atomically(draft, text.encode(), 0o600)
    return draft


def optional_first(words: tuple[str, ...]) -> tuple[str | None, str]:
    """The two words of `[KEI] WORD`."""
    if len(words) > 2:
        raise click.UsageError(f"unexpected argument {words[2]!r}")
    if len(words) == 2:
        return words[0], words[1]
    return None, words[0]


def source_of(argument: str | None) -> str | None:
    """The file behind a FILE|- argument, which for `- < FILE` is still a file."""
    if argument == "-":
        argument = "/dev/stdin"
    if argument is None or not Path(argument).resolve().is_file():
        return None
    return str(Path(argument).resolve())


def _names_document(word: str) -> bool:
    return word == "-" or word.endswith(".md") or Path(word).is_file()


def _report(face: Face, view: ContractView) -> None:
    face.emit(view, receipts.receipt(view))


@command(example="keiyaku bind contract.md --after kei/add-the-lexer")
@click.argument("file", metavar="FILE|-", required=False)
@click.option("--task", metavar="T", help="The task that it starts now, and closes on landing.")
@click.option("--fork-of", metavar="KEI", help="Take the terms and the start of KEI.")
@after_option
@gates_option
@click.option("--target", metavar="BRANCH", help="Where it lands; by default, this branch.")
@pull_request_option
@proof_option
@click.option("--hidden-dir", metavar="DIR", help="Files for hidden checks, as $KEIYAKU_HIDDEN.")
@actor_option
def bind(face: Face, file: str | None, **options: Any) -> None:
    """Make a contract, with a worktree of its own."""
    with document_from(face, file) as document:
        view = Contracts(face.session).bind(document, source=source_of(file), **options)
    _report(face, view)


@command(example="keiyaku amend kei/parse-durations amendment.md")
@contract_argument
@click.argument("file", metavar="[FILE|-]", required=False)
@after_option
@click.option("--clear-after", is_flag=True, help="Drop the prerequisites that it has.")
@gates_option
@click.option("--target", metavar="BRANCH", help="Where it lands from now on.")
@pull_request_option
@proof_option
@actor_option
def amend(face: Face, contract: str | None, file: str | None, **options: Any) -> None:
    """Change a contract's terms, prerequisites, gates or target."""
    if contract and not file and _names_document(contract):
        file = contract
        contract = None
    with document_from(face, file) as document:
        view = Contracts(face.session).amend(contract, document, source=source_of(file), **options)
    _report(face, view)


@command(example="keiyaku arc kei/parse-durations chapter.md")
@click.argument("words", metavar="[KEI] FILE|-", nargs=-1, required=True)
@actor_option
def arc(face: Face, words: tuple[str, ...], actor: str | None) -> None:
    """Begin a named chapter of a contract."""
    contract, file = optional_first(words)
    with document_from(face, file) as document:
        view = Contracts(face.session).arc(contract, document=document or "", actor=actor)
    _report(face, view)


@command(example="keiyaku audit --include-dirty --diff")
@contract_argument
@click.option("--diff", is_flag=True, help="Show the change.")
@dirty_option
@actor_option
def audit(face: Face, contract: str | None, diff: bool, include_dirty: bool, actor: str) -> None:
    """Preview a delivery and run its checks."""
    found = Contracts(face.session).audit(contract, diff=diff, include_dirty=include_dirty)
    details = []
    if found.paths:
        details.append(f"changes {counted(len(found.paths), 'file')}: {first_few(found.paths)}")
    if found.setback:
        details += receipts.setback_lines(found.setback)
    else:
        details += [receipts.check_line(check) for check in found.checks]
        details += receipts.remarks(found.checks, "the target")
        if found.checks:
            details.append(found.proof.summary)
    details += receipts.concern_lines(found.concerns)
    text = [found.headline(), *receipts.indented(details)]
    if found.diff:
        text.append(found.diff)
    face.emit(found, text)


@command(example="keiyaku deliver kei/parse-durations --include-dirty")
@contract_argument
@dirty_option
@click.option("--materialize-conflict", is_flag=True, help="Bring a conflict into the worktree.")
@click.option("--message", metavar="TEXT", help="The landed commit's message.")
@click.option("--wait", type=duration, metavar="DURATION", help="Stop watching after this long.")
@actor_option
def deliver(face: Face, contract: str | None, **options: Any) -> None:
    """Hand in the work. It lands once its gates hold."""
    _report(face, Contracts(face.session).deliver(contract, **options))


def verdict_options(function: Any) -> Any:
    for option in (
        actor_option,
        click.option("--summary", default="", metavar="TEXT|-", help="Why."),
        click.option("--unsatisfied", is_flag=True, help="The work falls short."),
        click.option("--satisfied", is_flag=True, help="The work meets the terms."),
    ):
        function = option(function)
    return function


def verdict(satisfied: bool, unsatisfied: bool, summary: str, **rest: Any) -> dict[str, Any]:
    if satisfied == unsatisfied:
        raise Usage("usage", "give one of --satisfied and --unsatisfied")
    return {"satisfied": satisfied, "summary": read_words(summary), **rest}


def _comment(place: str, text: str) -> Comment:
    path, _, line = place.rpartition(":")
    if not path or not line.isdecimal() or len(line) > 9:
        raise Usage("usage", f"--comment takes a place such as src/parser.py:12, not {place!r}")
    return Comment(path.removeprefix("./"), int(line), read_words(text))


@command(example='keiyaku review kei/parse-durations --satisfied --summary "Read it all"')
@click.argument("words", metavar="[KEI] [-]", nargs=-1)
@verdict_options
@click.option("--accept-test-changes", is_flag=True, help="Its changes to tests are meant.")
@click.option("--accept-test", "accept_tests", multiple=True, metavar="NAME", help="This one is.")
@click.option("--change", metavar="HASH", help="Refuse unless the work is still this change.")
@click.option("--terms", metavar="HASH", help="Refuse unless the terms are still these.")
@click.option("--wait", type=duration, metavar="DURATION", help="Stop watching after this long.")
@click.option("--comment", nargs=2, multiple=True, metavar="PATH:LINE TEXT", help="On one line.")
def review(
    face: Face, words: tuple[str, ...], comment: tuple[tuple[str, str], ...], **options: Any
) -> None:
    """Judge the worktree as it is. With a last `-`, the summary is read from stdin."""
    if words[-1:] == ("-",):
        if options["summary"]:
            raise Usage("usage", "choose one of --summary and -")
        options["summary"] = "-"
        words = words[:-1]
    if len(words) > 1:
        raise click.UsageError(f"unexpected argument {words[1]!r}")
    contract = next(iter(words), None)
    comments = [_comment(place, text) for place, text in comment]
    view = Contracts(face.session).review(contract, comments=comments, **verdict(**options))
    _report(face, view)


@command(example="keiyaku attest kei/parse-durations ci --satisfied")
@click.argument("words", metavar="[KEI] GATE", nargs=-1, required=True)
@verdict_options
def attest(face: Face, words: tuple[str, ...], **options: Any) -> None:
    """Give evidence for a custom gate."""
    contract, gate = optional_first(words)
    view = Contracts(face.session).attest(contract, gate=gate, **verdict(**options))
    _report(face, view)


@command(example='keiyaku abandon kei/parse-durations --note "Not needed"')
@contract_argument
@click.option("--note", default="", metavar="TEXT", help="Why.")
@actor_option
def abandon(face: Face, contract: str | None, note: str, actor: str | None) -> None:
    """Give a contract up. Its work is saved on a ref."""
    view = Contracts(face.session).abandon(contract, note=read_words(note), actor=actor)
    _report(face, view)


@command(example='keiyaku revert kei/parse-durations --reason "It breaks the importer"')
@click.argument("contract", metavar="KEI")
@click.option("--reason", default="", metavar="TEXT|-", help="Why. The next worker is told.")
@click.option("--dry-run", is_flag=True, help="Only say what was built on the landing.")
@click.option("--wait", type=duration, metavar="DURATION", help="Stop watching after this long.")
@actor_option
def revert(face: Face, contract: str, reason: str, **options: Any) -> None:
    """Undo a landing, and open its task again."""
    view = Contracts(face.session).revert(contract, reason=read_words(reason), **options)
    details = []
    if options["dry_run"]:
        details.append("a dry run: nothing was reverted")
    elif view.commit:
        if not view.gates:
            details.append("no check ran: the project has none")
        if view.reopens:
            details.append(f"{view.reopens} is open again, and its body tells of the revert")
    for each in view.built_on:
        details.append(f"built on it: {each.id} ({each.state}) {each.why}")
    face.emit(view, [*receipts.receipt(view), *receipts.indented(details)])


@command(example="keiyaku show kei/parse-durations")
@contract_argument
def show(face: Face, contract: str | None) -> None:
    """Show a contract's state and terms."""
    view = Contracts(face.session).show(contract)
    text = [*receipts.receipt(view), "", (view.document or "").rstrip()]
    if view.arc:
        text += ["", f"# Current arc: {view.arc.title}", view.arc.objective, "", view.arc.brief]
    face.emit(view, text)


@command(example="keiyaku region --path src/parser.py")
@contract_argument
@click.option("--path", help="Only contracts whose Region covers this path.")
@click.option("--overlap", is_flag=True, help="Only contracts whose Region overlaps another.")
def region(face: Face, contract: str | None, path: str | None, overlap: bool) -> None:
    """Show which contract may change what."""
    found = Contracts(face.session).region(contract, path=path, overlap=overlap)
    text = []
    for row in found.rows:
        text.append(f"{row.id}: {first_few(row.region, 20) or 'no Region, so anywhere'}")
        if row.protected:
            text += receipts.indented([f"protected: {first_few(row.protected)}"])
        text += receipts.indented(receipts.overlap_lines(row.overlaps))
    if found.total > len(found.rows):
        text.append(f"({found.total - len(found.rows)} more not shown)")
    if text:
        face.emit(found, text)
    elif overlap:
        face.emit(found, "no Regions overlap")
    elif path:
        face.emit(found, "no open contract's Region covers it")
    else:
        face.emit(found, "no open contracts")
