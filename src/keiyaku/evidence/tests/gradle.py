"""The part of a Gradle script that judges: its statements about testing, coverage and linting.

A script is a program, so this goes by the words of each statement, in Groovy and in Kotlin alike.
"""

import re
from collections.abc import Collection, Iterator

from msgspec import Struct

from keiyaku.evidence.tests.settings_files import Setting
from keiyaku.system.patterns import lazy_pattern

_TOKEN = lazy_pattern(
    r"""(?sx) (?P<comment> //[^\n]* | /\*.*?\*/ )
    | \"\"\".*?\"\"\" | '''.*?''' | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | \n(?=\s*(?:\.|else\b)) | (?P<mark>[][(){};\n])"""
)
_JUDGING = lazy_pattern(
    r"""(?x) (?<![A-Za-z]) (?:test|check|jacoco|kover|checkstyle|pmd|spotbugs|detekt
        |spotless|ktlint) (?![a-z])
    | (?:Test|Jacoco|Checkstyle|Pmd|[iI]gnoreFailures) (?![a-z])"""
)
_DEPENDENCIES = lazy_pattern(
    r"(dependencies|dependencyManagement|configurations|plugins|repositories|buildscript|import)\b"
)
_VARIABLE = lazy_pattern(r"(?:def |va[lr] |(?:project\.)?ext\.)(\w+)[^={]*=[^{]*$")
_ASSIGNMENT = lazy_pattern(r"""(\w+)(?:\.set)?[ \t]*[=( ][ \t]*([^\n;{}]+)""")


class _Statement(Struct, frozen=True):
    text: str  # With the white space and the comments before it, and the mark that ends it.
    code: str  # Without those.
    block: tuple[int, int] | None  # Where the inside of its braces is, if it ends with one block.

    @property
    def head(self) -> str:
        if self.block:
            return self.code.partition("{")[0].strip()
        return self.code

    @property
    def inside(self) -> str:
        start, end = self.block or (0, 0)
        return self.text[start:end]

    @property
    def key(self) -> tuple[str, bool]:
        """The same for two versions of one statement."""
        variable = _VARIABLE.match(self.code)
        if variable:
            return variable[1], False
        return "".join(self.head.split()), bool(self.block)

    def around(self, inside: str) -> str:
        start, end = self.block or (0, 0)
        return self.text[:start] + inside + self.text[end:]


def with_runner_of(donor: str, body: str) -> str:
    """`body` with the judging statements of `donor`, and the variables that those use."""
    words = set(re.findall(r"\w+", "\n".join(_judging_code(donor))))
    return _grafted(donor, body, {word for word in words if "version" not in word.lower()})


def settings(text: str) -> Iterator[Setting]:
    """What the judging statements assign, with the values of the variables that they name."""
    variables = dict(re.findall(r"(\w+)[ \t]*=[ \t]*([\d.]+|true|false)\b", text))
    for code in _judging_code(text):
        subject = _JUDGING.search(code)
        for line in re.split(r"[\n;{}]", code):
            found = _ASSIGNMENT.search(line)
            if found and subject:
                value = re.sub(r"""\.?(to)?BigDecimal|[()"']""", "", found[2]).strip()
                yield Setting((subject[0].lower(), found[1]), variables.get(value, value))


def _judging_code(text: str) -> Iterator[str]:
    for statement in _statements(text):
        if _judges(statement):
            yield statement.code
        elif statement.block and not _DEPENDENCIES.match(statement.code):
            yield from _judging_code(statement.inside)


def _judges(statement: _Statement) -> bool:
    """A block that holds dependencies, as a test suite's may, is taken statement by statement."""
    if _DEPENDENCIES.match(statement.code) or _VARIABLE.match(statement.code):
        return False
    if re.search(r"\bdependencies\s*\{", statement.inside):
        return False
    if not statement.block and re.match(r"[\w.]*[vV]ersion\w*\s*=", statement.code):
        return False
    return bool(_JUDGING.search(statement.head))


def _grafted(donor: str, body: str, used: Collection[str]) -> str:
    unplaced: dict[tuple[str, bool], list[_Statement]] = {}
    given = _statements(donor)
    for statement in given:
        unplaced.setdefault(statement.key, []).append(statement)
    parts = []
    for statement in _statements(body):
        twin = None
        if unplaced.get(statement.key):
            twin = unplaced[statement.key].pop(0)
        parts.append(_in_place_of(statement, twin, used))
    for statement in given:
        if statement not in unplaced[statement.key] or _DEPENDENCIES.match(statement.code):
            continue
        if _judges(statement):
            parts.append(f"\n{statement.text}\n")
        elif any(_judging_code(statement.inside)):
            parts.append(f"\n{statement.around(_grafted(statement.inside, '', used))}\n")
    return "".join(parts)


def _in_place_of(own: _Statement, twin: _Statement | None, used: Collection[str]) -> str:
    if _DEPENDENCIES.match(own.code) or (twin and twin.code == own.code):
        return own.text
    is_used_variable = _VARIABLE.match(own.code) and own.key[0] in used
    if twin and (is_used_variable or (_judges(own) and _judges(twin))):
        return f"{twin.text}\n"
    if own.block and _judges(own) and not twin:
        return own.around("")  # Other statements may refer to the task that it makes.
    if own.block and twin:
        return own.around(_grafted(twin.inside, own.inside, used))
    if own.block:
        return own.around(_grafted("", own.inside, used))
    if _judges(own) and not re.match(r"apply\W+plugin", own.code):
        return "\n"
    return own.text


def _statements(text: str) -> list[_Statement]:
    """Together their texts are the whole text."""
    found = []
    start = 0
    depth = 0
    braces: list[int] = []
    for token in _TOKEN.finditer(text):
        mark = token["mark"]
        if not mark:
            continue
        if mark in ")]}":
            depth -= 1
        if depth == 0 and mark in "{}":
            braces.append(token.start() - start)
        if mark in "([{":
            depth += 1
        if depth == 0 and mark in ";\n" and _code(text[start : token.end()]):
            found.append(_statement(text[start : token.end()], braces))
            start = token.end()
            braces = []
    if depth:
        raise ValueError("the script's brackets do not match")
    return [*found, _statement(text[start:], braces)]


def _statement(text: str, braces: list[int]) -> _Statement:
    code = _code(text)
    if len(braces) == 2 and code.endswith("}"):
        return _Statement(text, code, (braces[0] + 1, braces[1]))
    return _Statement(text, code, None)


def _code(text: str) -> str:
    def without_comment(token: re.Match[str]) -> str:
        if token["comment"]:
            return ""
        return token[0]

    return _TOKEN.sub(without_comment, text).strip("; \t\r\n")
