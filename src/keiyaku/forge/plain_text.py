"""Somebody's words in a commit message or a title, made so that a forge does not act on them.

GitLab and Gitea look for closing keywords in the raw text, where quotes and fences protect nothing.
So a space of no width goes inside whatever a forge would act on, and the words read as they did.
"""

from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import printable

BREAK = "\u200b"

# The default keywords of all three forges, with Gitea's for opening an issue again.
_KEYWORD = r"(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?"
_KEYWORD += r"|reopen(?:s|ed)?)"
_HAS_KEYWORD = lazy_pattern(rf"(?i){_KEYWORD}[^a-z]")
_ENDS_IN_KEYWORD = lazy_pattern(rf"(?i){_KEYWORD}[\W_]{{0,20}}$")
_FILLER = lazy_pattern(r"(?i)[\W_]*(?:issues?[\W_]*)?")
_WORDS = lazy_pattern(r"(\s+)")
# As in #1, o/r#1, !1, GH-1, JIRA-1, [issue:1] and a URL, which may be percent-encoded.
_IN_A_REFERENCE = lazy_pattern(r"(?<=[#!/:-])(?=[0-9%+])")
# An e-mail address is no mention.
_IN_A_MENTION = lazy_pattern(r"(?<=@)(?<![A-Za-z0-9]@)(?=[^\s\u200b])(?!users\.noreply\.)")
_IN_A_SKIP_OF_CI = lazy_pattern(
    r"(?i)(?<=\[)(?=(?:skip|no)[ _-](?:ci|actions)\]|(?:ci|actions)[ _-]skip\])"
    r"|(?<=skip-)(?=checks)"
)


def defused(text: str) -> str:
    """It mentions nobody, closes no issue and turns no CI off. A mere reference still links."""
    text = _IN_A_MENTION.sub(BREAK, printable(text))
    return _closing_nothing(_IN_A_SKIP_OF_CI.sub(BREAK, text))


def _closing_nothing(text: str) -> str:
    pieces = []
    follows_keyword = False
    for piece in _WORDS.split(text):
        if follows_keyword or _HAS_KEYWORD.search(piece):
            pieces.append(_IN_A_REFERENCE.sub(BREAK, piece))
        else:
            pieces.append(piece)
        if not _FILLER.fullmatch(piece):
            follows_keyword = bool(_ENDS_IN_KEYWORD.search(piece))
    return "".join(pieces)
