"""The words by which tests assert, fail, and look at code without running it."""

import re
from collections.abc import Sequence

from keiyaku.system.patterns import lazy_pattern

# These ask only whether something exists, or what it looks like.
REFLECTIVE = frozenset(
    """hasattr getattr callable dir vars id signature getfullargspec getsource getdoc getmembers
    isfunction isclass ismethod ismodule iscoroutinefunction issubclass find_spec get_type_hints
    __all__ __dict__ hasOwn hasOwnProperty toHaveProperty getOwnPropertyNames respondTo forName
    getMethod getDeclaredMethod getMethods getDeclaredMethods getField getDeclaredField getName
    getSimpleName TypeOf ValueOf MethodByName size_of type_name type_name_of_val""".split()
)
IMPORTING = frozenset("require import import_module __import__ importorskip".split())
# These hand on what they are given, so their result is no outcome of the product's.
PLAIN = frozenset(
    """len str repr bool int float list set dict tuple sorted type isinstance all any print Path
    String Boolean Number keys stringify Some Ok Err matches format parametrize each param
    exists is_file isfile existsSync""".split()
)
LAUNCHING = frozenset(
    """run call check_call check_output Popen system run_path run_module spawn spawnSync exec
    execSync execFile execFileSync execa fork""".split()
)

_ASSERTING = lazy_pattern(
    r"(?i)_*((ck_|cu_|test_|mu_|debug_|prop_)?assert\w*|(expect|verify|must|check|require)(_\w+)?"
    r"|should\w*|raises|warns|exit|(not|deep|strict)*equals?|throws|rejects)"
)
_METHODS_OF_T = frozenset("is not ok true false truthy falsy same match like snapshot".split())
_EXPECTS_AN_ERROR = lazy_pattern(r"(?i)raises|throw|reject|warns|panics")
_FAILS = lazy_pattern(
    r"\.(Error|Fatal|Fail)\w*\(|\b(fail\w*|panic|unreachable|abort)\s*(\(|\+\+|\+=|=[^=])"
    r"|\b(raise|throw)\b|\b[eE]xit(Code)?\s*[(=]\s*[^0\s)]|\breturn\s+(-?[1-9]|EXIT_FAILURE)|not ok"
)
_CAPTURED = lazy_pattern(r"readouterr|getvalue|caplog|[cC]alled|\bmock\b")
_SHELL_ASSERTS = lazy_pattern(
    r"(?m)^[^#\n]*(\b(grep|diff|cmp|assert\w*)\b|(\btest|\[) .* (==?|!=|=~|-eq|-ne|-[lg][te]) )"
)
_OTHERS_ASSERT = lazy_pattern(r"(?i)\b(assert|expect|check|require|is\(|ok\(|die\b)")


def is_asserting(words: Sequence[str]) -> bool:
    """`words` lead to a call. Only its ends count, since `a.check.b()` may be the product's."""
    if len(words) == 2 and words[0] == "t" and words[1] in _METHODS_OF_T:
        return True
    if "should" in words or words[-1:] in (["unwrap"], ["unwrap_err"], ["ok"]):
        return words[-1] != "ok" or len(words) == 1 or words[0] == "assert"
    return any(_ASSERTING.fullmatch(word) for word in (*words[:1], *words[-1:]))


def expects_an_error(words: Sequence[str]) -> bool:
    return any(_EXPECTS_AN_ERROR.search(word) for word in words)


def fails(code: str) -> bool:
    """Whether this branch of a test makes it fail."""
    return bool(_FAILS.search(code))


def reads_what_was_captured(code: str) -> bool:
    return bool(_CAPTURED.search(code))


def text_asserts(path: str, text: str) -> bool:
    """For a script in a language for which we have no grammar."""
    if path.endswith((".sh", ".bash", ".bats")) or re.match(r"#!.*sh\b", text):
        return bool(_SHELL_ASSERTS.search(text))
    return bool(_OTHERS_ASSERT.search(text))
