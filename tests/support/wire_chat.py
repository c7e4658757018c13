"""OpenAI Chat Completions, as server-sent events."""

import json
from uuid import uuid4

from support.steps import INPUT_TOKENS, OUTPUT_TOKENS, Call, Say, Shell, Stream


class Chat:
    path = "/chat/completions"

    def error(self, step):
        return {
            "error": {"message": step.message, "type": "api_error", "code": None} | step.details
        }

    def events(self, step, request):
        if isinstance(step, Stream):
            yield from ((None, chunk) for chunk in step.chunks)
            return
        if isinstance(step, Shell):
            ours = any(tool["function"]["name"] == "finish" for tool in request.body["tools"])
            step = Call("shell" if ours else "bash", {"command": step.command})
        if isinstance(step, Say):
            delta, stop = {"content": step.text}, "stop"
        else:
            calls = [
                {"index": n, "id": f"call_{uuid4().hex}", "type": "function"}
                | {"function": {"name": call.tool, "arguments": json.dumps(call.arguments)}}
                for n, call in enumerate(step if isinstance(step, list) else [step])
            ]
            delta, stop = {"tool_calls": calls}, "tool_calls"
        usage = {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        head = {
            "id": f"chatcmpl-{uuid4().hex}",
            "object": "chat.completion.chunk",
            "created": 0,
            "model": request.body["model"],
        }
        said = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}
        yield None, head | {"choices": [said]}
        yield None, head | {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}]}
        yield None, head | {"choices": [], "usage": usage}
        yield None, "[DONE]"
