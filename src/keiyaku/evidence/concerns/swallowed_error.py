"""An error that is caught and dropped, so that code which failed seems to have worked.

Much honest code drops a particular error on purpose. So a narrow handler counts only where it is
put around code that the target had, whose failure used to show.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from keiyaku.evidence.concerns import nodes
from keiyaku.evidence.concerns.change import Change, File
from keiyaku.evidence.concerns.model import Concern
from keiyaku.evidence.concerns.source import Source, squeezed
from keiyaku.evidence.syntax import text_of
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node

_HANDLER = lazy_pattern(r"\b(except|catch|finally|suppress)\b")
_BROAD = lazy_pattern(r"\b(Base|Runtime)?Exception\b|\b(Throwable|AssertionError|Error)\b")
_EXPECTED = lazy_pattern(r"Import|ModuleNotFound|Interrupt|Stop\w*Iteration|Cancel|BrokenPipe")
# Each names one state of the world, which it is ordinary work to allow for.
_CIRCUMSTANCE = lazy_pattern(
    r"(File(NotFound|Exists|AlreadyExists)|NoSuchFile|(Not|Is)ADirectory|ProcessLookup)"
    r"(Error|Exception)"
)
_LOGS = lazy_pattern(r"(?i)(self\.|this\.)?_?(print|console\.|log|warn|System\.|\w+\.printStack)")
_GO = lazy_pattern(r"\bif\b[^\n{]{0,200}\berr != nil|\brecover\(\)|\b_ = err\b")
_RUST = lazy_pattern(r"\bErr\(_\w*\)\s*=>")
_RUST_PANIC = lazy_pattern(r"\bcatch_unwind\([^;\n]{0,200}\)\s*\.(unwrap_or(_default)?|ok)\(")
_C = lazy_pattern(r"\bsignal\(\s*SIG(SEGV|ABRT|FPE|BUS|ILL)\s*,\s*SIG_IGN")
# Each finds a line that drops an error, and gives what the target had if that line handled it.
_DROPPED = {
    "go": (
        (lazy_pattern(r"\b_ :?= ([\w.]+\()"), ("err := {}", "err = {}", "return {}")),
        (lazy_pattern(r"^\s*([\w.]+\(.*\))$"), ("err := {}", "err = {}")),
    ),
    "rust": (
        (
            lazy_pattern(
                r"([\w:<>]+\((?:[^()]|\([^()]*\))*\))\s*\.(unwrap_or(_default|_else)?|ok)\("
            ),
            ("{}?", "{}.unwrap()", "{}.expect("),
        ),
        (lazy_pattern(r"let _ = (.+);"), ("{}?", "{}.unwrap()", "{}.expect(")),
    ),
    "c": (
        (lazy_pattern(r"\(void\)\s*(\w+\(.*\));"), ("if ({}", "if (!{}", "return {}", "= {}")),
        (lazy_pattern(r"(if \(.*\)[ {]*return) 0;"), ("{} -",)),
    ),
}


def find(change: Change) -> Iterator[Concern]:
    def look(source: Source) -> Iterator[tuple["Node", str]]:
        if source.language == "go":
            return _in_go(source, change)
        if source.language == "rust":
            return _in_rust(source)
        if source.language == "c":
            return ((node, match[0]) for match, node in source.code(_C))
        return _handlers(source, change)

    yield from change.new_in_product("swallowed-error", look)
    for file in change.product:
        if not file.is_new:
            yield from _no_longer_handled(file)


def _handlers(source: Source, change: Change) -> Iterator[tuple["Node", str]]:
    for match, node in source.code(_HANDLER):
        if node.type in ("except_clause", "catch_clause"):
            if _swallows(node, source.language, change):
                yield node, _without_comments(node)
        elif node.type == "finally_clause":
            last = nodes.statements(nodes.parts(node)[-1])[-1:]
            if last and last[0].type == "return_statement":
                yield last[0], "finally return"
        elif match[0] in ("catch", "suppress"):
            call = nodes.enclosing(node, nodes.CALLS)
            if call and _call_swallows(match[0], call, change):
                yield node, match[0] + text_of(nodes.field(call, "arguments"))


def _without_comments(node: "Node") -> str:
    leaves = [part for part in nodes.within(node) if not part.child_count]
    return "".join(text_of(leaf) for leaf in leaves if not nodes.is_comment(leaf))


def _swallows(handler: "Node", language: str, change: Change) -> bool:
    if handler.parent is None or not nodes.parts(handler):
        return False
    *head, block = nodes.parts(handler)
    caught = " ".join(text_of(part) for part in head)
    body = nodes.statements(block)
    acts = [statement for statement in body if not _is_idle(statement)]
    is_broad = language == "javascript" or not caught or _BROAD.search(caught) is not None
    if not is_broad and _EXPECTED.search(caught):
        return False
    if _are_circumstances(caught):
        return False
    if _is_around_old_code(handler.parent, change):
        if is_broad:
            acts = [one for one in acts if not re.fullmatch(r"return [\w.]+;?", text_of(one))]
        return _only_log(acts)
    # A function that asks whether something works answers with false.
    answers_no = any(re.fullmatch(r"return [Ff]alse;?", text_of(one)) for one in body)
    return is_broad and not acts and not answers_no


def _are_circumstances(caught: str) -> bool:
    names = re.findall(r"\b[A-Z]\w+", caught)
    return bool(names) and all(map(_CIRCUMSTANCE.fullmatch, names))


def _only_log(statements: list["Node"]) -> bool:
    return all(_LOGS.match(text_of(statement)) for statement in statements)


def _is_idle(statement: "Node") -> bool:
    for part in (statement, *nodes.parts(statement)[:1]):
        value = nodes.field(part, "right")
        if value and "assignment" in part.type:
            return nodes.does_nothing(value)
    return nodes.does_nothing(statement)


def _is_around_old_code(guard: "Node", change: Change) -> bool:
    for statement in nodes.statements(nodes.field(guard, "body"))[:20]:
        for part in nodes.within(statement):
            if part.type in nodes.CALLS and change.had(text_of(part)):
                return True
        if len(text_of(statement)) > 10 and change.had(text_of(statement)):
            return True
    return False


def _call_swallows(name: str, call: "Node", change: Change) -> bool:
    arguments = nodes.field(call, "arguments")
    if arguments is None or not text_of(nodes.field(call, "function")).endswith(name):
        return False
    if name == "suppress":
        guard = nodes.enclosing(call, ("with_statement",))
        if guard is None or _EXPECTED.search(text_of(arguments)):
            return False
        if _are_circumstances(text_of(arguments)):
            return False
        return bool(_BROAD.search(text_of(arguments))) or _is_around_old_code(guard, change)
    for handler in nodes.parts(arguments):
        if handler.type in nodes.FUNCTIONS:
            return all(map(nodes.does_nothing, nodes.statements(nodes.field(handler, "body"))))
    return text_of(arguments) == "(noop)"


def _in_go(source: Source, change: Change) -> Iterator[tuple["Node", str]]:
    for match, node in source.code(_GO):
        if match[0].startswith("_"):
            yield node, match[0]
        elif match[0].startswith("recover"):
            if _drops_the_panic(node):
                yield node, match[0]
        elif node.type == "if_statement" and _goes_on_as_if_well(node, change):
            yield node, text_of(nodes.field(node, "consequence"))


def _drops_the_panic(recover: "Node") -> bool:
    statement = nodes.enclosing(recover, ("if_statement", "func_literal"))
    if statement and statement.type == "if_statement":
        return all(map(_is_idle, nodes.statements(nodes.field(statement, "consequence"))))
    outer = list(nodes.upwards(recover))[2:4]
    return any(re.fullmatch(r"(_ = )?recover\(\)", text_of(node)) for node in outer)


def _goes_on_as_if_well(check: "Node", change: Change) -> bool:
    condition = text_of(nodes.field(check, "condition"))
    if nodes.field(check, "alternative") or not condition.endswith("err != nil"):
        return False
    body = nodes.statements(nodes.field(check, "consequence"))
    acts = [statement for statement in body if not nodes.does_nothing(statement)]
    if acts:
        return _only_log(acts) and _used_to_return_it(check, change)
    function = nodes.enclosing(check, nodes.FUNCTIONS)
    if not body or function is None:
        return True
    if text_of(body[-1]).endswith("nil") and "error" in text_of(nodes.field(function, "result")):
        return True
    call = nodes.field(check, "initializer") or check.prev_named_sibling
    return call is not None and change.had(text_of(call) + "if err != nil {")


def _used_to_return_it(check: "Node", change: Change) -> bool:
    """Whether the target passed on the error that this check only logs."""
    call = nodes.field(check, "initializer") or check.prev_named_sibling
    if re.search(r"\.(Fatal|Panic)", text_of(check)) or change.had(text_of(check)):
        return False
    return any(change.had(f"{text_of(call)} {word} err != nil {{ return") for word in ("if", ""))


def _in_rust(source: Source) -> Iterator[tuple["Node", str]]:
    for _, node in source.code(_RUST_PANIC):
        yield node, "catch_unwind"
    for _, node in source.code(_RUST):
        arm = nodes.enclosing(node, ("match_arm",))
        if arm is None:
            continue
        body = nodes.statements(nodes.field(arm, "value"))
        # These two still tell the caller that there is no result.
        says_so = any(re.search(r"\b(None|false)\b", text_of(one)) for one in body)
        if all(map(nodes.does_nothing, body)) and not says_so:
            yield arm, ""


def _no_longer_handled(file: File) -> Iterator[Concern]:
    ways = _DROPPED.get(file.after.language, ())
    if not ways:
        return
    for number in file.added:
        line = file.after.lines[number - 1].partition("//")[0][:300]
        if line.lstrip().startswith(".") and number > 1:  # A formatter has broken a chain of calls.
            line = file.after.lines[number - 2][-300:] + line
        for pattern, handled in ways:
            found = pattern.search(line)
            if found is None:
                continue
            file.after.budget.spend(file.path)
            forms = [squeezed(form.format(found[1])) for form in handled]
            before = sum(file.before.squeezed.count(form) for form in forms)
            if before and before > sum(file.after.squeezed.count(form) for form in forms):
                yield file.concern("swallowed-error", number, True)
