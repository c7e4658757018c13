"""The review screen."""

import sys
from collections.abc import Iterator, Sequence

import click

from keiyaku.api.contracts import Contracts
from keiyaku.cli import receipts
from keiyaku.cli.common import Face, command, table
from keiyaku.cli.contracts import contract_argument
from keiyaku.contract.views.diff import Diff, Review
from keiyaku.git.commits import FileStat
from keiyaku.system.text import counted, visible

COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@command(example="keiyaku diff kei/parse-durations --since-review")
@contract_argument
@click.option("--stat", is_flag=True, help="Name the files, and leave out their lines.")
@click.option("--since-review", is_flag=True, help="Only what is new since the last review.")
def diff(face: Face, contract: str | None, stat: bool, since_review: bool) -> None:
    """Show the terms, the evidence, the worker's words and the change."""
    found = Contracts(face.session).diff(contract, stat=stat, since_review=since_review)
    face.emit(found, visible("\n".join(_summary(found))))
    if face.json:
        return
    if found.diff:
        print()
        _print_patch(found.diff)
    if found.contract.state in ("open", "delivered"):
        approve = f"keiyaku review {found.contract.id} --change {found.digest[:12]} --satisfied"
        print(f"\nto accept just this change: {approve}")


def _print_patch(patch: str) -> None:
    is_terminal = sys.stdout.isatty()
    # The lines of a file may end in CR LF, which hides nothing.
    for line in visible(patch.replace("\r\n", "\n")).split("\n"):
        if is_terminal and line[:1] in COLOURS:
            click.secho(line, fg=COLOURS[line[0]])
        else:
            print(line)


def _summary(found: Diff) -> Iterator[str]:
    """What others wrote is always indented, so it cannot pass for a heading of ours."""
    view = found.contract
    headline, *evidence = receipts.receipt(view, with_next=False)
    yield headline
    terms = "terms"
    if found.terms_digest:
        terms += f" {found.terms_digest[:12]}"
    yield from ("", terms, *receipts.indented([found.terms.rstrip()]))
    yield from ("", "evidence", *evidence)
    if not view.checks:
        yield f"  {view.proof.status}: no check has run on it"
    for words in found.accounts:
        yield from ("", f"the worker, after round {words.round}", *_quoted(words.text))
    if found.last_review:
        yield from ("", *_review(found.last_review))
    heading = f"change {found.digest[:12]}: {counted(len(found.files), 'file')}"
    if found.since_review:
        heading += " changed since the last review"
    yield from ("", heading, *receipts.indented([*found.notes, *_files(found.files)]))


def _review(review: Review) -> Iterator[str]:
    verdict = "unsatisfied"
    if review.satisfied:
        verdict = "satisfied"
    if review.by:
        verdict += f", by {review.by}"
    yield f"last review, of {review.change[:12]}: {verdict}"
    for text in filter(None, [review.summary, *map(str, review.comments)]):
        yield from _quoted(text)


def _files(files: Sequence[FileStat]) -> list[str]:
    rows = []
    for file in files:
        name = file.path
        if file.renamed_from:
            name = f"{file.renamed_from} -> {name}"
        size = "binary"
        if file.added is not None:
            size = f"+{file.added} -{file.removed}"
        rows.append((name.replace("\n", "\\n"), size))
    return table(rows)


def _quoted(text: str) -> list[str]:
    return [f"  > {line}".rstrip() for line in text.strip().split("\n")]
