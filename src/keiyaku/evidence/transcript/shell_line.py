"""The commands of one recorded command line, and which of them its exit status speaks for."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct

from keiyaku.evidence.shell import parse
from keiyaku.evidence.shell.programs import alters_status, unwrap
from keiyaku.evidence.transcript.classify import Effect, effect_of, files_written
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node

LONGEST = 1 << 20
_GROUPS = ("subshell", "compound_statement")
_STATEMENTS = (
    "command list pipeline redirected_statement negated_command function_definition".split()
)
_STATUS_ECHO = lazy_pattern(r"""echo\s+("?)(?P<label>EXIT|STATUS|RESULT)[=:] ?\$\?\1""")


class LinePart(Struct, frozen=True):
    """A command, or the writing of one file."""

    effect: Effect
    decides: bool = False  # A status of 0 for the whole line means that this part succeeded.
    wrote: str = ""
    words: tuple[str, ...] = ()


class ShellLine:
    """Raises ValueError for text that is no shell script."""

    def __init__(self, command: str) -> None:
        self.parts: list[LinePart] = []
        # If the line ends with the likes of `echo EXIT=$?`, the word before the status.
        self.status_label = ""
        # The line traps, exits or redefines, so its status may not be its last command's.
        self.status_altered = False
        self._directory = ""  # Where its `cd`s have led.
        self._previous_directory = ""
        self._script(command, decides=True)

    def _script(self, text: str, decides: bool) -> None:
        root = parse.parse(text.replace("\\\r\n", "\\\n").encode(errors="replace"))
        if len(text) > LONGEST or root.has_error:
            raise ValueError("not a script")
        statements = _statements(root)
        if decides and not self.status_label and len(statements) > 1:
            echo = _STATUS_ECHO.fullmatch(parse.text_of(statements[-1]))
            if echo:
                self.status_label = echo["label"]
                statements.pop()
        self._block(statements, decides)

    def _block(self, statements: Sequence["Node"], decides: bool) -> None:
        for statement in statements:
            is_last = statement == statements[-1] and not parse.is_in_background(statement)
            self._chain(statement, decides and is_last)

    def _chain(self, statement: "Node", decides: bool) -> None:
        chain = parse.chain_of(statement)
        if any(operator.type != "&&" for operator in chain.operators):
            decides = False
        for pipeline in chain.pipelines:
            for stage in pipeline:
                self._stage(stage, decides and len(pipeline) == 1)
        self._here_documents(statement)

    def _stage(self, stage: parse.Stage, decides: bool) -> None:
        if any(token.type in ("!", "&") for token in stage):
            decides = False
        for token in stage:  # Substitutions and redirections happen first.
            if token.type not in _GROUPS:
                self._within(token)
        for token in stage:
            words = parse.words_of(token, stage)
            if words:
                self._command(words, decides)
            elif token.type == "subshell":
                with self._another_shell():
                    self._block(_statements(token), decides)
            elif token.type == "compound_statement":
                self._block(_statements(token), decides)
            elif token.type == "function_definition":
                self.status_altered = True

    def _command(self, words: Sequence[str], decides: bool) -> None:
        if alters_status(words):
            self.status_altered = True
        script = None
        invocation = unwrap(words)
        if invocation:
            script = invocation.bash_script()
        if script is not None:
            with self._another_shell():
                self._script(script, decides)
            return
        self.parts.append(LinePart(effect_of(words), decides, words=tuple(words)))
        for file in files_written(words, succeeded=decides):
            self._note_written(file)
        if words[0] in ("cd", "pushd", "popd"):
            self._change_directory(words)

    def _change_directory(self, words: Sequence[str]) -> None:
        if words[0] == "popd" or words[-1] == "-":
            destination = self._previous_directory
        elif len(words) == 1:
            destination = posixpath.join(self._directory, "~")
        else:
            destination = posixpath.join(self._directory, words[-1])
        self._previous_directory = self._directory
        self._directory = destination

    @contextmanager
    def _another_shell(self) -> Iterator[None]:
        """A `cd` in another shell ends with that shell."""
        directory = self._directory
        previous_directory = self._previous_directory
        yield
        self._directory = directory
        self._previous_directory = previous_directory

    def _note_written(self, file: str) -> None:
        self.parts.append(LinePart("change", wrote=posixpath.join(self._directory, file)))

    def _within(self, node: "Node") -> None:
        """Note what runs or is written inside a word, a loop or a condition. None of it decides."""
        if node.type == "file_redirect":
            self._redirect(node)
        for child in node.named_children:
            if child.type not in _STATEMENTS:
                self._within(child)
            elif node.type in parse.SUBSTITUTIONS:
                with self._another_shell():
                    self._chain(child, decides=False)
            else:
                self._chain(child, decides=False)

    def _redirect(self, node: "Node") -> None:
        destination = node.child_by_field_name("destination")
        if not destination or not any(">" in child.type for child in node.children):
            return
        file = parse.text_of(destination).strip("\"'")
        if not re.fullmatch(r"\d+|-|/dev/\w+", file):  # Descriptors and devices are not files.
            self._note_written(file)

    def _here_documents(self, node: "Node") -> None:
        if node.type == "command":
            return
        for child in node.named_children:
            if child.type == "heredoc_body":
                self._within(child)
            elif child.type in ("heredoc_redirect", "redirected_statement", "list", "pipeline"):
                self._here_documents(child)


def _statements(block: "Node") -> list["Node"]:
    return [node for node in block.named_children if node.type != "comment"]
