"""A repository's template for pull requests: finding it, and putting our words into it."""

import io
import os
import re

from keiyaku.contract.terms.markdown import Outline
from keiyaku.errors import Refused
from keiyaku.git.commits import SYMLINK
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree
from keiyaku.system.text import printable, read_stream

_NAME = r"pull_request_template(\.md|\.txt|\.markdown)?"
# A directory and a file's name in any case. A folder of several templates has no default, except
# on GitLab.
_GITHUB = ((".github", _NAME), ("", _NAME), ("docs", _NAME))
_GITLAB = ((".gitlab/merge_request_templates", r"default\.md"),)
_GITEA = (("", _NAME), (".forgejo", _NAME), (".gitea", _NAME), (".github", _NAME))
_PLACES = {"github": _GITHUB, "gitlab": _GITLAB, "gitea": _GITEA}

# The words by which a heading asks for each part. The first heading that fits takes the part.
_FITTING = {
    "issue": r"(related|linked) (issues?|tickets?)|^(issues?|tickets?|closes|fixes|references)\b",
    "evidence": r"\b(tests?|testing|tested|verif\w+|validat\w+|evidence|proof|qa)\b",
    "objective": r"\b(summary|description|what|why|motivation|purpose|overview|context|goal)\b",
    "account": r"\b(changes|notes?|details|implementation|approach|solution)\b",
}
_ASKS_SOMETHING_ELSE = r"\b(checklist|check list|types?|kind|breaking|release|screenshots?)\b"
_BLANK_CLOSING_LINE = (
    r"(?im)^(?:[-*] )?(?:fix(?:e[sd])?|(?:close|resolve)[sd]?):? *#"
    r"(?: ?\([a-z _-]+\)| ?<[a-z _-]+>| ?\[[a-z _-]+\]|[a-z_-]+)?[ \t]*(?=$|<!--)"
)


def read(git: Git, commit: str, forge_kind: str) -> str:
    """The forge's own places come first. A mirror may well keep its template in another's."""
    tree = Tree(git, commit)
    for directory, pattern in (*_PLACES.get(forge_kind, ()), *_GITHUB, *_GITEA, *_GITLAB):
        for name, (mode, _) in tree.entries.directory(directory).items():
            if mode == SYMLINK or not re.fullmatch(pattern, name, re.IGNORECASE):
                continue
            path = f"{directory}/{name}".removeprefix("/")
            stored = tree.read(path)
            if stored:
                return _as_form(stored, path)
    return ""


def _as_form(stored: str, path: str) -> str:
    """A template that cannot be read keeps no work back, and the description says so."""
    try:
        text = read_stream(io.BytesIO(os.fsencode(stored)), path)
    except Refused as error:
        return printable(f"The template is left out ({error.message}).")
    return _without_front_matter(printable(text)).strip()


def _without_front_matter(text: str) -> str:
    """Gitea reads a template's name and labels there, and does not show them."""
    return re.sub(r"(?s)\A---+\n\w+:.*?\n---+(\n|\Z)", "", text)


def without_blank_closing_line(template: str) -> str:
    """Without a line such as `Fixes #`, which waits for an issue's number."""
    return re.sub(_BLANK_CLOSING_LINE, "", template)


def places(template: str) -> dict[str, int]:
    """For each part that a heading asks for, the line before which it goes."""
    outline = Outline(template)
    ends = [heading.start for heading in outline.headings[1:]] + [len(outline.lines)]
    found: dict[str, int] = {}
    for heading, end in zip(outline.headings, ends, strict=False):
        if re.search(_ASKS_SOMETHING_ELSE, heading.key):
            continue
        for part, words in _FITTING.items():
            if part not in found and re.search(words, heading.key):
                found[part] = end
                break
    return found
