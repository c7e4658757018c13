"""The verb that replies to a worker's question."""

import click

from keiyaku.cli.common import Face, command, read_words
from keiyaku.run.answers import Answers, Reply


@command(example='keiyaku answer kei/parse-durations "A day has 24 hours"')
@click.argument("kei")
@click.argument("text", metavar="TEXT|-")
@click.option("--question", metavar="TEXT", help="Refuse unless it still asks exactly this.")
@click.option("--actor", metavar="NAME", help="Who answers.")
def answer(face: Face, kei: str, text: str, question: str | None, actor: str | None) -> None:
    """Reply to a worker's question. The answer joins the terms, and the work goes on."""
    reply = Answers(face.session).answer(kei, read_words(text), question=question, actor=actor)
    show_reply(face, reply)


def show_reply(face: Face, reply: Reply) -> None:
    face.emit(reply, [f"{reply.id} has its answer", f"  {reply.note}"])
