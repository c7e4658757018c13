"""Which variables a worker sees. They come from whoever wakes it, and are never stored."""

from collections.abc import Mapping

RUN_MARK = "KEIYAKU_RUN"

# An agent that finds these believes that it runs inside another agent's session.
HOST_MARKERS = frozenset(
    {
        "CLAUDECODE",
        "CLAUDE_AGENT_SDK_VERSION",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_SSE_PORT",
        "CLAUDE_PROJECT_DIR",
        "CODEX_SANDBOX",
        "CODEX_SANDBOX_NETWORK_DISABLED",
        "CODEX_THREAD_ID",
    }
)
# Set by a git hook, these would aim the worker's git at the caller's repository.
GIT_LOCATIONS = frozenset({"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"})


def inherited(caller: Mapping[str, str]) -> dict[str, str]:
    dropped = HOST_MARKERS | GIT_LOCATIONS | {RUN_MARK}
    return {name: value for name, value in caller.items() if name not in dropped}
