"""One call to a model, at exactly the endpoint that the archetype names."""

import os
import re
import time
from collections.abc import Sequence
from typing import Any

import openai
from msgspec.structs import replace

from keiyaku.akuma.model.events import Outcome, Usage
from keiyaku.akuma.providers import classify_failure
from keiyaku.akuma.providers.builtin.memory import Message, tokens_in
from keiyaku.system.patterns import lazy_pattern

SILENCE_SECONDS = 600  # A local model may take minutes over a long prompt.
CUT_SHORT = {"length": "its length limit", "content_filter": "a filter", None: "a broken stream"}
TOO_LONG = lazy_pattern(
    r"(?i)context.(length|size|window)|(prompt|input) is too long|request (entity )?too large"
)


class Reply:
    """A message, put together from the pieces in which it is streamed."""

    def __init__(self) -> None:
        self.message: Message = {"role": "assistant", "content": ""}
        self.usage = Usage(0, 0)
        self._ending: str | None = None
        self._refusal = ""
        self._calls: dict[object, Message] = {}

    @property
    def fault(self) -> str | None:
        """Why the reply is unusable. If tool calls were cut short, the loop corrects the model."""
        if self._refusal:
            return f"the model refused: {self._refusal}"
        if self._ending in CUT_SHORT and not self._calls:
            return f"the model's reply was cut short by {CUT_SHORT[self._ending]}"
        return None

    def take(self, chunk: Message) -> None:
        counts = chunk.get("usage")
        if counts:
            details = counts.get("prompt_tokens_details") or {}
            self.usage = Usage(
                counts.get("prompt_tokens", 0),
                counts.get("completion_tokens", 0),
                cache_read_tokens=details.get("cached_tokens") or 0,
            )
        for choice in chunk.get("choices", ()):
            self._ending = choice.get("finish_reason") or self._ending
            delta = choice.get("delta", {})
            self._refusal += delta.get("refusal", "")
            # The reasoning is kept because some servers want it back in the next request.
            for key in ("content", "reasoning_content"):
                text = delta.get(key)
                if text:
                    self.message[key] = self.message.get(key, "") + text
            for part in delta.get("tool_calls", ()):
                self._take_call(part)

    def _take_call(self, part: Message) -> None:
        # Some servers give no index, or the same one to every call. A new id is a new call.
        index = part.get("index")
        call_id = part.get("id")
        call = self._calls.get(index)
        if call is None or (call_id and call_id != call["id"]):
            function = {"name": "", "arguments": ""}
            call = {"id": call_id or os.urandom(6).hex(), "type": "function", "function": function}
            self._calls[index] = call
            self.message.setdefault("tool_calls", []).append(call)
        for key in ("name", "arguments"):
            call["function"][key] += part.get("function", {}).get(key, "")
        if "extra_content" in part:  # Gemini's signature, which it insists on having back.
            call["extra_content"] = part["extra_content"]


class Model:
    def __init__(self, url: str, name: str, key: str | None, effort: str | None = None) -> None:
        self._options: dict[str, Any] = {"model": name}
        if effort:
            self._options["reasoning_effort"] = effort
        # No proxy or redirect may take a request to another address.
        http = openai.DefaultHttpxClient(trust_env=False, follow_redirects=False)
        headers = _without_openai_headers()
        self._client = openai.OpenAI(
            base_url=url,
            api_key=key or "none",
            http_client=http,
            timeout=SILENCE_SECONDS,
            default_headers=headers | {"Authorization": f"Bearer {key or 'none'}"},
        )

    def complete(self, messages: Sequence[Message], tools: Sequence[Message] = ()) -> Reply:
        request: dict[str, Any] = self._options | {"messages": messages}
        if tools:
            request["tools"] = tools
        reply = Reply()
        create = self._client.chat.completions.create
        for chunk in create(**request, stream=True, stream_options={"include_usage": True}):
            reply.take(chunk.to_dict(exclude_none=True, warnings=False))
        if reply.usage == Usage(0, 0):  # A server that counts nothing must not escape a budget.
            reply.usage = Usage(tokens_in(request), tokens_in(reply.message))
        return reply


def _without_openai_headers() -> dict[str, Any]:
    """Cancel the headers that the library takes from the environment, which are for OpenAI."""
    custom = re.findall(r"(?m)^\s*([^:\n]+?)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""))
    names = ["OpenAI-Organization", "OpenAI-Project", *custom]
    return {name: openai.omit for name in names if name.lower() != "authorization"}


def is_too_long(error: openai.OpenAIError) -> bool:
    return bool(TOO_LONG.search(str(error)))


def failure(error: openai.OpenAIError) -> Outcome:
    words = f"{error} {error.__cause__ or ''}".strip()
    if is_too_long(error):
        hint = "Set the archetype's `contextTokens` to what the model takes, or shorten the prompt."
        return Outcome("failed", f"{words}\n{hint}", "model")
    status = None
    wait = ""
    if isinstance(error, openai.APIStatusError):
        status = error.status_code
        wait = error.response.headers.get("retry-after", "")
    elif isinstance(error, openai.APIError) and error.code:  # It came inside the stream.
        words = f"{error.code}: {words}"
    outcome = classify_failure.outcome(
        words, status, "Check `baseUrl`, and the key that `apiKeyEnv` names."
    )
    if outcome.failure == "usage-limit" and wait.isdecimal():
        return replace(outcome, resets_at=time.time() + int(wait))
    return outcome
