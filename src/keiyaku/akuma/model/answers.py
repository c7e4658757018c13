"""What Keiyaku reads out of a worker's answer."""


def blocked_reason(answer: str) -> str | None:
    """Why the worker gave up, if the last line of its answer says that it did."""
    lines = answer.rstrip("` \t\r\n").splitlines()
    if not lines:
        return None
    last = lines[-1].strip(" *_`>")  # Models like to wrap the line in Markdown.
    if not last.startswith("BLOCKED:"):
        return None
    return last.removeprefix("BLOCKED:").strip(" *_") or "it gave no reason"
