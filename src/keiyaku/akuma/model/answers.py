"""What Keiyaku reads out of a worker's answer."""

from keiyaku.system.patterns import lazy_pattern

MARKS = ("BLOCKED:", "QUESTION:")
REMARKS = ("CAVEAT:", "FOLLOW-UP:")
ORNAMENT = " \t*_`>#"  # Models like to wrap such a line in Markdown.

# What a report has after a mark to say that there is nothing, and what a brief has there.
_NOTHING = lazy_pattern(
    r"(?i)[\s*_`(-]*(<reason|(no|none|nothing|n/a|not blocked|no (blocker|question)s?)"
    r"[*_`)]*([.,;!—]|$| [(-]| —))"
)
_ASKS = lazy_pattern(r"(?m)[?\uff1f][*_`\"')]*(\s|$)|\uff1f|^\s*([-*•]|\(?\w[.)]) ")


def blocked_reason(answer: str) -> str | None:
    """What the worker asks, or why it gave up: all that follows a line's opening mark.

    A report may have such a line in its middle. So where more prose follows, the mark counts only
    if a question or a list of choices comes with it.
    """
    lines = answer.rstrip("` \t\r\n").splitlines()
    for start in _marked_lines(lines):
        first = lines[start].strip().lstrip(ORNAMENT).partition(":")[2].lstrip(" *_")
        if lines[start].lstrip().startswith(("*", "_", "`")):
            first = first.rstrip(ORNAMENT)
        rest = answer.splitlines()[start + 1 :]
        if sum(map(_is_fence, lines[:start])) % 2:  # The fence around it closes at the end.
            rest = lines[start + 1 :]
        kept = [line for line in rest if not line.lstrip(f"{ORNAMENT}-").startswith(REMARKS)]
        gives_up = start == len(lines) - 1 and lines[start].lstrip(ORNAMENT).startswith(MARKS[0])
        is_quoted = lines[start].lstrip().startswith(">")
        if gives_up or (not is_quoted and _is_meant([first, *kept])):
            return "\n".join([first, *kept]).strip() or "it gave no reason"
    return None


def _is_meant(passage: list[str]) -> bool:
    prose = []
    in_fence = False
    for line in passage:
        if _is_fence(line):
            in_fence = not in_fence
        elif line.strip() and not in_fence:
            prose.append(line.rstrip())
    if prose and _NOTHING.match(prose[0]):
        return False
    return len(prose) <= 1 or bool(_ASKS.search("\n".join(prose)))


def _marked_lines(lines: list[str]) -> list[int]:
    """A mark in a fence is quoted output, unless the answer ends with that fence."""
    in_fence = False
    marked: list[int] = []
    quoted: list[int] = []
    for number, line in enumerate(lines):
        if _is_fence(line):
            in_fence = not in_fence
            quoted = []
        elif not line.lstrip(ORNAMENT).startswith(MARKS):
            continue
        elif in_fence:
            quoted = [number]
        else:
            marked.append(number)
    return marked + quoted


def _is_fence(line: str) -> bool:
    return line.lstrip().startswith("```") and line.count("```") == 1
