"""The verbs on goals and evidence."""

import click

from keiyaku.api.evidence import Evidence
from keiyaku.cli.common import Face, command, read_document, read_words, table
from keiyaku.system.text import MIB, PROMPT_LIMIT

RECORDS_LIMIT = 32 * MIB
VERDICTS = {True: "met", False: "not met"}

require_option = click.option(
    "--require",
    multiple=True,
    metavar="WHAT",
    help="test, commit, tag, push, pr, file:PATH or run:COMMAND.",
)


@command(example="keiyaku evidence @scout --require test --require commit")
@click.argument("name", metavar="[AKU]", required=False)
@click.option("--from", "file", metavar="FILE.jsonl", help="Records from another harness.")
@require_option
def evidence(face: Face, name: str | None, file: str | None, require: tuple[str, ...]) -> None:
    """Say what a worker's commands and edits prove."""
    records = None
    if file is not None:
        records = read_document(file, RECORDS_LIMIT)
    proof = Evidence(face.session).judge(name, records=records, require=require)
    rows = [(row.requirement, VERDICTS[row.met], row.reason) for row in proof.rows]
    face.emit(proof, table(rows))


@command(example='keiyaku goal @scout "Mend the parser" --require test')
@click.argument("name", metavar="AKU")
@click.argument("prompt", metavar="PROMPT|-")
@require_option
def goal(face: Face, name: str, prompt: str, require: tuple[str, ...]) -> None:
    """Give a worker a new goal, and say what must prove it."""
    receipt = Evidence(face.session).goal(name, read_words(prompt, PROMPT_LIMIT), require=require)
    face.emit(receipt, f"{receipt.id} has a new goal, and is {receipt.life}")
