"""Following values through a test, to learn whether the outcome of new code reaches an assertion.

The order of branches and the scope of variables are ignored. Tests are seldom subtle in either.
"""

import re
from collections.abc import Iterable, Sequence
from enum import Flag, auto
from typing import TYPE_CHECKING

from keiyaku.evidence.proof import nodes, places, vocabulary
from keiyaku.evidence.proof.new_names import NewNames, module_of
from keiyaku.evidence.syntax import text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

MOST_NESTED_HELPERS = 4

_IMPORTS = ("import_statement", "import_from_statement")
_BRANCHES = ("if_statement", "if_expression", "match_expression", "expression_switch_statement")
_SETUP = r"(?i)(async)?set_?up\w*|init|before\w*"


class Value(Flag):
    NOTHING = 0
    NEW = auto()  # A new name, which has not been called.
    RESULT = auto()  # What any call gave.
    OUTCOME = auto()  # What new code gave or changed.
    PROGRAM = auto()  # A string that names a new file.


class Flow:
    """Reads one test. `roots` are its file, last, and before it the files that may help it."""

    def __init__(self, roots: Sequence["Node"], new: NewNames) -> None:
        self._new = new
        self._variables: dict[str, Value] = {}
        self._imported: set[str] = set()
        self._not_data = {"t", "self"}  # These, and modules, are no outcome of a call on them.
        self._helpers: dict[str, Node] = {}
        self._entered: list[Node] = []
        self._returned = Value.NOTHING
        self._forget()
        for root in roots:
            self._prepare(root)
        self._forget()

    def _forget(self) -> None:
        self.asserts = False
        self.asserts_on_new_code = False
        self._used: set[str] = set()
        self._quoted: set[str] = set()
        self._reflects = False
        self._has_called_new_code = False

    @property
    def new_names_used(self) -> set[str]:
        """A name in quotes counts only where the test looks names up, as `hasattr` does."""
        if self._reflects:
            return self._used | self._quoted
        return self._used

    def read_test(self, test: "Node") -> None:
        if test.type not in nodes.FUNCTIONS:
            self._value(test)
            return
        given = Value.NOTHING
        heading = text_of(test).partition("{")[0]
        before = test.prev_named_sibling
        while before and before.type in ("decorator", "attribute_item"):
            given |= self._value(before)
            heading += text_of(before)
            before = before.prev_named_sibling
        for name in nodes.names_in(nodes.parameters_of(test)):
            self._variables[name] = given
            if name in self._helpers:  # A fixture.
                self._variables[name] = self._enter(self._helpers[name], Value.NOTHING)
        body = self._value(nodes.field(test, "body"))
        expects_an_error = re.search(r"#\[should_panic|@Test\(\s*expected", heading)
        if expects_an_error or "// Output:" in text_of(test):
            self._assert(body, test)

    def read_program(self, root: "Node") -> None:
        """A whole file that is one test. In C, what `main` returns is its verdict."""
        self._value(root)
        for name, function in list(self._helpers.items()):
            if name == "main":
                returned = self._enter(function, Value.NOTHING)
                if returned:
                    self._assert(returned, function)
            elif re.match(r"(?i)test", name) or "@Test" in text_of(function):
                self.read_test(function)

    def _prepare(self, root: "Node") -> None:
        """Learn the file's helpers, and what its imports, tables and setup give to its tests."""
        setups = []
        for node in walk(root):
            value = nodes.field(node, "value")
            if node.type == "function_item" and nodes.name_of(node) in self._new.names:
                # In Rust, a test often has the name of the function that it calls by its path.
                is_a_test = text_of(node.prev_named_sibling).startswith("#[")
                if not is_a_test:
                    self._helpers[nodes.name_of(node)] = node
            elif node.type in nodes.FUNCTIONS:
                self._helpers[nodes.name_of(node)] = node
                if re.fullmatch(_SETUP, nodes.name_of(node)) or "@Before" in text_of(node):
                    setups.append(node)
            elif node.type == "variable_declarator" and value and value.type in nodes.CLOSURES:
                self._helpers[nodes.name_of(node)] = value
        self._skips_cases = True
        self._value(root)
        for setup in setups:
            self._value(nodes.field(setup, "body"))
        self._skips_cases = False

    def _values(self, several: Iterable["Node"]) -> Value:
        value = Value.NOTHING
        for node in several:
            value |= self._value(node)
        return value

    def _value(self, node: "Node | None") -> Value:
        if node is None or node.type in nodes.FUNCTIONS:
            return Value.NOTHING
        kind = node.type
        if nodes.is_name(node):
            return self._name(node)
        if kind in nodes.STRINGS:
            return self._string(node)
        if kind in nodes.CALLS:
            return self._call(node)
        if kind in _IMPORTS:
            return self._import(node)
        if kind in nodes.BINDINGS and nodes.field(node, "right", "value"):
            return self._binding(node)
        if kind == "assert_statement":
            return self._assert(self._value(node.named_children[0]), node)
        if kind == "with_statement":
            return self._with(node)
        if kind in _BRANCHES:
            return self._branch(node)
        if kind.endswith("comprehension") or kind == "generator_expression":
            return self._values(reversed(node.named_children))
        return self._compound(node)

    def _compound(self, node: "Node") -> Value:
        kind = node.type
        operator = text_of(nodes.field(node, "operator"))
        if operator in ("and", "or", "&&", "||"):
            # That a new name exists says nothing of the other operand.
            value = Value.NOTHING
            for operand in node.named_children:
                value |= _compared(self._value(operand)) & ~Value.NEW
            return value
        self._reflects |= operator == "in"
        if kind in ("declaration", "var_spec"):  # A variable may have no value yet.
            for declared in filter(nodes.is_name, node.named_children):
                if declared.type == "identifier":
                    self._bind(declared, Value.NOTHING)
        value = self._values(node.named_children)
        if kind in ("return_statement", "return_expression", "yield"):
            self._returned |= value
        elif kind == "try_statement" and re.search(r"\bfail\(|AssertionError", text_of(node)):
            self._assert(value, node)
        elif kind in ("raise_statement", "throw_statement"):
            return Value.NOTHING
        elif kind == "attribute" and text_of(nodes.field(node, "attribute")).startswith("__"):
            return value & ~Value.NEW
        return value

    def _name(self, node: "Node") -> Value:
        name = text_of(node)
        self._reflects |= name in vocabulary.REFLECTIVE
        if name in self._variables and not _is_a_member(node):
            value = self._variables[name]
            if Value.NEW in value or Value.OUTCOME in value:
                self._used.add(name)
            return value
        is_new = name in self._new.names or name in self._new.modules or name in self._imported
        if is_new and name not in self._helpers:
            self._used.add(name)
            return Value.NEW
        return self._variables.get(f".{name}", Value.NOTHING)

    def _string(self, node: "Node") -> Value:
        content = nodes.content_of(node)
        value = self._values(node.named_children)
        if content in self._new.names:
            self._quoted.add(content)
        for word in content.split():
            if {module_of(word), word.rpartition(".")[2]} & self._new.modules:
                self._quoted.add(word)
                value |= Value.PROGRAM
        return value

    def _import(self, node: "Node") -> Value:
        source = nodes.field(node, "module_name", "source")
        is_new = bool(self._value(source) & (Value.NEW | Value.PROGRAM))
        self._reflects |= is_new
        for child in node.named_children:
            if child == source:
                continue
            for part in walk(child):
                alias = nodes.field(part, "alias")
                if alias and Value.NEW in self._value(nodes.field(part, "name")):
                    self._imported.add(text_of(alias))
            if is_new:
                self._imported.update(nodes.names_in(child))
            self._value(child)
        return Value.NOTHING

    def _binding(self, node: "Node") -> Value:
        source = nodes.field(node, "right", "value")
        if source in self._helpers.values():
            return Value.NOTHING
        target = nodes.field(node, "left", "pattern", "name", "declarator")
        value = self._value(source)
        if Value.NEW in self._value(nodes.field(node, "type")):
            value |= Value.NEW
        self._bind(target, value)
        if source and vocabulary.IMPORTING.intersection(nodes.called_words(source)):
            self._not_data.update(nodes.names_in(target))
        return value | self._value(nodes.field(node, "body"))

    def _bind(self, target: "Node | None", value: Value) -> None:
        if target is None:
            return
        for node in filter(nodes.is_name, walk(target)):
            name = text_of(node)
            if node.type == "shorthand_property_identifier_pattern" and name in self._new.names:
                self._variables[name] = value | self._name(node)
            elif _is_a_member(node):
                self._variables[f".{name}"] = value
                self._variables.setdefault(name, value)
            elif name not in ("self", "cls", "_"):
                self._variables[name] = value | self._variables.get(name, Value.NOTHING)

    def _with(self, node: "Node") -> Value:
        clause = node.named_children[0]
        expected = Value.NOTHING
        expects = False
        for item in clause.named_children:
            subject = item.named_children[0]
            alias = nodes.field(subject, "alias")
            if alias:
                subject = subject.named_children[0]
            if subject.type in nodes.CALLS and vocabulary.is_asserting(nodes.called_words(subject)):
                expects = True
                expected |= self._values(nodes.arguments_of(subject))
            else:
                self._bind(alias, self._value(subject))
        body = self._value(nodes.field(node, "body"))
        if expects:
            self._assert(expected & Value.NEW | body & ~Value.NEW, node)
        return body

    def _branch(self, node: "Node") -> Value:
        """`if got != want { t.Fail() }` is an assertion."""
        self._value(nodes.field(node, "initializer"))
        condition = nodes.field(node, "condition", "value")
        value = self._value(condition)
        rest = [child for child in node.named_children if child != condition]
        if any(vocabulary.fails(text_of(child)) for child in rest):
            self._assert(value, condition or node)
        if node.type == "match_expression":
            for arm in walk(node):
                if arm.type == "match_pattern":
                    self._bind(arm, value)
        return value | self._values(rest)

    def _call(self, node: "Node") -> Value:
        if self._skips_cases and places.is_a_case(node):
            return Value.NOTHING
        words = nodes.called_words(node) or [text_of(nodes.field(node, "function"))]
        name = words[-1]
        if _calls_a_result(node):
            name = ""
        callee = self._values(nodes.callee_of(node))
        arguments = nodes.arguments_of(node)
        given = self._values(each for each in arguments if each.type not in nodes.CLOSURES)
        for closure in arguments:
            if closure.type in nodes.CLOSURES:
                self._bind(nodes.parameters_of(closure), callee | given)
                given |= self._value(nodes.field(closure, "body"))

        is_own = len(words) == 1 or words[0] in ("self", "cls", "s", "suite")
        if name in self._helpers and (is_own or not callee):
            return self._enter(self._helpers[name], given)
        if name in vocabulary.IMPORTING and len(arguments) == 1:
            self._reflects |= Value.PROGRAM in given
            return _new_if(Value.PROGRAM in given)
        if name in vocabulary.REFLECTIVE and name != "toHaveProperty":
            looked_up = self._quoted.intersection(map(nodes.content_of, arguments))
            is_fetched = name == "getattr" and bool(looked_up)
            return (callee | given) & Value.OUTCOME | _new_if(is_fetched)
        is_products = name in self._new.names or name in self._imported
        if vocabulary.is_asserting(words) and not is_products:
            return self._asserting_call(node, words, callee | given)
        if name in vocabulary.PLAIN and not is_products:
            self._reflects |= "exist" in name or "file" in name
            return callee | given
        return self._products_call(node, name, callee | given)

    def _asserting_call(self, node: "Node", words: Sequence[str], value: Value) -> Value:
        if words in (["expect"], ["assertThat"]):  # It asserts nothing until a matcher follows.
            return value
        if Value.NEW in value and vocabulary.expects_an_error(words):
            value |= Value.RESULT  # It is handed the function, and calls it.
        self._assert(value, node)
        return value

    def _products_call(self, node: "Node", name: str, value: Value) -> Value:
        launches = Value.PROGRAM in value and name in vocabulary.LAUNCHING
        if not (launches or value & (Value.NEW | Value.OUTCOME)):
            return value | Value.RESULT
        if launches:
            self._used |= self._quoted
        self._has_called_new_code = True
        # It may have changed its receiver or its arguments.
        for part in filter(nodes.is_name, walk(node)):
            key = text_of(part)
            if _is_a_member(part):
                key = f".{key}"
            is_data = key in self._variables and Value.NEW not in self._variables[key]
            if is_data and key not in self._not_data:
                self._variables[key] |= Value.OUTCOME
        return Value.OUTCOME | Value.RESULT

    def _enter(self, helper: "Node", given: Value) -> Value:
        """What a helper gives back. Its assertions are the test's."""
        if helper in self._entered or len(self._entered) >= MOST_NESTED_HELPERS:
            return given
        outer = dict(self._variables)
        returned_before = self._returned
        self._returned = Value.NOTHING
        self._entered.append(helper)
        for name in nodes.names_in(nodes.parameters_of(helper)):
            self._variables[name] = given
            if name in self._helpers and self._helpers[name] != helper:  # A fixture's fixture.
                self._variables[name] |= self._enter(self._helpers[name], Value.NOTHING)
        body = nodes.field(helper, "body")
        value = self._value(body)
        if helper.type != "function_item" and helper.type not in nodes.CLOSURES:
            value = self._returned
        self._entered.pop()
        self._returned = returned_before
        self._variables |= outer
        return value

    def _assert(self, value: Value, node: "Node") -> Value:
        self.asserts = True
        if Value.OUTCOME in _compared(value):
            self.asserts_on_new_code = True
        if self._has_called_new_code and vocabulary.reads_what_was_captured(text_of(node)):
            self.asserts_on_new_code = True
        return Value.NOTHING


def _compared(value: Value) -> Value:
    """A new constant, field or exception tests the result that it is compared with."""
    if Value.NEW in value and Value.RESULT in value:
        return value | Value.OUTCOME
    return value


def _new_if(condition: bool) -> Value:
    if condition:
        return Value.NEW
    return Value.NOTHING


def _calls_a_result(call: "Node") -> bool:
    """As in `getattr(a, "b")()`."""
    return any(part.type in nodes.CALLS for part in call.children_by_field_name("function"))


def _is_a_member(name: "Node") -> bool:
    """Whether it follows a dot or names an argument, and so is no variable."""
    if name.type in ("property_identifier", "field_identifier"):
        return True
    parent = name.parent
    if parent is None:
        return False
    if parent.type in ("keyword_argument", "method_invocation", "scoped_identifier"):
        return nodes.field(parent, "name") == name
    return nodes.field(parent, "attribute", "field") == name
