"""Which variables a worker sees. They come from whoever wakes it, and are never stored."""

from collections.abc import Mapping

from keiyaku.akuma.model.variables import ACTOR_VARIABLE, CLAUDE_LEAD_VARIABLE
from keiyaku.git.run import outside_git

# Holds the id of the supervisor or job that started a process, so that strays can be found.
RUN_MARK = "KEIYAKU_RUN"

# An agent that finds these believes that it runs inside another agent's session.
SESSION_MARKERS = frozenset(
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


def inherited(caller: Mapping[str, str]) -> dict[str, str]:
    dropped = SESSION_MARKERS | {RUN_MARK, ACTOR_VARIABLE}
    env = {name: value for name, value in outside_git(caller).items() if name not in dropped}
    if caller.get("CLAUDECODE"):
        env[CLAUDE_LEAD_VARIABLE] = "1"
    return env
