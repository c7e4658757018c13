"""Claude Code's messages, in Keiyaku's vocabulary."""

import json
import re
from collections.abc import Iterator
from typing import Any

from claude_agent_sdk import (
    AssistantMessage,
    Message,
    RateLimitEvent,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    TextBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)

from keiyaku.akuma.model import events
from keiyaku.akuma.model.events import Conversation, Event, Failure, Outcome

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
FIXES = {
    "login": "Log in with `claude auth login`, or set ANTHROPIC_API_KEY.",
    "billing": "Add credit to the account that pays, or raise its limit.",
}


class Translator:
    def __init__(self, conversation: Conversation | None, fork_point: str | None) -> None:
        # Killed before it took any prompt, Claude Code may have saved nothing to resume.
        self.conversation = conversation if conversation and conversation.notes else None
        self.fork_point = fork_point  # until the fork has a conversation of its own
        self.hopeless: Outcome | None = None  # set when Claude Code retries and should not
        self.awaited: set[str] = set()  # prompts that the agent has not echoed yet
        self.started = False
        self.interrupted = False
        self._prompted = False
        self._blocked: Outcome | None = None
        self._session = ""
        self._resets_at: float | None = None
        self._call_usage: dict[str, Any] = {}
        self._counted = (0, 0)  # this turn's tokens that have been reported
        self._calls: dict[str, ToolUseBlock] = {}
        self._last: AssistantMessage | None = None

    def translate(self, message: Message) -> Iterator[Event]:
        match message:
            case SystemMessage(subtype="init"):
                self.started, self._session = True, message.data["session_id"]
                if not self.fork_point:
                    yield self._note({})
            case SystemMessage(subtype="api_retry"):
                self._retried(message.data)
            case SystemMessage(data={"prompt_submit_outcome": {"kind": "blocked_by_hook"} as said}):
                words = f"a hook of Claude Code's blocked the prompt: {said.get('reason', '')}"
                self._blocked = Outcome("failed", words, "start")
            case RateLimitEvent(rate_limit_info=limit):
                self._resets_at = limit.resets_at if limit.status == "rejected" else None
            case StreamEvent(parent_tool_use_id=None):
                yield from self._streamed(message.event)
            case UserMessage(uuid=str(prompt)) if prompt in self.awaited:
                self.awaited.remove(prompt)
                self._prompted = True
                if self.fork_point or not self._notes:
                    self.fork_point = None
                    yield self._note({"cost_usd": 0.0} | self._notes)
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
                if self._blocked:  # Its prompt is never echoed, and no turn of its own follows.
                    yield self._blocked
                    self._blocked = None
                self.interrupted, self._prompted, self._last = False, False, None
                self.hopeless, self._counted = None, (0, 0)

    def false_start(self, words: str) -> Outcome:
        if self.conversation is None:
            return Outcome("failed", f"Claude Code did not start: {words}", "start")
        hint = "If its conversation is lost, call a new worker."
        return Outcome("failed", f"Claude Code could not resume: {words}\n{hint}", "resume")

    @property
    def _notes(self) -> dict[str, Any]:
        return self.conversation.notes if self.conversation else {}

    def _note(self, notes: dict[str, Any]) -> Conversation:
        self.conversation = Conversation(self._session, self._notes | notes)
        return self.conversation

    def _retried(self, retry: dict[str, Any]) -> None:
        """The first retry stands: that is how Claude Code takes up a refreshed login."""
        status, error = retry.get("error_status"), retry.get("error")
        failure = FAILURES.get(error) or FAILURES.get(status)
        if failure in FIXES and retry["attempt"] > 1:
            self.hopeless = self._failed(f"API Error: {status} {error}", failure)

    def _streamed(self, event: dict[str, Any]) -> Iterator[Event]:
        """Tokens as each model call ends. Their cost is told only at the end of the turn."""
        if event["type"] == "message_start":
            self._call_usage = event["message"].get("usage") or {}
        elif event["type"] == "message_delta":
            self._call_usage |= {k: n for k, n in (event.get("usage") or {}).items() if n}
        elif event["type"] == "message_stop":
            read, written = _tokens(self._call_usage)
            self._counted = (self._counted[0] + read, self._counted[1] + written)
            yield events.Usage(read, written)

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
        if not self.started or self.fork_point:
            return
        cost = result.total_cost_usd
        if cost is not None:
            # The total runs on across resumes. It starts again if the agent died unsaved.
            before = self._notes.get("cost_usd", 0.0)
            yield self._note({"cost_usd": cost})
            cost = cost - before if cost >= before else cost
        read, written = _tokens(result.usage or {})
        yield events.Usage(
            max(0, read - self._counted[0]), max(0, written - self._counted[1]), cost
        )

    def _outcome(self, result: ResultMessage) -> Outcome:
        point = self._last.uuid if self._last else None
        if not result.is_error:  # `subtype` is "success" even when the model call failed
            value = result.structured_output
            text = result.result if value is None else json.dumps(value, ensure_ascii=False)
            return Outcome("answered", text or "", fork_point=point)
        if self.hopeless:
            return self.hopeless
        if result.subtype == "error_max_budget_usd":
            return Outcome("failed", "\n".join(result.errors or []), "budget", point)
        if self.interrupted:
            return Outcome("interrupted", fork_point=point)
        if result.subtype == "error_max_structured_output_retries":
            return Outcome("answered", fork_point=point)  # with nothing: the validator's matter
        words = result.result or "\n".join(result.errors or [result.subtype])
        if not self.started:
            return self.false_start(words)
        named = FAILURES.get(self._last.error if self._last else None)
        return self._failed(words, named or FAILURES.get(result.api_error_status, "model"))

    def _failed(self, words: str, failure: Failure) -> Outcome:
        resets_at = self._resets_at if failure == "usage-limit" else None
        words = f"{words}\n{FIXES.get(failure, '')}".strip()
        return Outcome("failed", words, failure, resets_at=resets_at)


def action(tool: str, arguments: dict[str, Any]) -> str:
    """What a request for permission would let Claude Code do."""
    if tool == "Bash":
        return f"run {arguments.get('command')}"
    if tool in EDITORS:
        return f"edit {_subject(arguments)}"
    return f"use {tool} {json.dumps(arguments, ensure_ascii=False)}"


def _subject(arguments: dict[str, Any]) -> str:
    return next((str(arguments[key]) for key in SUBJECTS if key in arguments), "")


def _tokens(usage: dict[str, Any]) -> tuple[int, int]:
    return sum(usage.get(name) or 0 for name in INPUT_TOKENS), usage.get("output_tokens") or 0


def _tool_event(call: ToolUseBlock, result: ToolResultBlock, message: UserMessage) -> Event:
    if call.name == "Bash":
        output = _text(result)
        code = _exit_code(output, bool(result.is_error), message.tool_use_result)
        return events.Command(str(call.input.get("command", "")), code, output)
    subject = _subject(call.input)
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
