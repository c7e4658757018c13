"""What one simple command does, as far as its words tell."""

import re
from collections.abc import Sequence
from typing import Literal

from keiyaku.evidence.shell.programs import NO_RUN_OPTIONS, Invocation, unwrap
from keiyaku.system.patterns import lazy_pattern

# `bookkeeping` changes git's own data and no file. `change` is anything not known to be harmless.
Effect = Literal["test", "commit", "tag", "push", "pr", "read", "bookkeeping", "change"]

_GIT_READS = frozenset(
    "status diff log show blame grep ls-files ls-tree rev-parse rev-list cat-file describe".split()
)
_GIT_BOOKKEEPING = frozenset("add update-index branch remote fetch config".split())
# With one of these options, `git tag` makes no tag.
_TAG_QUERY = lazy_pattern(r"-[ldv]|-n\d*|--(list|delete|verify|contains|points-at|merged|help).*")


def effect_of(words: Sequence[str]) -> Effect:
    invocation = unwrap(words)
    if invocation is None:
        return "read"
    invocation = invocation.through_python()
    if invocation.asks_for_tests:
        return _test_effect(invocation)
    if invocation.name == "git":
        effect = _git_effect(invocation.arguments)
    elif invocation.name == "gh":
        effect = _gh_effect(invocation)
    elif invocation.changes_nothing:
        effect = "read"
    else:
        effect = "change"
    if effect == "read" and invocation.may_be_the_projects_own:
        return "change"
    return effect


def files_written(words: Sequence[str], succeeded: bool) -> Sequence[str]:
    """The files that a command names as its output."""
    invocation = unwrap(words)
    if invocation is None or invocation.may_be_the_projects_own:
        return ()
    names = _operands(invocation.arguments)
    if invocation.program.output == "all":
        return names
    # With `-t`, the destination is a directory, and does not come last.
    if invocation.program.output == "last" and succeeded and "-t" not in invocation.arguments:
        return names[-1:]
    return ()


def _operands(arguments: Sequence[str]) -> list[str]:
    return [word for word in arguments if not word.startswith("-")]


def _test_effect(invocation: Invocation) -> Effect:
    if invocation.is_dry_run:
        return "read"
    if invocation.is_lenient:
        return "change"
    return "test"


def _gh_effect(invocation: Invocation) -> Effect:
    verbs = invocation.arguments[:2]
    if verbs == ("pr", "create") and not invocation.is_dry_run:
        return "pr"
    if {"view", "list", "status"} & set(verbs):
        return "read"
    return "change"


def _git_effect(arguments: Sequence[str]) -> Effect:
    while arguments and arguments[0].startswith("-"):
        if arguments[0] in ("-C", "-c"):  # These take a value.
            arguments = arguments[1:]
        arguments = arguments[1:]
    if not arguments:
        return "read"
    verb, *rest = arguments
    if verb in _GIT_READS:
        if any(word.startswith("--output") for word in rest):
            return "change"
        return "read"
    if verb == "commit":
        if set(rest) & {*NO_RUN_OPTIONS, "--short", "--porcelain"}:
            return "read"
        return "commit"
    if verb == "push" and _sends_something(rest):
        return "push"
    if verb == "tag" and _makes_tag(rest):
        return "tag"
    if verb in ("push", "tag") or verb in _GIT_BOOKKEEPING:
        return "bookkeeping"
    return "change"


def _makes_tag(arguments: Sequence[str]) -> bool:
    if any(_TAG_QUERY.fullmatch(word) for word in arguments):
        return False
    return bool(_operands(arguments))


def _sends_something(arguments: Sequence[str]) -> bool:
    """A push sends nothing if it is a dry run, or if it only deletes refs."""
    if NO_RUN_OPTIONS & set(arguments):
        return False
    refspecs = _operands(arguments)[1:]
    if refspecs and all(re.fullmatch(r"\+?:.+", refspec) for refspec in refspecs):
        return False
    return not any(re.fullmatch(r"-[a-z46]*[nd][a-z46]*|--delete", word) for word in arguments)
