"""Reading shell scripts by their parse tree."""

import re
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node

SUBSTITUTIONS = ("command_substitution", "process_substitution")
_JOINTS = ("list", "pipeline", "negated_command", "redirected_statement", "heredoc_redirect")
_NOT_ON_THE_LINE = ("comment", "heredoc_body", "heredoc_end")
_REDIRECTS = ("file_redirect", "herestring_redirect", "<<", "<<-")
_DISCARDS = lazy_pattern(r"\d?>&\d|[\d&]?[<>]+ *(/dev/null|\S*\blog)")
_SHOWS = lazy_pattern(r"cat|tail( -n)?( -?\d+)?|tee( -a)? \S*\blog")
_LINE_END = lazy_pattern(rb"[ \t]*\n|[ \t]+#")

Stage = list["Node"]  # One command, after its `!` and before its redirections.
Pipeline = list[Stage]


class SimpleCommand(Struct, frozen=True):
    words: tuple[str, ...]  # Unquoted but not expanded, and without leading assignments.
    bare: bool  # False if its output may be used: it is piped, saved or substituted.


class Chain(Struct, frozen=True):
    """Pipelines, and the `&&` or `||` between each two."""

    pipelines: list[Pipeline]
    operators: list["Node"]


def parse(source: bytes) -> "Node":
    """The script's parse tree. Where the grammar misreads it, a corrected copy is parsed again."""
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    parser = Parser(Language(tree_sitter_bash.language()))
    shown = bytearray(source)
    while True:
        root = parser.parse(shown).root_node
        hints = dict(_hints(root, shown))
        if not hints:
            shown[:] = source  # The nodes read their text from here.
            return root
        for at, byte in hints.items():
            shown[at] = ord(byte)


def _hints(node: "Node", source: bytearray) -> Iterator[tuple[int, str]]:
    """For each place that the grammar has misread, an offset and a character to put there."""
    children = node.children
    if node.type == "test_command" and children[0].type == "[":
        # It reads `[ -d / ]` as a division, and runs on. Let it be a command like any other.
        if node.has_error or re.search(r"\s\][\s;]", text_of(node)):
            yield children[0].start_byte, "t"
    elif node.type == "command":
        # After a pipeline of three, it may take the next lines for arguments.
        for word in children[:-1]:
            if word.type != "comment" and _LINE_END.match(source, word.end_byte):
                yield word.end_byte, ";"
                break
    for child in children:
        yield from _hints(child, source)


def text_of(node: "Node") -> str:
    return (node.text or b"").decode()


def is_in_background(statement: "Node") -> bool:
    following = statement.next_sibling
    return following is not None and following.type == "&"


def chain_of(statement: "Node") -> Chain:
    """The statement as a shell groups it. The grammar does not: it hangs a redirection on a whole
    list, a `!` on one stage, and the rest of a line on its here-document."""
    chain = Chain([[[]]], [])
    for token in _tokens(statement):
        if token.type in ("&&", "||"):
            chain.operators.append(token)
            chain.pipelines.append([[]])
        elif token.type in ("|", "|&"):
            chain.pipelines[-1].append([])
        else:
            chain.pipelines[-1][-1].append(token)
    return chain


def _tokens(node: "Node") -> Iterator["Node"]:
    if node.type in _JOINTS:
        for child in node.children:
            yield from _tokens(child)
    elif node.type not in _NOT_ON_THE_LINE:
        yield node


def commands(script: str) -> list[SimpleCommand]:
    """Every simple command in the script, whether or not it would be reached."""
    return list(_commands(parse(script.encode()), bare=True))


def _commands(node: "Node", bare: bool) -> Iterator[SimpleCommand]:
    for child in node.named_children:
        for pipeline in chain_of(child).pipelines:
            only_shown = all(_only_shows(stage) for stage in pipeline[1:])
            for stage in pipeline:
                yield from _stage_commands(stage, bare and only_shown)


def _only_shows(stage: Stage) -> bool:
    return bool(stage) and bool(_SHOWS.fullmatch(" ".join(text_of(token) for token in stage)))


def _stage_commands(stage: Stage, bare: bool) -> Iterator[SimpleCommand]:
    if _has_redirect(stage):
        bare = False
    for token in stage:
        words = words_of(token, stage)
        if words:
            yield SimpleCommand(words, bare and not _has_redirect(token.children))
        yield from _commands(token, bare and token.type not in SUBSTITUTIONS)


def _has_redirect(nodes: list["Node"]) -> bool:
    redirects = [node for node in nodes if node.type in _REDIRECTS]
    return not all(_DISCARDS.fullmatch(text_of(node)) for node in redirects)


def words_of(command: "Node", stage: Stage) -> tuple[str, ...]:
    if command.type != "command":
        return ()
    words = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    for token in stage:  # The grammar takes the words after `>file` for more files.
        words += token.children_by_field_name("destination")[1:]
    return tuple(map(_unquoted, words))


def _unquoted(word: "Node") -> str:
    text = text_of(word)
    try:
        parts = shlex.split(text)
    except ValueError:
        return text
    if len(parts) != 1:
        return text
    return parts[0]
