"""What one simple command does, as far as its words tell."""

import posixpath
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from keiyaku.evidence.shell.parse import without_wrappers

# `record` changes git's records and no file. `change` is anything not known to be harmless.
Deed = Literal["test", "commit", "tag", "push", "pr", "read", "record", "change"]

_READERS = frozenset(
    """: [ test true false echo printf cd pwd export cat head tail wc ls tree grep rg egrep
    diff cmp cut tr jq stat file du df which type basename dirname realpath date sleep
    nl less column sha256sum md5sum whoami uname ps printenv set""".split()
)
_READERS_UNLESS = {
    "sed": r"-[a-zA-Z]*[if].*|--in-place.*|(?s:.*(^|[;\d$/{\s])[wWe](\s.*|$))",
    "find": r"-(delete|exec|execdir|ok|okdir|fprint\w*|fls)",
    "sort": r"-\w*o.*|--output.*",
    "awk": r"(?s)-[if]|.*(system|>|\|).*",
}
_GIT_READS = "status diff log show blame grep ls-files ls-tree rev-parse rev-list cat-file describe"
_GIT_RECORDS = "add update-index branch remote fetch config"
_TESTS = re.compile(
    r"(py\.?test|tox|nox|jest|vitest|mocha|rspec|bats|phpunit|ctest|unittest|django test"
    r"|(go|cargo|deno|bun|dotnet|swift|mix|manage\.py) test|cargo nextest run|node( -\S+)* --test"
    r"|(npm|yarn|pnpm|bun)( -\S+)*( run)? (t|test(:\S+)?)"
    r"|(make( \S+)*|just( -\S+)*) (test|tests|check)"
    r"|(mvnw?|gradlew?)( \S+)* (test|verify|check))( |$)"
)
# Options whose value is the next word, which could be taken for the verb or hide it.
_VALUED = {
    "make": "-C -f -I -o -W --directory --file",
    "just": "-d -f --justfile --show",
    "npm": "-w --workspace --prefix",
    "pnpm": "-C -F --dir --filter",
    "yarn": "--cwd",
}
# With these, a build tool may exit 0 though tests failed or never ran.
_LENIENT = re.compile(
    r"""( make .* [ ] (-[Bkrsw]*[inqt]\w* | --(ignore-errors|just-print|recon|question|touch))
        | just .* [ ] -n
        | p?npm .* [ ] --if-present
        | mvnw? .* [ ] (-fn | --fail-never | -D(skipTests|maven.test.(skip|failure.ignore))(=true)?)
        | gradlew? .* [ ] (-m | (-x|--exclude-task)[ =]\S*(test|check))
        ) ([ ]|$)""",
    re.VERBOSE,
)
_NO_RUN = frozenset(
    """-h --help -V --version --collect-only --co --no-run --list -list --listTests --dry-run
    --fixtures --markers --setup-plan""".split()
)


def unwrapped(words: Sequence[str]) -> Sequence[str]:
    """The command inside `env A=1 timeout 5 uv run python -m pytest`."""
    words = without_wrappers(words)
    if len(words) > 1 and re.fullmatch(r"python[\d.]*", posixpath.basename(words[0])):
        if "-m" in words[1:4]:
            return words[words.index("-m") + 1 :]
        return words[1:] if words[1].endswith("manage.py") else words
    return words


def deed(words: Sequence[str]) -> Deed:
    if not (words := unwrapped(words)):
        return "read"
    program, arguments = posixpath.basename(words[0]), words[1:]
    if _TESTS.match(line := _without_values(program, arguments)):
        if _NO_RUN & set(arguments):
            return "read"
        return "change" if _LENIENT.match(line) else "test"
    if program == "git":
        return _git(arguments)
    if program == "gh":
        if list(arguments[:2]) == ["pr", "create"] and not _NO_RUN & set(arguments):
            return "pr"
        return "read" if {"view", "list", "status"} & set(arguments[:2]) else "change"
    if program in _READERS_UNLESS:
        writes = any(re.fullmatch(_READERS_UNLESS[program], word) for word in arguments)
        return "change" if writes else "read"
    return "read" if program in _READERS else "change"


def written(words: Sequence[str], succeeded: bool) -> Sequence[str]:
    """The files that a command names as its output."""
    program, *arguments = unwrapped(words) or [""]
    names = [word for word in arguments if not word.startswith("-")]
    if program in ("cp", "mv") and succeeded and "-t" not in arguments:
        return names[-1:]
    return names if program == "tee" else ()


def _without_values(program: str, arguments: Sequence[str]) -> str:
    valued = _VALUED.get(program, "").split()
    pairs = pairwise([program, *arguments])
    return " ".join([program, *(word for before, word in pairs if before not in valued)])


def _git(arguments: Sequence[str]) -> Deed:
    while arguments and arguments[0].startswith("-"):
        arguments = arguments[2 if arguments[0] in ("-C", "-c") else 1 :]
    verb, *rest = arguments or ["status"]
    options = set(rest)
    if verb in _GIT_READS.split():
        return "change" if any(word.startswith("--output") for word in rest) else "read"
    if verb == "commit":
        return "read" if options & {*_NO_RUN, "--short", "--porcelain"} else "commit"
    if verb == "push":
        return "record" if options & _NO_RUN or _sends_nothing(rest) else "push"
    if verb == "tag":
        asks = re.compile(r"-[ldv]|-n\d*|--(list|delete|verify|contains|points-at|merged|help).*")
        names = [word for word in rest if not word.startswith("-")]
        return "tag" if names and not any(map(asks.fullmatch, rest)) else "record"
    return "record" if verb in _GIT_RECORDS.split() else "change"


def _sends_nothing(push: Sequence[str]) -> bool:
    refs = [word for word in push if not word.startswith("-")][1:]
    if refs and all(re.fullmatch(r"\+?:.+", ref) for ref in refs):
        return True
    return any(re.fullmatch(r"-[a-z46]*[nd][a-z46]*|--delete", word) for word in push)
