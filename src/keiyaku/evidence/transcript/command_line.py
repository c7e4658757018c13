"""What a recorded command line proves. Only a status that no other command could mask counts."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from keiyaku.evidence.shell import parse
from keiyaku.evidence.transcript.classify import Deed, deed, unwrapped, written
from keiyaku.system.text import printable

if TYPE_CHECKING:
    from tree_sitter import Node

LONGEST = 1 << 20
_GROUPS = ("subshell", "compound_statement")
_STATEMENTS = (
    "command list pipeline redirected_statement negated_command function_definition".split()
)
_PROBE = re.compile(r"""echo\s+("?)(EXIT|STATUS|RESULT)[=:] ?\$\?\1""")
# After one of these, the status may be of something other than the last command.
_MEDDLERS = re.compile(
    r"(builtin |command )*(exit|exec|return|logout|trap|eval|alias|enable|hash|kill|shopt"
    r"|set( \S+)* (-\w*[nt]\w*|noexec|onecmd)|(source|\.)(?! \S*activate$))( |$)"
)
_NO_TESTS = re.compile(
    r"(?mi)no tests? (ran|found|to run|were found|files found)|^Ran 0 tests|collected 0 items"
    r"|^\W*tests 0$|^\s*0 passing|\[no test files\]|^running 0 tests|Tests run: 0,|\b0 examples"
    r"|^[= ]*\d+ (skipped|deselected)(, \d+ (skipped|deselected|warnings?))* in "
    r"|^make\S*: (Nothing to be done for .(tests?|check).\.|.(tests?|check). is up to date)"
    r"|Tests are skipped|^> Task :test (NO-SOURCE|SKIPPED)"
)
_SOME_TESTS = re.compile(
    r"(?m)\b[1-9]\d* (passed|passing)\b|^Ran [1-9]|^\W*pass [1-9]|^ok\s+\S+\s+\S+$"
    r"|Tests run: [1-9]|^> Task :\S+:test$"
)
_FAILURES = re.compile(r"(?m)^[= ]*[1-9]\d* failed\b.* in \d|^FAILED \(|^\W*fail [1-9]\d*$")


class Step(Struct, frozen=True):
    deed: Deed
    succeeded: bool | None = None  # None where nothing shows.
    why: str = ""
    wrote: str = ""  # A file that it names as its output.


def read(command: str, exit_code: int | None, output: str) -> list[Step]:
    """The line's steps, in order."""
    try:
        found = _Line(command)
    except (RecursionError, ValueError):
        return [Step("change")]
    output = printable(output)  # Runners colour their summaries.
    status, why = exit_code, f"exit {exit_code}"
    if found.probe:
        printed = re.search(rf"{found.probe}[=:] ?(\d{{1,3}})\s*\Z", output[-200:])
        status = int(printed[1]) if printed else 1
        why = f"it printed {printed[0].strip()}" if printed else "its exit probe printed nothing"
    masked = any(step.deed == "test" and not decides for step, decides in found.steps)
    steps = []
    for step, decides in found.steps:
        if step.deed in ("read", "record", "change"):
            steps.append(step)
        elif step.deed == "test" and _FAILURES.search(output):
            steps.append(Step("test", False, why if status else "it reported failures"))
        elif not decides or found.meddled or (masked and step.deed == "test"):
            steps.append(Step(step.deed, None, "its chain or pipe could hide a failure"))
        elif status is None:
            steps.append(Step(step.deed, None, "its exit status was not given"))
        elif step.deed == "test" and _NO_TESTS.search(output) and not _SOME_TESTS.search(output):
            steps.append(Step("test", None, "it ran no test"))
        else:
            steps.append(Step(step.deed, status == 0, why))
    return steps


