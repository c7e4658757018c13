"""Why a test file did not load, as compilers and interpreters put it."""

import re

from keiyaku.system.patterns import lazy_pattern

_NAME = r"""['"`\u2018]?([\w$@./:-]*\w)"""
_MISSING_NAME = (
    rf"No module named {_NAME}",
    rf"cannot import name {_NAME}",
    rf"(?:module|type object) '\S+' has no attribute {_NAME}",
    rf"Cannot find (?:module|package) {_NAME}",
    rf"Failed to (?:resolve import|load url) {_NAME}",
    rf"(?:provide an export named|has no exported member(?: named)?|Named export) {_NAME}",
    rf"Property {_NAME}' does not exist",
    rf"undefined: {_NAME}",
    rf"(?:has no field or method|unknown field|no required module provides package) {_NAME}",
    rf"package {_NAME} (?:is not in|does not exist)",
    rf"unresolved imports? {_NAME}",
    rf"(?:cannot find [a-z ,]+|could not find|no [a-z ]+ named|no field) (?=`){_NAME}",
    rf"symbol: +(?:method|class|variable|static) {_NAME}",
    rf"(?:implicit declaration of function|undefined reference to|unknown type name) {_NAME}",
    rf"fatal error: {_NAME}'?:? (?:No such file|file not found)",
)
_OTHER_SIGNATURE = lazy_pattern(
    r"(too many|too few|not enough) arguments|takes \d+ arguments? but|Expected \d+ arguments"
    r"|cannot be applied to given types|no suitable (method|constructor)|assignment mismatch"
)
# Node also calls it a syntax error when a module lacks an export.
_MALFORMED = lazy_pattern(
    r"(Syntax|Indentation|Tab)Error(?!.*\bexport\b)|syntax error|unexpected EOF|Unexpected token"
    r"|error: (expected|unexpected|unclosed|this file contains an unclosed|illegal start)"
    r"|error: '.+' expected|\.go:\d+:\d+: (expected|missing) |(imported|declared) and not used"
)


def is_malformed(output: str) -> bool:
    return bool(_MALFORMED.search(output))


def missing_names(output: str) -> set[str]:
    """The last word of each name that the code lacks: `parse` for `duration.parse`."""
    names = set()
    for pattern in _MISSING_NAME:
        for name in re.findall(pattern, output):
            without_ending = re.sub(r"\.([cm]?[jt]sx?|h|hpp)$", "", name)
            names.add(re.findall(r"[\w$-]+", without_ending)[-1])
    return names


def wants_another_signature(output: str) -> bool:
    return bool(_OTHER_SIGNATURE.search(output))
