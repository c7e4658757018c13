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
from msgspec.structs import replace

from keiyaku.akuma.model import events
from keiyaku.akuma.model.events import Conversation, Event, Failure, Outcome
from keiyaku.akuma.providers.loose_json import first_text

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
BILLING_ADVICE = "Add credit to the account that pays, or raise its limit."


class Translator:
    def __init__(
        self, conversation: Conversation | None, fork_point: str | None, login_advice: str
    ) -> None:
        self._fixes = {"login": login_advice, "billing": BILLING_ADVICE}
        self.conversation: Conversation | None = None
        # A conversation gets notes once Claude Code has taken a prompt. If it was killed before
        # that, it may have saved nothing to resume.
        if conversation and conversation.notes:
            self.conversation = conversation
        self.fork_point = fork_point  # This is cleared once the fork has its own conversation.
        # The failure to report when Claude Code is retrying a call that cannot succeed.
        self.futile_retry: Outcome | None = None
        self.unacknowledged: set[str] = set()  # The ids of prompts that it has not echoed yet.
        self.started = False
        self.interrupted = False
        self._prompted = False
        self._blocked: Outcome | None = None
        self._session = ""
        self._resets_at: float | None = None
        self._call_model: str | None = None
        self._call_usage: dict[str, Any] = {}
        self._reported = events.Usage(0, 0)  # The tokens reported so far in this turn.
        self._calls: dict[str, ToolUseBlock] = {}
        self._last: AssistantMessage | None = None

    def translate(self, message: Message) -> Iterator[Event]:
        match message:
            case SystemMessage(subtype="init"):
                self.started = True
                self._session = message.data["session_id"]
                if not self.fork_point:
                    yield self._note({})
            case SystemMessage(subtype="api_retry"):
                self._retried(message.data)
            case SystemMessage(data={"prompt_submit_outcome": {"kind": "blocked_by_hook"} as said}):
                words = f"a hook of Claude Code's blocked the prompt: {said.get('reason', '')}"
                self._blocked = Outcome("failed", words, "start")
            case RateLimitEvent(rate_limit_info=limit):
                self._resets_at = None
                if limit.status == "rejected":
                    self._resets_at = limit.resets_at
            case StreamEvent(parent_tool_use_id=None):
                yield from self._streamed(message.event)
            case UserMessage(uuid=str(prompt)) if prompt in self.unacknowledged:
                self.unacknowledged.remove(prompt)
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
                yield from self._ended(message)

    def _ended(self, result: ResultMessage) -> Iterator[Event]:
        yield from self._spent(result)
        # A finished background task starts a turn of its own, which answers no prompt.
        if self._prompted or result.is_error:
            yield self._outcome(result)
        # A prompt that a hook blocked is never echoed, and gets no turn, so it fails here.
        if self._blocked:
            yield self._blocked
            self._blocked = None
        self.interrupted = False
        self.futile_retry = None
        self._prompted = False
        self._last = None
        self._reported = events.Usage(0, 0)

    def false_start(self, words: str) -> Outcome:
        if self.conversation is None:
            return Outcome("failed", f"Claude Code did not start: {words}", "start")
        hint = "If its conversation is lost, call a new worker."
        return Outcome("failed", f"Claude Code could not resume: {words}\n{hint}", "resume")

    @property
    def _notes(self) -> dict[str, Any]:
        if self.conversation is None:
            return {}
        return self.conversation.notes

    def _note(self, notes: dict[str, Any]) -> Conversation:
        self.conversation = Conversation(self._session, self._notes | notes)
        return self.conversation

    def _retried(self, retry: dict[str, Any]) -> None:
        """Allow the first retry, because that is how Claude Code takes up a refreshed login."""
        status = retry.get("error_status")
        error = retry.get("error")
        failure = FAILURES.get(error) or FAILURES.get(status)
        if failure in self._fixes and retry["attempt"] > 1:
            self.futile_retry = self._failed(f"API Error: {status} {error}", failure)

    def _streamed(self, event: dict[str, Any]) -> Iterator[Event]:
        """Report tokens as each model call ends. Their cost comes only at the end of the turn."""
        if event["type"] == "message_start":
            self._call_usage = event["message"].get("usage") or {}
            self._call_model = event["message"].get("model")
        elif event["type"] == "message_delta":
            counts = event.get("usage") or {}
            self._call_usage |= {name: count for name, count in counts.items() if count}
        elif event["type"] == "message_stop":
            usage = _tokens(self._call_usage)
            self._reported = events.Usage(
                self._reported.input_tokens + usage.input_tokens,
                self._reported.output_tokens + usage.output_tokens,
            )
            yield replace(usage, model=self._call_model, cost_follows=True)

    def _said(self, message: AssistantMessage) -> Iterator[Event]:
        own = message.parent_tool_use_id is None  # Otherwise a subagent said it.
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
            if cost >= before:
                cost -= before
        total = _tokens(result.usage or {})
        yield events.Usage(
            max(0, total.input_tokens - self._reported.input_tokens),
            max(0, total.output_tokens - self._reported.output_tokens),
            cost,
        )

    def _outcome(self, result: ResultMessage) -> Outcome:
        point = None
        last_error = None
        if self._last:
            point = self._last.uuid
            last_error = self._last.error
        if not result.is_error:  # `subtype` is "success" even when the model call failed.
            text = result.result or ""
            if result.structured_output is not None:
                text = json.dumps(result.structured_output, ensure_ascii=False)
            return Outcome("answered", text, fork_point=point)
        if self.futile_retry:
            return self.futile_retry
        if result.subtype == "error_max_budget_usd":
            return Outcome("failed", "\n".join(result.errors or []), "budget", point)
        if self.interrupted:
            return Outcome("interrupted", fork_point=point)
        if result.subtype == "error_max_structured_output_retries":
            # The answer is empty, and the supervisor's check of the schema will reject it.
            return Outcome("answered", fork_point=point)
        words = result.result or "\n".join(result.errors or [result.subtype])
        if not self.started:
            return self.false_start(words)
        failure = FAILURES.get(last_error) or FAILURES.get(result.api_error_status, "model")
        return self._failed(words, failure)

    def _failed(self, words: str, failure: Failure) -> Outcome:
        resets_at = None
        if failure == "usage-limit":
            resets_at = self._resets_at
        words = f"{words}\n{self._fixes.get(failure, '')}".strip()
        return Outcome("failed", words, failure, resets_at=resets_at)


