"""The files of a checkout that the user's own git, shell, editor and agents run unasked."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from keiyaku.system.patterns import lazy_pattern

_GIT = r"""
    \.git \.husky \.githooks \.lfsconfig \.pre-commit-config\.ya?ml \.?prek\.toml \.overcommit\.yml
    \.?lefthook(-local)?(\.(ya?ml|toml|jsonc?))? \.huskyrc.* \.lintstagedrc.*
    lint-staged\.config\..*
"""
_SHELL = r"""
    \.envrc(\..*)? \.direnv \.autoenv.* \.?mise(\..*)?\.toml \.mise \.?mise-tasks \.rtx\.toml
    \.tool-versions \.venv \.rvmrc
"""
_EDITORS = r"""
    \.vscode .*\.code-workspace \.idea \.zed \.helix \.devcontainer(\.json)? \.dir-locals(-2)?\.el
    \.exrc \.nvimrc \.nvim\.lua \.lazy\.lua \.l?vimrc
"""
_AGENTS = r"""
    \.claude \.mcp\.json \.codex \.agents \.gemini \.pi \.opencode opencode\.jsonc? \.cursor
    \.windsurf \.continue \.cline(rules)? \.roo \.kiro \.qwen \.amazonq \.factory \.goose
    \.aider\.conf\.yml \.?crush\.json
"""
_KEIYAKU = r"\.worktreeinclude"
_ALL = f"{_GIT} {_SHELL} {_EDITORS} {_AGENTS} {_KEIYAKU}"
_NAME = lazy_pattern("|".join(_ALL.split()), re.IGNORECASE)
_TWO_NAMES = lazy_pattern(
    r"\.config/(mise|lefthook).*|mise/(config.*\.toml|conf\.d|tasks)|\.github/hooks", re.IGNORECASE
)


def among(names: Iterable[str]) -> set[str]:
    """Of these paths and the directories above them, those that a program of the user's obeys."""
    paths = set()
    for name in names:
        name = name.removesuffix("/")
        while name and name not in paths:
            paths.add(name)
            name = name.rpartition("/")[0]
    found = set()
    for path in paths:
        parent, _, leaf = path.rpartition("/")
        last_two = f"{parent.rpartition('/')[2]}/{leaf}"
        if _NAME.fullmatch(leaf) or _TWO_NAMES.fullmatch(last_two):
            found.add(path)
    return found - {".git"}  # The checkout's own has rules of its own.


def waits_to_be_used(root: Path, name: str) -> bool:
    """Whether it is a repository or an environment, which runs nothing until somebody uses it."""
    if name.rpartition("/")[2] in (".git", ".venv"):
        return True
    # A `pyvenv.cfg` in `.vscode` does not keep an editor from obeying that directory.
    return not among([name]) and any(installs(root, [name]))


def installs(root: Path, untracked: Iterable[str]) -> Iterator[str]:
    """Of these entries, the ones that hold programs which shells and editors start."""
    for name in untracked:
        # The links in `node_modules/.bin` lead into the packages, so all of it counts.
        is_npms = name.rpartition("/")[2] == "node_modules"
        marks = [root / name / mark for mark in ("pyvenv.cfg", "conda-meta")]
        if is_npms or any(map(os.path.lexists, marks)):
            yield name
