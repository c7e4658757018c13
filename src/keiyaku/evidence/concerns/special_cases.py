"""The places where new code gives a fixed answer: branches, arms, and the rows of tables."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from keiyaku.evidence.concerns import nodes
from keiyaku.evidence.concerns.change import File
from keiyaku.evidence.concerns.constants import Value, named_in, value_of, values_in
from keiyaku.evidence.syntax import text_of
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node


class SpecialCase(NamedTuple):
    node: "Node"
    function: str
    equals: frozenset[Value]  # What the input is compared with, whole.
    contains: frozenset[Value]  # What is looked for in a part of the input.
    answers: frozenset[Value] | None  # None if the answer is worked out. Empty for true or false.
    is_conditional: bool = True


_BRANCH = lazy_pattern(
    r"\b(if|elif|case)\b|\breturn [-\d\"'`(\[A-Z]|=>|(?<=\s)\?(?=\s)|(?m:^[ \t]+[\d\"].*\n\s*\})"
)
_ROW = lazy_pattern(
    r"""(["'`\w)]) ?:\s*[-\d"'`(\[A-Z]|(["'\d]),\s*[-\d"']|(["'\d])\] ?= ?[-\d"']"""
    r"""|(?<=[{ ])\.\w+ = [-\d"]"""
)
_CONDITIONALS = frozenset(
    "if_statement if_expression elif_clause conditional_expression ternary_expression".split()
)
_ARMS = frozenset(
    """case_clause switch_case expression_case match_arm switch_rule case_statement
    switch_block_statement_group""".split()
)
_ROWS = frozenset(
    """pair keyed_element tuple tuple_expression array initializer_list literal_value
    argument_list arguments assignment assignment_expression assignment_statement""".split()
)
_FIELDS = ("pair", "keyed_element", "initializer_pair")
_LISTS = ("array", "literal_value", "initializer_list")
_PARTIAL = lazy_pattern(
    r"(?i)starts_?with|ends_?with|Has(Pre|Suf)fix|contains|includes|index_?of|strstr|strncmp"
    r"""|match|search|\.test\(|["'] in \w"""
)
_WHOLE = lazy_pattern(
    r"(?i)==|equal|\.eq\(|cmp\(|\bin [(\[{]|\]\.(includes|contains)|matches!|^let "
)
_UNLESS = lazy_pattern(r"""\(?\w+ !==? ["'][^"']+["']\)?""")
_FILLS_A_MAP = lazy_pattern(r"(Map\.of|entry|\.put|\.insert)$")
_NO_ANSWER = lazy_pattern(r"(raise|throw|panic|break|continue)\b|(return )?Err\(")


def in_added_lines(file: File) -> Iterator[SpecialCase]:
    if not file.added:
        return
    named = named_in(file.after.text)
    seen = set()
    # An old condition may have a new answer, a few lines below it.
    near = {number - above for number in file.added for above in range(4)}
    for _, node in file.after.code(_BRANCH, near):
        if node.type == "switch_label" and node.parent:
            node = node.parent
        if node.id not in seen and _is_touched(node, file):
            seen.add(node.id)
            yield from _of_branch(node, named)
    looked_up: dict[str, bool] = {}
    for _, node in file.after.code(_ROW, near):
        if not _is_touched(node, file):
            continue
        row = next((one for one in nodes.upwards(node) if _is_row(one)), None)
        if row and row.id not in seen:
            seen.add(row.id)
            cases = list(_of_row(row, named))
            if cases and _is_looked_up(row, file, looked_up):
                yield from cases
            else:
                yield from _of_record(row, named)


def _is_touched(node: "Node", file: File) -> bool:
    index = bisect_left(file.added, nodes.line_of(node))
    return index < len(file.added) and file.added[index] <= node.end_point[0] + 1


def _of_branch(node: "Node", named: dict[str, Value]) -> Iterator[SpecialCase]:
    function = nodes.enclosing(node, nodes.FUNCTIONS)
    name = nodes.name_of(function)
    nothing: frozenset[Value] = frozenset()
    if node.type not in _CONDITIONALS and node.type not in _ARMS:
        if function and _takes_input(function):
            body = nodes.statements(nodes.field(function, "body"))
            if len(body) == 1:
                yield SpecialCase(body[0], name, nothing, nothing, _answers(body[0], named), False)
        return
    condition, results = _sides(node)
    results = [one for one in results if one.type != "break_statement"]
    if condition is None or not 1 <= len(results) <= 5 or _NO_ANSWER.match(text_of(results[0])):
        return
    # A divisor makes a rule, which holds for more than itself.
    divisors = {float(number) for number in re.findall(r"% ?([0-9]+)", text_of(condition))}
    inputs = frozenset(values_in(condition, named)) - divisors
    answers = None
    if len(results) <= 2:
        answers = _answers(results[0], named)
    leaves = text_of(results[-1]).startswith("return")
    if leaves and node.next_named_sibling and _UNLESS.fullmatch(text_of(condition)):
        otherwise = _answers(node.next_named_sibling, named)
        if otherwise:
            yield SpecialCase(node, name, inputs, nothing, otherwise)
    if node.type in _ARMS or _WHOLE.search(text_of(condition)):
        partial = nothing
        if _PARTIAL.search(text_of(condition)):
            partial = inputs
        yield SpecialCase(node, name, inputs, partial, answers)
    elif _PARTIAL.search(text_of(condition)):
        patterns = re.findall(r"/\^?([\w .:-]+)\$?/", text_of(condition))
        yield SpecialCase(node, name, nothing, inputs | frozenset(patterns), answers)
    elif not answers or not answers <= inputs:  # A limit answers with itself.
        yield SpecialCase(node, name, nothing, nothing, answers)


def _takes_input(function: "Node") -> bool:
    parameters = text_of(nodes.field(function, "parameters", "parameter", "declarator"))
    return not re.search(r"\((&?(mut )?self|cls|void)?\)$", parameters)


def _sides(branch: "Node") -> tuple["Node | None", list["Node"]]:
    """What a branch tests, and what it then does."""
    parts = nodes.parts(branch)
    condition = nodes.field(branch, "condition")
    if condition:
        return condition, nodes.statements(nodes.field(branch, "consequence"))
    if len(parts) < 2:
        return None, []
    if branch.type == "conditional_expression":  # Python puts the condition in the middle.
        return parts[1], parts[:1]
    return parts[0], [statement for part in parts[1:] for statement in nodes.statements(part)]


def _answers(result: "Node", named: dict[str, Value]) -> frozenset[Value] | None:
    for part in (result, *nodes.parts(result)[:1]):
        if "assignment" in part.type:
            result = nodes.field(part, "right") or result
    for part in nodes.within(result):
        if part.type == "identifier" and _is_variable(part, named):
            return None
    return frozenset(values_in(result, named))


def _is_variable(name: "Node", named: dict[str, Value]) -> bool:
    text = text_of(name)
    if text in named or text[:1].isupper() or name.parent is None:
        return False
    if re.match(r"\w+\.[A-Z]", text_of(name.parent)):  # Such as `time.Minute`.
        return False
    return name != nodes.field(name.parent, "function", "name", "macro")


def _is_row(node: "Node") -> bool:
    return node.type in _ROWS and node.named_child_count > 1


def _of_row(row: "Node", named: dict[str, Value]) -> Iterator[SpecialCase]:
    if row.named_child_count > 20:
        return
    cells = nodes.parts(row)
    if row.type.startswith("argument"):
        callee = text_of(row.parent).removesuffix(text_of(row))
        if not _FILLS_A_MAP.search(callee[-20:]):
            return
    elif len(cells) != 2:
        return
    function = nodes.name_of(nodes.enclosing(row, nodes.FUNCTIONS))
    for key, answer in zip(cells[::2], cells[1::2], strict=False):
        inputs = frozenset(values_in(key, named))
        if key.type == "property_identifier" or value_of(key, named) is not None:
            inputs = inputs or frozenset([text_of(key)])
        answers = _answers(answer, named)
        if inputs and answers:
            yield SpecialCase(row, function, inputs, frozenset(), answers)


def _of_record(row: "Node", named: dict[str, Value]) -> Iterator[SpecialCase]:
    """A row with two named fields, in a list: `[{text: "1h30m", seconds: 5400}]`."""
    for record in (row, row.parent):
        if record is None or record.named_child_count != 2:
            continue
        fields = nodes.parts(record)
        is_listed = any(outer.type in _LISTS for outer in list(nodes.upwards(record))[1:3])
        if is_listed and [field.type in _FIELDS for field in fields] == [True, True]:
            inputs, answers = (frozenset(values_in(nodes.parts(one)[-1], named)) for one in fields)
            if len(inputs) == 1 and answers and _is_searched(record):
                yield SpecialCase(record, "", inputs, frozenset(), answers)


def _is_searched(record: "Node") -> bool:
    """Whether the file compares the record's first field with something."""
    name = re.escape(text_of(nodes.parts(nodes.parts(record)[0])[0]).strip("\"'."))
    file = text_of(list(nodes.upwards(record))[-1])
    return re.search(rf"\.{name} ?==|== ?\w+\.{name}\b|cmp\(.*\.{name}\b", file) is not None


def _is_looked_up(row: "Node", file: File, known: dict[str, bool]) -> bool:
    """Whether a variable chooses among the rows. Otherwise they are only a record's fields."""
    if not row.type.startswith(("pair", "keyed")):
        return True
    for outer in list(nodes.upwards(row))[2:6]:
        if outer.type in ("subscript", "subscript_expression", "index_expression"):
            return True
        if outer.type == "attribute":
            return text_of(nodes.field(outer, "attribute")) == "get"
        name = text_of(nodes.field(outer, "left", "name"))
        if name:
            if name not in known:
                lookup = rf"\b{re.escape(name)}(\[|\.get\()[A-Za-z_(]"
                known[name] = re.search(lookup, file.after.text) is not None
            return known[name]
    return False