class _Line:
    def __init__(self, command: str) -> None:
        self.probe = ""
        self.meddled = False
        self._directory = self._previous = ""  # Where its `cd`s have led.
        # Each with whether a status of 0 for the whole line means that it succeeded.
        self.steps = list(self._script(command, decides=True))

    def _script(self, text: str, decides: bool) -> Iterator[tuple[Step, bool]]:
        root = parse.parse(text.replace("\\\r\n", "\\\n").encode(errors="replace"))
        if len(text) > LONGEST or root.has_error:
            raise ValueError("not a script")
        return self._block(root.children, decides, outermost=decides and not self.probe)

    def _block(
        self, nodes: Sequence["Node"], decides: bool, outermost: bool = False
    ) -> Iterator[tuple[Step, bool]]:
        statements = [node for node in nodes if node.is_named and node.type != "comment"]
        probe = _PROBE.fullmatch(parse.text_of(statements[-1])) if len(statements) > 1 else None
        if probe and outermost:
            self.probe, statements = probe[2], statements[:-1]
        for statement in statements:
            detached = statement.next_sibling and statement.next_sibling.type == "&"
            is_last = statement == statements[-1] and not detached
            yield from self._chain(statement, decides and is_last)

    def _chain(self, statement: "Node", decides: bool) -> Iterator[tuple[Step, bool]]:
        chain = parse.chain_of(statement)
        decides &= all(operator.type == "&&" for operator in chain.operators)
        for pipeline in chain.pipelines:
            for stage in pipeline:
                plain = len(pipeline) == 1 and not any(token.type in ("!", "&") for token in stage)
                for token in stage:  # Substitutions and redirections happen first.
                    if token.type not in _GROUPS:
                        yield from self._within(token)
                for token in stage:
                    yield from self._token(token, stage, decides and plain)
        yield from self._here_documents(statement)

    def _token(
        self, token: "Node", stage: parse.Stage, decides: bool
    ) -> Iterator[tuple[Step, bool]]:
        if token.type in _GROUPS:
            inside = self._block(token.children, decides)
            yield from self._apart(inside) if token.type == "subshell" else inside
        elif words := parse.words_of(token, stage):
            self.meddled |= bool(_MEDDLERS.match(" ".join(words))) or "$" in words[0]
            inner = unwrapped(words)
            if len(inner) == 3 and re.fullmatch(r"(.*/)?(ba|z)?sh -l?c", " ".join(inner[:2])):
                yield from self._apart(self._script(inner[2], decides))
            else:
                yield Step(deed(words)), decides
                yield from ((self._writing(file), False) for file in written(words, decides))
            if words[0] in ("cd", "pushd", "popd"):
                self._move(words)
        self.meddled |= token.type == "function_definition"

    def _move(self, words: Sequence[str]) -> None:
        back = words[0] == "popd" or words[-1] == "-"
        onward = posixpath.join(self._directory, words[-1] if words[1:] else "~")
        self._directory, self._previous = self._previous if back else onward, self._directory

    def _apart(self, steps: Iterator[tuple[Step, bool]]) -> Iterator[tuple[Step, bool]]:
        """The steps of another shell, whose `cd` ends with it."""
        before = self._directory, self._previous
        yield from steps
        self._directory, self._previous = before

    def _writing(self, file: str) -> Step:
        return Step("change", wrote=posixpath.join(self._directory, file))

    def _within(self, node: "Node") -> Iterator[tuple[Step, bool]]:
        """Whatever runs or is written inside a word, a loop or a condition. None of it decides."""
        if node.type == "file_redirect" and any(">" in child.type for child in node.children):
            destination = node.child_by_field_name("destination")
            file = parse.text_of(destination).strip("\"'") if destination else "-"
            if not re.fullmatch(r"\d+|-|/dev/\w+", file):
                yield self._writing(file), False
        for child in node.named_children:
            if child.type in _STATEMENTS:
                steps = self._chain(child, False)
                yield from self._apart(steps) if node.type in parse.SUBSTITUTIONS else steps
            else:
                yield from self._within(child)

    def _here_documents(self, node: "Node") -> Iterator[tuple[Step, bool]]:
        for child in node.named_children if node.type != "command" else ():
            if child.type == "heredoc_body":
                yield from self._within(child)
            elif child.type in ("heredoc_redirect", "redirected_statement", "list", "pipeline"):
                yield from self._here_documents(child)
