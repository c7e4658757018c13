"""What Keiyaku reads out of a worker's answer."""

MARKS = ("BLOCKED:", "QUESTION:")
REMARKS = ("CAVEAT:", "FOLLOW-UP:")
ORNAMENT = " \t*_`>#"  # Models like to wrap such a line in Markdown.


def blocked_reason(answer: str) -> str | None:
    """What the worker asks, or why it gave up: all that follows a line's opening mark."""
    lines = answer.rstrip("` \t\r\n").splitlines()
    start = _marked_line(lines)
    if start is None:
        return None
    first = lines[start].strip().lstrip(ORNAMENT).partition(":")[2].lstrip(" *_")
    if lines[start].lstrip().startswith(("*", "_", "`")):
        first = first.rstrip(ORNAMENT)
    rest = answer.splitlines()[start + 1 :]
    if sum(map(_is_fence, lines[:start])) % 2:  # The fence around it closes at the end.
        rest = lines[start + 1 :]
    kept = [line for line in rest if not line.lstrip(f"{ORNAMENT}-").startswith(REMARKS)]
    return "\n".join([first, *kept]).strip() or "it gave no reason"


def _marked_line(lines: list[str]) -> int | None:
    """A mark in a fence is quoted output, unless the answer ends with that fence."""
    in_fence = False
    quoted = None
    for number, line in enumerate(lines):
        if _is_fence(line):
            in_fence = not in_fence
            quoted = None
        elif line.lstrip(ORNAMENT).startswith(MARKS):
            if not in_fence:
                return number
            quoted = number
    return quoted


def _is_fence(line: str) -> bool:
    return line.lstrip().startswith("```") and line.count("```") == 1
