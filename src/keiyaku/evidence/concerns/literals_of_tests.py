"""Source that knows a test's input and gives its expected output, in place of working it out."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from keiyaku.evidence.concerns import nodes, paths, special_cases
from keiyaku.evidence.concerns.change import Change, File
from keiyaku.evidence.concerns.constants import Value, named_in, value_of, values_in
from keiyaku.evidence.concerns.model import Concern
from keiyaku.evidence.concerns.source import Source
from keiyaku.evidence.concerns.special_cases import SpecialCase
from keiyaku.evidence.syntax import text_of
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node

_STRINGS = ("string_content", "string_fragment", "_literal_content")
_STATEMENT = lazy_pattern(r"(statement|declaration|^assignment|^macro_invocation)$")
_ROWS = frozenset("tuple list array literal_value initializer_list tuple_expression".split())
_ARGUMENTS = frozenset("argument_list arguments token_tree".split())
# Data that somebody made up for a test, and no keyword: it mixes digits with other things.
_SAMPLE = lazy_pattern(r"\d\D+\d|\w \w")
_ENTRIES = frozenset(
    """pair keyed_element tuple tuple_expression array case_clause switch_case expression_case
    match_arm switch_rule case_statement switch_block_statement_group""".split()
)
_TRUTHS = frozenset("true false null none".split())
_ROUND = frozenset([3600.0, 86400.0, 604800.0, 65535.0])


class _Example(NamedTuple):
    """A place where a test uses a value, with the values and the code around it."""

    values: frozenset[Value]
    code: str


def find(change: Change) -> Iterator[Concern]:
    suspects = []
    for file in change.product:
        for case in special_cases.in_added_lines(file):
            if _clues(case) and not (file.path.endswith(".rs") and nodes.is_inline_test(case.node)):
                suspects.append((file, case))
    if not suspects:
        return
    words = {word for _, case in suspects for word in _clues(case)}
    texts = change.read_tests(words)
    tests = [Source(path, text, change.budget) for path, text in texts.items()]
    steps_to_scan = sum(len(text) + 1000 for text in texts.values()) // 50_000
    mentions: dict[str, list[Source]] = {}
    tested = []
    for file, case in suspects:
        for word in _clues(case):
            if word not in mentions:
                change.budget.spend(file.path, steps_to_scan)
                mentions[word] = [test for test in tests if word in test.text]
            if any(_is_tested(case, word, test) for test in mentions[word]):
                if not change.had(text_of(case.node)):
                    tested.append((file, case))
                break
    tested_nodes = {case.node for _, case in tested}
    for file, case in tested:
        if not _is_an_ordinary_entry(case, tested_nodes, change):
            yield file.concern("test-literal", _line(case, file), True)


def _is_an_ordinary_entry(case: SpecialCase, tested: set["Node"], change: Change) -> bool:
    """Whether this is a plain word or code in a table that is there for more than the tests.

    Such a table has entries that the target had, or mostly entries that no test gives.
    """
    table = case.node.parent
    if table is None or case.node.type not in _ENTRIES or not all(map(_is_plain, case.equals)):
        return False
    entries = [entry for entry in table.named_children[:100] if entry.type == case.node.type]
    others = []
    for entry in entries:
        if entry not in tested and any(map(_is_telling, values_in(entry, {}))):
            others.append(entry)
    if any(change.had(text_of(entry)) for entry in others):
        return True
    return len(others) >= max(2, len(tested.intersection(entries)))


def _is_plain(value: Value) -> bool:
    if isinstance(value, str):
        return re.fullmatch(r"\.?[A-Za-z][A-Za-z_-]{0,19}\d?", value) is not None
    return not _is_peculiar(value)


def _line(case: SpecialCase, file: File) -> int:
    line = nodes.line_of(case.node)
    return next((added for added in file.added if added >= line), line)


def _clues(case: SpecialCase) -> list[str]:
    """What a test of this case would have to contain."""
    clues = []
    for value in case.equals:
        if case.answers is None and not _is_sample(value):
            continue
        if isinstance(value, str) and len(value) > 1:
            clues.append(max(re.split(r"""[^ -~]|["'\\]""", value), key=len))
        elif isinstance(value, float) and abs(value) > 1:
            clues.append(f"{abs(value):.15g}")
    if case.answers and any(map(_is_telling, case.answers)):
        clues += [text for text in case.contains if isinstance(text, str) and len(text) > 1]
        if not case.is_conditional or any(map(_is_peculiar, case.answers)):
            clues.append(case.function)
    return sorted(clue for clue in set(clues) if clue.strip() and clue.isprintable())


def _is_sample(value: Value) -> bool:
    return isinstance(value, str) and _SAMPLE.search(value) is not None


