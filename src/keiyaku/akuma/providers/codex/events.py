"""The notifications of Codex's app server, in Keiyaku's vocabulary."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from keiyaku.akuma.model import events
from keiyaku.akuma.model.events import Conversation, Event, Failure, Outcome
from keiyaku.akuma.providers.loose_json import Json

FAILURES: dict[str | int | None, Failure] = {
    "unauthorized": "login",
    "usageLimitExceeded": "usage-limit",
    "rateLimitExceeded": "usage-limit",
    "apiKeySpendLimitExceeded": "billing",
    "projectSpendLimitExceeded": "billing",
    "organizationSpendLimitExceeded": "billing",
    401: "login",
    402: "billing",
    429: "usage-limit",
}
# Codex files these under `usageLimitExceeded`, though no wait will lift them.
UNPAID = ("quota exceeded", "upgrade to plus", "out of credits", "spend cap")
FIXES = {
    "login": "Log in with `codex login`, or give the archetype an `apiKeyEnv`.",
    "billing": "Add credit to the account that pays, or raise its limit.",
}


class Translator:
    def __init__(self, conversation: Conversation | None) -> None:
        self.thread = ""
        self.model: str | None = None
        self.unacknowledged: set[str] = set()  # The ids of prompts that it has not echoed yet.
        # The failure to report when Codex is retrying a call that cannot succeed.
        self.futile_retry: Outcome | None = None
        self._totals: dict[str, int] = {}  # The tokens that each thread has used.
        if conversation:
            self._totals[conversation.id] = conversation.notes["tokens"]
        self._running: dict[str, Json] = {}
        self._turns: set[str] = set()
        self._answer = ""
        self._resets_at: float | None = None

    def translate(self, method: str, params: Json) -> Iterator[Event]:
        own = params.get("threadId") == self.thread  # Otherwise it is about a subagent.
        match method:
            case "turn/started":
                self._turns.add(params["turn"]["id"])
            case "item/started" if params["item"]["type"] in ("commandExecution", "fileChange"):
                self._running[params["item"]["id"]] = params["item"]
            case "item/completed":
                yield from self._completed(params["item"], own)
            case "thread/tokenUsage/updated":
                yield from self._spent(params, own)
            case "account/rateLimits/updated":
                self._resets_at = _reset(params["rateLimits"]) or self._resets_at
            case "error" if own and params["willRetry"]:
                failed = self._failure(params["error"])
                if failed.failure in FIXES:
                    self.futile_retry = failed
            case "turn/completed" if own:
                yield from self._ended(params["turn"])

    def action(self, request: Json) -> str:
        """What a request for approval would let Codex do."""
        command = request.get("command")
        if command:
            return f"run {_script(command)}"
        paths = _paths(self._running.get(request["itemId"], {}))
        if paths:
            return f"edit {', '.join(paths)}"
        return str(request.get("reason") or "act outside its sandbox")

    def _completed(self, item: Json, own: bool) -> Iterator[Event]:
        self._running.pop(item["id"], None)
        match item:
            case {"type": "userMessage", "clientId": prompt} if prompt in self.unacknowledged:
                self.unacknowledged.remove(prompt)
                # The thread is reported only now, because Codex cannot resume one with no turn.
                yield self._conversation()
                yield events.Acknowledged(prompt)
            case {"type": "agentMessage", "text": text} if own:
                if item.get("phase") != "commentary" or not self._answer:
                    self._answer = text
                yield events.Text(text)
            case {"type": "commandExecution", "status": status} if status != "declined":
                yield _command(item)
            case {"type": "fileChange", "status": "completed"}:
                yield from map(events.FileChange, _paths(item))
            case {"type": "mcpToolCall", "server": server, "tool": tool}:
                yield events.Tool(f"{server}.{tool}")
            case {"type": "webSearch" | "imageView" | "collabAgentToolCall" as kind}:
                yield events.Tool(kind, item.get("query") or item.get("path") or "")

    def _spent(self, params: Json, own: bool) -> Iterator[Event]:
        """Report new tokens. Codex repeats its last figures on a resume, and after a failure."""
        thread = params["threadId"]
        usage = params["tokenUsage"]
        total = usage["total"]["totalTokens"]
        before = self._totals.get(thread)
        self._totals[thread] = total
        if total == before or params["turnId"] not in self._turns:
            return
        last = usage["last"]
        yield events.Usage(
            last["inputTokens"],
            last["outputTokens"],
            cache_read_tokens=last.get("cachedInputTokens") or 0,
            cache_write_tokens=last.get("cacheWriteInputTokens") or 0,
            model=self.model,
        )
        if own:
            yield self._conversation()

    def _conversation(self) -> Conversation:
        return Conversation(self.thread, {"tokens": self._totals.get(self.thread, 0)})

    def _ended(self, turn: Json) -> Iterator[Event]:
        # Codex stops waiting for a command after some seconds, so a turn can end while one runs.
        for item in self._running.values():
            if "command" in item:
                yield _command(item)
        if turn["status"] == "completed":
            outcome = Outcome("answered", self._answer, fork_point=turn["id"])
        elif turn["status"] == "interrupted":
            outcome = self.futile_retry or Outcome("interrupted", fork_point=turn["id"])
        else:
            outcome = self._failure(turn["error"] or {"message": "Codex gave no reason"})
        self._running.clear()
        self._answer = ""
        self.futile_retry = None
        yield outcome

    def _failure(self, error: Json) -> Outcome:
        parts = [error["message"], error.get("additionalDetails")]
        words = "\n".join(part for part in parts if part)
        failure = FAILURES.get(_cause(error), "model")
        if failure == "usage-limit" and any(sign in words.lower() for sign in UNPAID):
            failure = "billing"
        resets_at = None
        if failure == "usage-limit":
            resets_at = self._resets_at
        words = f"{words}\n{FIXES.get(failure, '')}".strip()
        return Outcome("failed", words, failure, resets_at=resets_at)


def _cause(error: Json) -> str | int | None:
    """Codex gives either the error's name, or an object with one entry that holds a status."""
    info: Json | str | None = error.get("codexErrorInfo")
    if not isinstance(info, dict):
        return info
    details: Json = next(iter(info.values()), {})
    return details.get("httpStatusCode")


def _reset(limits: Json) -> float | None:
    """When the last of the windows that are used up opens again."""
    times = []
    for name in ("primary", "secondary"):
        window = limits.get(name)
        if window and window["usedPercent"] >= 100 and window.get("resetsAt"):
            times.append(float(window["resetsAt"]))
    return max(times, default=None)


def _command(item: Json) -> Event:
    output = item.get("aggregatedOutput") or ""
    return events.Command(_script(item["command"]), item.get("exitCode"), output)


def _script(command: str) -> str:
    """What the model wrote, without the shell that Codex puts round it."""
    with suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c" | "-lc", script] if Path(shell).name.endswith("sh"):
                return script
    return command


def _paths(item: Json) -> list[str]:
    paths = []
    for change in item.get("changes", []):
        paths += [change["path"], change["kind"].get("move_path")]
    return [path for path in paths if path]
