"""A contract's document in parts that a page can set. All of it stays text."""

from typing import Literal

from markdown_it import MarkdownIt
from msgspec import Struct


class Part(Struct, frozen=True):
    kind: Literal["heading", "text", "code"]
    text: str
    hidden: bool = False


def parts_of(document: str) -> list[Part]:
    """Only the title is left out, since the page has it already."""
    lines = document.split("\n")
    tokens = MarkdownIt().disable("inline").parse(document)
    parts = []
    done = 0
    for index, token in enumerate(tokens):
        if token.level or not token.map or token.type not in ("heading_open", "fence"):
            continue
        parts.append(Part("text", "\n".join(lines[done : token.map[0]]).strip("\n")))
        done = token.map[1]
        if token.type == "fence":
            parts.append(Part("code", token.content.rstrip(), "hidden" in token.info.split()))
        elif index or token.tag != "h1":
            parts.append(Part("heading", tokens[index + 1].content))
    parts.append(Part("text", "\n".join(lines[done:]).strip("\n")))
    return [part for part in parts if part.text.strip()]