def action(tool: str, arguments: dict[str, Any]) -> str:
    """What a request for permission would let Claude Code do."""
    if tool == "Bash":
        return f"run {arguments.get('command')}"
    if tool in EDITORS:
        return f"edit {_subject(arguments)}"
    return f"use {tool} {json.dumps(arguments, ensure_ascii=False)}"


def _subject(arguments: dict[str, Any]) -> str:
    return first_text(arguments, SUBJECTS)


def _tokens(usage: dict[str, Any]) -> events.Usage:
    read = sum(usage.get(name) or 0 for name in INPUT_TOKENS)
    return events.Usage(
        read,
        usage.get("output_tokens") or 0,
        cache_read_tokens=usage.get("cache_read_input_tokens") or 0,
        cache_write_tokens=usage.get("cache_creation_input_tokens") or 0,
    )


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
        if found is None:
            return None
        return int(found[1])
    # Success is not always exit code 0: the command may still be running, or it may be a `grep`
    # that found nothing.
    doubts = ("backgroundTaskId", "interrupted", "returnCodeInterpretation")
    if not isinstance(details, dict) or any(details.get(doubt) for doubt in doubts):
        return None
    return 0


def _text(result: ToolResultBlock) -> str:
    if isinstance(result.content, list):
        return "\n".join(part.get("text", "") for part in result.content)
    return result.content or ""
