"""One call to a model, at exactly the endpoint that the archetype names."""

import os
from collections.abc import Sequence
from typing import Any

import openai

from keiyaku.akuma.events import Outcome, Usage
from keiyaku.akuma.providers import symptoms
from keiyaku.akuma.providers.api_memory import CHARACTERS_PER_TOKEN, Message

SILENCE_SECONDS = 600  # A local model may take minutes over a long prompt.


class Model:
    def __init__(self, url: str, name: str, key: str | None, effort: str | None = None) -> None:
        self._options: dict[str, Any] = {"model": name} | (
            {"reasoning_effort": effort} if effort else {}
        )
        # No proxy, redirect or key from the environment may take a request elsewhere.
        http = openai.DefaultHttpxClient(trust_env=False, follow_redirects=False)
        unset: dict[str, Any] = {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
        self._client = openai.OpenAI(
            base_url=url,
            api_key=key or "none",
            http_client=http,
            timeout=SILENCE_SECONDS,
            default_headers=unset,
        )

    def complete(
        self, messages: Sequence[Message], tools: Sequence[Message] = ()
    ) -> tuple[Message, Usage]:
        request: dict[str, Any] = self._options | {"messages": messages}
        request |= {"tools": tools} if tools else {}
        reply: Message = {"role": "assistant", "content": ""}
        calls: dict[int, Message] = {}
        usage = None
        create = self._client.chat.completions.create
        for chunk in create(**request, stream=True, stream_options={"include_usage": True}):
            if chunk.usage:
                usage = Usage(chunk.usage.prompt_tokens, chunk.usage.completion_tokens)
            for delta in (choice.delta for choice in chunk.choices or ()):
                reply["content"] += delta.content or ""
                if thought := getattr(
                    delta, "reasoning_content", None
                ):  # Some servers want it back.
                    reply["reasoning_content"] = reply.get("reasoning_content", "") + thought
                for part in delta.tool_calls or ():
                    blank = {"id": part.id or os.urandom(6).hex(), "type": "function"}
                    call = calls.setdefault(
                        part.index, blank | {"function": {"name": "", "arguments": ""}}
                    )
                    for key in ("name", "arguments"):
                        call["function"][key] += getattr(part.function, key, None) or ""
        reply |= {"tool_calls": list(calls.values())} if calls else {}
        # A server that counts nothing must not escape a budget.
        guess = (len(str(value)) // CHARACTERS_PER_TOKEN for value in (request, reply))
        return reply, usage or Usage(next(guess), next(guess))


def failure(error: openai.OpenAIError) -> Outcome:
    status = error.status_code if isinstance(error, openai.APIStatusError) else None
    words = f"{error} {error.__cause__ or ''}".strip()
    return symptoms.outcome(words, status, "Check `baseUrl`, and the key that `apiKeyEnv` names.")
