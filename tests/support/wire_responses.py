"""OpenAI Responses, as server-sent events."""

import json
from uuid import uuid4

from support.steps import INPUT_TOKENS, OUTPUT_TOKENS, Call, Say, Shell


class Responses:
    path = "/v1/responses"

    def error(self, step):
        return {"error": {"type": "scripted", "message": step.message, **step.details}}

    def events(self, step, request):
        if isinstance(step, Shell):
            step = Call("exec_command", {"cmd": step.command, "login": False})
        name = uuid4().hex
        if isinstance(step, Say):
            content = [{"type": "output_text", "text": step.text}]
            item = {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": content}
        else:
            item = {"type": "function_call", "call_id": f"call_{name}", "name": step.tool}
            if "." in step.tool:  # A tool of an MCP server.
                item["namespace"], item["name"] = step.tool.split(".")
            item["arguments"] = json.dumps(step.arguments)
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        for kind, data in [
            ("response.created", {"response": {"id": f"resp_{name}"}}),
            ("response.output_item.done", {"item": item}),
            ("response.completed", {"response": {"id": f"resp_{name}", "usage": usage}}),
        ]:
            yield kind, {"type": kind, **data}
