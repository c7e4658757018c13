"""Finding, before any turn is paid for, that a check needs a program which is not there."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from keiyaku.checks.context import CheckContext
from keiyaku.checks.execute import execute
from keiyaku.checks.model import Check
from keiyaku.contract.record.store import Repository
from keiyaku.contract.record.targets import Target
from keiyaku.errors import Refused
from keiyaku.evidence.shell.parse import chain_of, parse, text_of, words_of
from keiyaku.system.patterns import lazy_pattern

BUILTINS = frozenset(
    """alias bg bind break builtin caller cd command compgen complete compopt continue coproc
    declare dirs disown echo enable eval exec exit export false fc fg getopts hash help history
    jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return set
    shift shopt source suspend test time times trap true type typeset ulimit umask unalias unset
    wait""".split()
)
_BARE_NAME = lazy_pattern(r"\w[\w.+-]*")
# After one of these, there may be programs that were not there before, or the rest may not run.
_CHANGES_WHAT_FOLLOWS = lazy_pattern(
    r"PATH|\b(source|eval|alias|exit|function|install|sync|develop|link|ci)\b"
    r"|(^|[\s;(])\.\s|set \+|\(\s*\)|/bin\b"
)


def needed(checks: Sequence[Check]) -> Iterator[tuple[Check, str]]:
    """The programs that these fences of one checkout are sure to look for on PATH."""
    for check in checks:
        root = parse(check.script.encode())
        if check.shell not in ("bash", "sh") or root.has_error:
            return
        for statement in root.named_children:
            chain = chain_of(statement)
            may_fail = any(operator.type == "||" for operator in chain.operators)
            for pipeline in chain.pipelines:
                tokens = [token for stage in pipeline for token in stage]
                text = " ".join(map(text_of, tokens))
                if not may_fail and "PATH" not in text and not text.startswith("!"):
                    for token in tokens:
                        for name in words_of(token, [])[:1]:
                            if _BARE_NAME.fullmatch(name) and name not in BUILTINS:
                                yield check, name
                if _CHANGES_WHAT_FOLLOWS.search(text):
                    return


def require(repo: Repository, checks: Sequence[Check], prose: str, target: Target | None) -> None:
    """`prose` says what the work is. With no `target`, setup is tried on the main checkout's."""
    settings = repo.settings()
    if settings.temporal:  # The checks run on other machines.
        return
    missing = {name: check for check, name in needed(checks) if not shutil.which(name)}
    has_setup = bool(settings.worktree.create)
    if has_setup or _path_leads_into(repo.world.root):
        missing = {name: check for name, check in missing.items() if not _names(prose, name)}
    if missing and has_setup:
        lacking = _lacking_after_setup(repo, list(missing), target)
        missing = {name: check for name, check in missing.items() if name in lacking}
    for name, check in missing.items():
        if check.hidden:
            message = f"{check.name}, which is hidden, needs a program that is not on PATH"
        else:
            message = f"{check.name} needs {name}, which is not on PATH"
        hint = (
            "install it, or have the setting `worktree.create` do so;"
            " name the project's own programs by path, as in ./bin/tool"
        )
        raise Refused("missing-program", f"{message} after setup, so no work could pass", hint)


def _names(prose: str, program: str) -> bool:
    """Work whose terms speak of a program may be meant to make it, or to have setup install it."""
    return bool(re.search(rf"(?<![\w-]){re.escape(program)}(?![\w-])", prose))


def _path_leads_into(root: Path) -> bool:
    return any((root / entry).is_relative_to(root) for entry in os.get_exec_path())


def _lacking_after_setup(repo: Repository, names: list[str], target: Target | None) -> list[str]:
    commit = repo.git("rev-parse", "HEAD")
    if target:
        commit = repo.tip(target)
    script = f'for name in {shlex.join(names)}; do command -v "$name" || echo "no $name"; done'
    done = execute(CheckContext(repo.world, repo.settings()), Check("programs", script), commit)
    return [name for name in names if f"no {name}" in done.output.splitlines()]
