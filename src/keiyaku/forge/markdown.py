"""Somebody's words as Markdown on which no forge acts.

Code is treated like all other text, since the forges do not agree on where code begins and ends.
"""

from markdown_it import MarkdownIt

from keiyaku.forge.plain_text import BREAK, defused
from keiyaku.system.patterns import lazy_pattern

# A break goes at the end of each match.
_QUICK_ACTION = r"^[ \t]*(?=/[\w-]+(?![\w/-]))"
_ACTIVE = (
    _QUICK_ACTION,
    r"[#!](?=[0-9])",  # Any reference, since a server may have closing keywords of its own.
    r"G[HL]\\?-(?=[0-9])",
    r"/(?:issues|pulls?|work_items|merge_requests)\\?/(?=[^\s\u200b])",
    r"<(?=[a-z/!?])",  # HTML, and so our marks too.
    r"&(?=#?\w+;|#\u200b)",  # An entity could spell any of the others.
    r"!(?=\[)",  # An image.
    r"\](?=[(:])",  # A link hides its address, and a definition all of its text.
    r"\[(?=\[)",  # A wiki's link can be an image too.
    r"(?:```|~~~)[ \t]*(?=[a-z{])",  # A fence's language can make a diagram or a suggestion of it.
    r"\$(?=\$)",  # These open a block that would take in whatever follows.
    r"^[ \t]*(?=>>>)",
)
_ALL_THAT_IS_ACTIVE = lazy_pattern("(?im)" + "|".join(_ACTIVE))
_QUICK_ACTIONS = lazy_pattern(f"(?m){_QUICK_ACTION}")


def inert(text: str) -> str:
    """It mentions nobody, closes nothing, runs no quick action, loads no image and holds no HTML.

    Lists, emphasis, tables and code keep their form, and a bare address is still a link.
    """
    return with_fence_closed(_ALL_THAT_IS_ACTIVE.sub(rf"\g<0>{BREAK}", defused(text)))


def without_quick_actions(text: str) -> str:
    """GitLab takes a line such as `/merge` for an order from whoever posts it."""
    return _QUICK_ACTIONS.sub(rf"\g<0>{BREAK}", text)


def with_fence_closed(text: str) -> str:
    """A fence that is left open would make code of all that follows the text."""
    if "```" not in text and "~~~" not in text:
        return text
    last = MarkdownIt("commonmark").disable("inline").parse(f"{text}\n\nafter")[-1]
    if last.type == "fence":
        return f"{text}\n{last.markup}"
    return text


def quoted(text: str) -> str:
    """Inert, and in a block quote, so that a heading in it cannot pass for one of ours."""
    return "\n".join(f"> {line}".rstrip() for line in inert(text.strip()).split("\n"))
