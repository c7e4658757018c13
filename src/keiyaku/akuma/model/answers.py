"""What Keiyaku reads out of a worker's answer."""


def blocked_reason(answer: str) -> str | None:
    """Why the worker gave up, if the last line of its answer says that it did."""
    last = (answer.rstrip("` \t\r\n").splitlines() or [""])[-1].strip(" *_`>")
    if not last.startswith("BLOCKED:"):
        return None
    return last.removeprefix("BLOCKED:").strip(" *_") or "it gave no reason"
