"""Claude Code, through claude-agent-sdk."""

from importlib.util import find_spec
from pathlib import Path

from keiyaku.akuma.providers.base import Agent, Capabilities, Emit, Launcher, Setup
from keiyaku.akuma.providers.programs import find_command, which
from keiyaku.akuma.records import Archetype
from keiyaku.errors import Refused


class ClaudeProvider:
    capabilities = Capabilities(steer=True, native_schema=True, reports_cost=True, readonly=True)

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        sdk = find_spec("claude_agent_sdk")
        if sdk is None or sdk.origin is None:
            message = "the claude provider needs claude-agent-sdk, which is not installed"
            raise Refused("agent-missing", message, "pip install 'keiyaku[claude]'")
        if archetype.command:
            return find_command(archetype, workdir)
        bundled = Path(sdk.origin).parent / "_bundled" / "claude"
        if program := str(bundled) if bundled.is_file() else which("claude", archetype):
            return (program,)
        hint = "npm install -g @anthropic-ai/claude-code"
        raise Refused("agent-missing", "Claude Code is not installed", hint)

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> Agent:
        from keiyaku.akuma.providers.claude_session import ClaudeAgent

        return ClaudeAgent(setup, launcher, emit)


provider = ClaudeProvider()
