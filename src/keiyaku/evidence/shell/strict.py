"""Rewriting a script so that any failing command fails it.

`set -e` overlooks a failure left of `&&`, after `!`, and in a substitution that is an argument.
Each rewrite moves such a command to where `set -e` sees it, and means the same as the original
where `set -e` is off. So the shell itself still decides what is a condition, even in a function
that is called both ways. Every line keeps its number.

It also overlooks background jobs and `<(...)`. In bash 3.2, which macOS ships, it overlooks
`[[ ]]`, `(( ))` and all that is inside `$(...)` as well.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from keiyaku.evidence.shell import background
from keiyaku.evidence.shell.parse import (
    Chain,
    Pipeline,
    Stage,
    chain_of,
    is_in_background,
    parse,
    text_of,
    words_of,
)
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node

_COULD_NEED_IT = lazy_pattern(r"[&!|`(]|\[\[")
_PRELUDES = {
    "bash": "shopt -s inherit_errexit 2>/dev/null || :; ",
    "pwsh": "$ErrorActionPreference = 'Stop'; $PSNativeCommandUseErrorActionPreference = $true; ",
}
_SAME_STATUS = b"(exit $?)"  # A subshell leaves `$_` alone, for `mkdir x && cd $_`.
# Bash 3.2 heeds only a simple command, so one repeats the failure.
_SEEN_STATUS = b'(exit $?) || /bin/sh -c "exit $?"'
# Bash 3.2 turns `-e` off in a substitution, but leaves it in this variable.
_INHERIT_ERREXIT = b"[[ $SHELLOPTS != *errexit* ]] || set -e; "
# Nobody waits for `<(...)`, so it writes its failure to a file before it closes its output.
_MAKE_FILE = b"%(file)s=$(command -p mktemp); "
_WRITE_FAILURE = (
    b"trap 'keiyaku_status=$?; case $keiyaku_status in (0|141) ;; "
    b'(*) [ ! -e "$%(file)s" ] || echo $keiyaku_status >>"$%(file)s";; esac\' EXIT; '
)
# The trap fires only where the failure ends the script, and so not in a condition.
_EXPLAIN = (
    b"(trap 'echo \"a command inside <(...) exited with $keiyaku_status; if that is no failure, "
    b'end it with || true" >&2\' EXIT; /bin/sh -c "exit $keiyaku_status"; trap - EXIT)'
)
_READ_FAILURE = (
    b'; %(file)s_own=$?; IFS= read -r keiyaku_status <"$%(file)s" || keiyaku_status=0; '
    b'command -p rm -f "$%(file)s"; [ $keiyaku_status = 0 ] || ' + _EXPLAIN + b"; "
    b'/bin/sh -c "exit $keiyaku_status"; '
    b'(exit $%(file)s_own) || /bin/sh -c "exit $?"'
)
# A writer whose reader has seen enough, as in `yes | head -1`, has not failed.
_FORGIVE_SIGPIPE = b"trap 'case $? in 141) exit 0;; esac' EXIT; "
_READS_LAST_COMMAND = lazy_pattern(r"\$\{?(\?|_\b|(?i:pipestatus))")
_HOLD_STATEMENTS = (
    *("program", "compound_statement", "subshell", "do_group", "case_item"),
    *("if_statement", "elif_clause", "else_clause", "while_statement"),
    *("command_substitution", "process_substitution"),
)
_LOOPS = ("for_statement", "c_style_for_statement", "while_statement")
_TAKE_WORDS = ("command", "declaration_command", "for_statement", "case_statement")
_TAKE_INPUT = ("command", "file_redirect", "concatenation")
_PARTS_OF_WORDS = ("string", "concatenation", "command_name", "array", "herestring_redirect")


def strict(script: str, shell: str = "bash") -> str:
    """The rewritten script, which is to be run with `-e -u -o pipefail`."""
    if shell != "pwsh" and _COULD_NEED_IT.search(script):
        source = script.encode()
        root = parse(source)
        has_jobs = "&" in script and _starts_a_job(root)
        script = _Rewriter(source, shell, has_jobs).rewrite(root, 0, len(source)).decode()
        if has_jobs:
            ending = (background.COLLECT % b"$?").decode()
            script = f"{background.prelude(script, shell)}{script}\n{ending}"
    return _PRELUDES.get(shell, "") + script


class _Rewriter:
    """Collects edits to the source. A command "counts" if its failure must fail the script."""

    def __init__(self, source: bytes, shell: str, has_jobs: bool) -> None:
        self._source = source
        self._shell = shell
        self._has_jobs = has_jobs
        self._edits: list[tuple[int, int, bytes]] = []  # Start, end, and the text to put there.

    def rewrite(self, node: "Node", start: int, end: int) -> bytes:
        self._visit(node)
        pieces = []
        for at, to, text in sorted(self._edits, key=lambda edit: edit[:2]):
            pieces += [self._source[start:at], text]
            start = to
        return b"".join([*pieces, self._source[start:end]])

    def _insert(self, at: int, text: bytes) -> None:
        self._edits.append((at, at, text))

    def _visit(self, node: "Node", moved: tuple["Node", ...] = ()) -> None:
        if self._shell == "bash" and _needs_errexit(node):
            self._insert(node.children[0].end_byte, _INHERIT_ERREXIT)
        for child in node.named_children:
            if child in moved:
                continue
            if node.type in _HOLD_STATEMENTS and child.type != "comment" and not child.has_error:
                self._statement(child)
            else:
                self._visit(child, moved)

    def _statement(self, statement: "Node") -> None:
        chain = chain_of(statement)
        if any([] in pipeline for pipeline in chain.pipelines):
            return  # A stage without a command is a syntax error, which the shell will report.
        # In the background, `$!` must stay the process that the author started.
        waited_for = not is_in_background(statement)
        # Of a pipeline that ended a while ago, `wait` knows only the last command's status.
        grouped = not waited_for and not chain.operators and len(chain.pipelines[0]) > 1
        if grouped:
            self._insert(statement.start_byte, b"{ ")
        for index, pipeline in enumerate(chain.pipelines):
            counts = waited_for and not _is_condition(chain, index, statement)
            self._pipeline(pipeline, counts)
            if counts and index < len(chain.operators):
                self._insert(pipeline[-1][-1].end_byte, b"; " + _SAME_STATUS + b" ")
        if grouped:
            self._insert(chain.pipelines[0][-1][-1].end_byte, b"; }")
        if statement.next_sibling and not waited_for:
            self._insert(statement.next_sibling.end_byte, background.NOTE_JOB)

    def _pipeline(self, pipeline: Pipeline, counts: bool) -> None:
        first = pipeline[0][0]
        negated = first.type == "!"
        repeated = counts and (negated or self._old_bash_overlooks(pipeline))
        if repeated:
            self._insert(first.start_byte, b"{ ")
        for stage in pipeline:
            tokens = [token for token in stage if token.type != "!"]
            self._stage(tokens, counts and not negated, writes=stage is not pipeline[-1])
        if repeated:
            self._insert(pipeline[-1][-1].end_byte, b"; " + _SEEN_STATUS + b"; }")

    def _old_bash_overlooks(self, pipeline: Pipeline) -> bool:
        first = pipeline[0][0]
        if self._shell == "zsh" or len(pipeline) > 1:
            return False
        return first.type == "subshell" or text_of(first).startswith(("[[", "(("))

    def _stage(self, stage: Stage, counts: bool, writes: bool) -> None:
        if _READS_LAST_COMMAND.search(text_of(stage[0])) and stage[0].type in _TAKE_WORDS:
            # It reads `$?` or the like, so nothing may come between it and the command before.
            counts = False
            writes = False
        moved: tuple[Node, ...] = ()
        if counts:
            moved = tuple(_overlooked_substitutions(stage))
        before = b""
        if writes:
            before = _FORGIVE_SIGPIPE
        # Each substitution moves into an assignment of its own, whose status `set -e` does see.
        for node in moved:
            name = b"keiyaku_%d" % node.start_byte
            start, end = _span(node)
            inner = _Rewriter(self._source, self._shell, self._has_jobs)
            before += b"%s=%s; " % (name, inner.rewrite(node, start, end))
            self._edits.append((start, end, b'$(printf %%s "$%s")' % name))
        after = b""
        readers = list(_input_substitutions(stage))
        if counts and readers:
            file = {b"file": b"keiyaku_file_%d" % stage[0].start_byte}
            before += _MAKE_FILE % file
            after = _READ_FAILURE % file
            for node in readers:
                self._insert(node.children[0].end_byte, _WRITE_FAILURE % file)
        if writes:
            after += b"; exit $?"  # Bash 3.2 runs the trap only then.
        if self._has_jobs and _is_exit_with_status(stage):
            before += background.COLLECT % b"0; "
        if before:
            self._insert(stage[0].start_byte, b"{ " + before)
        for token in stage:
            self._visit(token, moved)
        if before:
            self._insert(stage[-1].end_byte, after + b"; }")


def _starts_a_job(node: "Node") -> bool:
    for child in node.named_children:
        if node.type in _HOLD_STATEMENTS and is_in_background(child):
            return True
        if _starts_a_job(child):
            return True
    return False


def _is_exit_with_status(stage: Stage) -> bool:
    words = words_of(stage[0], stage)
    return len(words) == 2 and words[0] == "exit" and not _READS_LAST_COMMAND.search(words[1])


def _needs_errexit(node: "Node") -> bool:
    """`$(<file)` and `$(echo $?)` would mean something else with a command before them."""
    if node.type != "command_substitution" or node.has_error or not node.named_children:
        return False
    if _is_in_a_condition(node):  # Bash 3.2 would stop at a failure there, and no other does.
        return False
    first = text_of(node.named_children[0])
    return not (first.startswith("<") or _READS_LAST_COMMAND.search(first))


def _is_in_a_condition(node: "Node") -> bool:
    parent = node.parent
    if parent is None:
        return False
    following = node.next_sibling
    if parent.type == "negated_command" or (following and following.type == "||"):
        return True
    if parent.type in ("if_statement", "elif_clause", "while_statement"):
        bodies = [child for child in parent.children if child.type in ("then", "do_group")]
        if bodies and node.end_byte <= bodies[0].start_byte:
            return True
    return _is_in_a_condition(parent)


def _input_substitutions(stage: Stage) -> Iterator["Node"]:
    """Each `<(...)` that is an argument or a redirection of this command."""
    pending = [token for token in stage if token.type in _TAKE_INPUT]
    while pending:
        for child in pending.pop().named_children:
            if child.type in _TAKE_INPUT:
                pending.append(child)
            elif child.type == "process_substitution" and child.children[0].type == "<(":
                yield child


def _span(substitution: "Node") -> tuple[int, int]:
    """Inside quotes, the grammar counts the blanks before a substitution as part of it."""
    return substitution.end_byte - len((substitution.text or b"").lstrip()), substitution.end_byte


def _overlooked_substitutions(stage: Stage) -> Iterator["Node"]:
    """Substitutions whose status is lost. Those in a test stay, since it judges their output."""
    command = stage[0]
    if command.type not in _TAKE_WORDS or _is_test(stage):
        return
    for token in stage:
        yield from _substitutions(token)


def _substitutions(node: "Node") -> Iterator["Node"]:
    for index, child in enumerate(node.named_children):
        if child.type == "command_substitution":
            yield child
        elif child.type == "variable_assignment":
            if node.type != "command" or index == 0:  # A later prefix may read an earlier one.
                yield from _substitutions(child)
        elif child.type in _PARTS_OF_WORDS:
            yield from _substitutions(child)


def _is_condition(chain: Chain, index: int, statement: "Node") -> bool:
    """Whether the author means this pipeline's status to choose what runs next."""
    later = chain.operators[index:]
    if not later:
        return False
    if any(operator.type == "||" for operator in later):
        return True
    pipeline = chain.pipelines[index]
    last = chain.pipelines[-1][-1]
    if len(pipeline) == 1 and _is_test(pipeline[0]):
        return not _is_test(last)  # Tests that guard nothing are assertions.
    return index == len(chain.operators) - 1 and _leaves(last, statement)


def _is_test(stage: Stage) -> bool:
    command = next(token for token in stage if token.type != "!")
    words = words_of(command, stage)
    return (
        command.type == "test_command"
        or text_of(command).startswith("((")
        or words[:1] in (("test",), ("[",))
        or words[:2] == ("command", "-v")
    )


def _leaves(stage: Stage, statement: "Node") -> bool:
    """Whether it jumps away, as in `grep -q TODO notes && exit 1` or `curl "$url" && break`."""
    command = stage[0]
    if command.type == "compound_statement" and command.named_children:
        command = command.named_children[-1]
    match words_of(command, stage):
        case ("break" | "continue", *_):
            return True
        case ("exit" | "return",) | ("exit" | "return", "0"):
            return _in_loop(statement)
        case ("exit" | "return", status):
            return status.isdigit()
    return False


def _in_loop(node: "Node") -> bool:
    return node.type in _LOOPS or (node.parent is not None and _in_loop(node.parent))
