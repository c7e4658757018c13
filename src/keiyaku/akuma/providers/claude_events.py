"""Claude Code's messages, in Keiyaku's vocabulary."""

import json
import re
from collections.abc import Iterator

from claude_agent_sdk import (
    AssistantMessage,
    Message,
    ResultMessage,
    SystemMessage,
    TextBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)

from keiyaku.akuma import events
from keiyaku.akuma.events import Conversation, Event, Failure, Outcome

EDITORS = {"Edit", "MultiEdit", "Write", "NotebookEdit"}
SUBJECTS = ("file_path", "notebook_path", "pattern", "url", "query", "description")
INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
FAILURES: dict[str | int | None, Failure] = {
    "authentication_failed": "login",
    "billing_error": "billing",
    "rate_limit": "usage-limit",
    401: "login",
    402: "billing",
    429: "usage-limit",
}


class Translator:
    def __init__(self, conversation: Conversation | None) -> None:
        # Killed before it took any prompt, Claude Code may have saved nothing to resume.
        self.conversation = conversation if conversation and conversation.notes else None
        self.awaited: set[str] = set()  # prompts that the agent has not echoed yet
        self.started = False
        self.interrupted = False
        self._prompted = False
        self._calls: dict[str, ToolUseBlock] = {}
        self._last: AssistantMessage | None = None

    def translate(self, message: Message) -> Iterator[Event]:
        match message:
            case SystemMessage(subtype="init"):
                self.started = True
                notes = self.conversation.notes if self.conversation else {}
                self.conversation = Conversation(message.data["session_id"], notes)
                yield self.conversation
            case UserMessage(uuid=str(prompt)) if prompt in self.awaited:
                self.awaited.remove(prompt)
                self._prompted = True
                if self.conversation and not self.conversation.notes:
                    self.conversation = Conversation(self.conversation.id, {"cost_usd": 0.0})
                    yield self.conversation
                yield events.Acknowledged(prompt)
            case UserMessage(content=list(blocks)):
                for block in blocks:
                    if isinstance(block, ToolResultBlock) and block.tool_use_id in self._calls:
                        yield _tool_event(self._calls.pop(block.tool_use_id), block, message)
            case AssistantMessage():
                yield from self._said(message)
            case ResultMessage():
                yield from self._spent(message)
                # A finished background task starts a turn of its own, which answers no prompt.
                if self._prompted or message.is_error:
                    yield self._outcome(message)
                self.interrupted, self._prompted, self._last = False, False, None

    def false_start(self, words: str) -> Outcome:
        if self.conversation is None:
            return Outcome("failed", f"Claude Code did not start: {words}", "start")
        hint = "If its conversation is lost, call a new worker."
        return Outcome("failed", f"Claude Code could not resume: {words}\n{hint}", "resume")

    def _said(self, message: AssistantMessage) -> Iterator[Event]:
        own = message.parent_tool_use_id is None  # not a subagent's
        if own:
            self._last = message
        for block in message.content:
            if isinstance(block, ToolUseBlock):
                self._calls[block.id] = block
            elif isinstance(block, TextBlock) and own and not message.error:
                yield events.Text(block.text)

    def _spent(self, result: ResultMessage) -> Iterator[Event]:
        if not self.started or self.conversation is None:
            return
        usage, cost = result.usage or {}, result.total_cost_usd
        if cost is not None:
            # The total runs on across resumes. It starts again if the agent died unsaved.
            before = self.conversation.notes.get("cost_usd", 0.0)
            self.conversation = Conversation(self.conversation.id, {"cost_usd": cost})
            yield self.conversation
            cost = cost - before if cost >= before else cost
        tokens = sum(usage.get(name) or 0 for name in INPUT_TOKENS)
        yield events.Usage(tokens, usage.get("output_tokens") or 0, cost)

    def _outcome(self, result: ResultMessage) -> Outcome:
        point = self._last.uuid if self._last else None
        if not result.is_error:  # `subtype` is "success" even when the model call failed
            value = result.structured_output
            text = result.result if value is None else json.dumps(value, ensure_ascii=False)
            return Outcome("answered", text or "", fork_point=point)
        if self.interrupted:
            return Outcome("interrupted", fork_point=point)
        if result.subtype == "error_max_structured_output_retries":
            return Outcome("answered", fork_point=point)  # with nothing: the validator's matter
        words = result.result or "\n".join(result.errors or [result.subtype])
        if not self.started:
            return self.false_start(words)
        named = FAILURES.get(self._last.error if self._last else None)
        failure = named or FAILURES.get(result.api_error_status, "model")
        if failure == "login":
            words += "\nLog in with `claude auth login`, or set ANTHROPIC_API_KEY."
        return Outcome("failed", words, failure)


def _tool_event(call: ToolUseBlock, result: ToolResultBlock, message: UserMessage) -> Event:
    if call.name == "Bash":
        output = _text(result)
        code = _exit_code(output, bool(result.is_error), message.tool_use_result)
        return events.Command(str(call.input.get("command", "")), code, output)
    subject = next((str(call.input[key]) for key in SUBJECTS if key in call.input), "")
    if call.name in EDITORS and not result.is_error:
        return events.FileChange(subject)
    return events.Tool(call.name, subject)


def _exit_code(output: str, failed: bool, details: object) -> int | None:
    if failed:
        found = re.match(r"Exit code (\d+)", output)
        return int(found[1]) if found else None
    # No error is not always 0: the command may still run, or be a `grep` that found nothing.
    doubts = ("backgroundTaskId", "interrupted", "returnCodeInterpretation")
    return 0 if isinstance(details, dict) and not any(map(details.get, doubts)) else None


def _text(result: ToolResultBlock) -> str:
    if isinstance(result.content, list):
        return "\n".join(part.get("text", "") for part in result.content)
    return result.content or ""