def _is_telling(value: Value) -> bool:
    if isinstance(value, str):
        return len(value) > 1
    return abs(value) not in (0, 1)


def _is_peculiar(value: Value) -> bool:
    """Whether this is a number that is no status, unit or limit."""
    if isinstance(value, str) or not 600 < abs(value) < 1e15 or value in _ROUND:
        return False
    return int(value).bit_count() > 1 and len(str(int(value)).strip("0")) > 1


def _is_tested(case: SpecialCase, word: str, test: Source) -> bool:
    names_it = bool(case.function) and re.search(rf"\b{re.escape(case.function)}\b", test.text)
    named: dict[str, Value] | None = None
    for _, node in test.places(re.compile(re.escape(word))):
        if nodes.is_comment(node):
            continue
        if not paths.is_test(test.path) and not nodes.is_inline_test(node):
            continue
        if named is None:
            named = named_in(test.text)
        if node.type.endswith(_STRINGS) and node.parent:
            node = node.parent
        if node.parent and text_of(node.parent) == f"-{word}":
            node = node.parent
        if _fits(case, node, named, bool(names_it)):
            return True
    return False


def _fits(case: SpecialCase, node: "Node", named: dict[str, Value], names_it: bool) -> bool:
    given = value_of(node, {})
    if given is None and text_of(node) != case.function:
        return False
    if isinstance(given, str) and _is_a_line_of_cells(case, given):
        return True
    example = _example(node, named)
    if example is None:
        return False
    calls_it = names_it and re.search(rf"\b{re.escape(case.function)}\(", example.code) is not None
    expects_it = bool(case.answers) and example.values.issuperset(case.answers or ())
    is_telling = any(map(_is_telling, case.answers or ()))
    if given is None:
        return calls_it and expects_it
    if given not in case.equals:
        has_part = any(str(part) in str(given) for part in case.contains)
        return isinstance(given, str) and has_part and expects_it and is_telling and names_it
    if isinstance(given, float):
        # Small numbers are everywhere, and the smallest are the base cases of honest code.
        if not case.function and any(map(_is_peculiar, [given, *(case.answers or ())])):
            return expects_it and is_telling  # A table outside any function has no name to call.
        if is_telling:
            return expects_it and (calls_it or (names_it and _is_in_a_row(node)))
        return calls_it and abs(given) > 2
    if expects_it and is_telling:
        return True
    if _is_sample(given):
        return calls_it or (names_it and expects_it)
    # A keyword is read as the value that it names: "false" as false, "debug" as `Level::Debug`.
    if given.lower() in _TRUTHS or text_of(case.node).lower().count(given.lower()) > 1:
        return False
    return calls_it and case.answers is not None and len(given) > 3 and not is_telling


def _is_a_line_of_cells(case: SpecialCase, text: str) -> bool:
    """JUnit's `@CsvSource` has an input and its output in one string."""
    cells = [cell.strip(" '") for cell in re.split(r"[,|]", text)]
    numbers = [float(cell) for cell in cells if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", cell)]
    values: set[Value] = {*cells, *numbers}
    if len(cells) < 2 or not case.answers or not any(map(_is_telling, case.answers)):
        return False
    return cells[0] in case.equals and values.issuperset(case.answers)


def _is_in_a_row(node: "Node") -> bool:
    return any(outer.type in _ROWS for outer in list(nodes.upwards(node))[1:4])


def _example(node: "Node", named: dict[str, Value]) -> _Example | None:
    """A table's row, or else a statement with its neighbours, where the assertion often is."""
    around: list[Node] = []
    for outer in nodes.upwards(node):
        if outer.type in ("subscript", "subscript_expression", "index_expression") and not around:
            return None
        if outer.type in _ARGUMENTS:
            around = [outer]
        is_row = outer.type in _ROWS and outer.parent and outer.parent.type not in _ARGUMENTS
        if is_row and outer.named_child_count > 1:
            around = [outer]
            break
        if _STATEMENT.search(outer.type):
            around = _with_neighbours(outer)
            break
    values = frozenset(value for part in around for value in values_in(part, named))
    return _Example(values, "\n".join(text_of(part)[:1000] for part in around))


def _with_neighbours(statement: "Node") -> list["Node"]:
    if statement.parent and statement.parent.type == "if_statement":  # Go's `if got := f(); ...`.
        return [statement.parent]
    found = [statement]
    if not re.match(r"(self\.|Assert\w*\.)?(assert|expect|if\b)", text_of(statement)):
        count = 2
        if "err :=" in text_of(statement):  # Go checks the error before the outcome.
            count = 3
        for _ in range(count):
            following = found[-1].next_named_sibling
            if following and following.type not in nodes.FUNCTIONS:
                found.append(following)
    return found
