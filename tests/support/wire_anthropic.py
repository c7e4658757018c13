"""Anthropic Messages, as server-sent events."""

import base64
import json
import struct
import zlib
from uuid import uuid4

from support.steps import INPUT_TOKENS, OUTPUT_TOKENS, Call, Say, Shell

ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


class Anthropic:
    path = "/v1/messages"

    def error(self, step):
        kind = ERRORS.get(step.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": step.message}}

    def events(self, step, request):
        if isinstance(step, Shell):
            step = Call("Bash", {"command": step.command})
        if isinstance(step, Say):
            block, stop = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": step.text}
        else:
            block = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": step.tool}
            block, stop = block | {"input": {}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        message = {
            "id": f"msg_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": request.body.get("model", "scripted"),
            "content": [],
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0},
        }
        end = {"delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}}
        for name, data in [
            ("message_start", {"message": message}),
            ("content_block_start", {"index": 0, "content_block": block}),
            ("content_block_delta", {"index": 0, "delta": delta}),
            ("content_block_stop", {"index": 0}),
            ("message_delta", end),
            ("message_stop", {}),
        ]:
            yield name, {"type": name, **data}


class Vertex(Anthropic):
    path = ":streamRawPredict"


class Bedrock(Anthropic):
    """The same events, each in a binary frame of Amazon's event stream."""

    path = "/invoke-with-response-stream"
    content_type = "application/vnd.amazon.eventstream"

    def frame(self, data):
        headers = b""
        for name, value in [(b":event-type", b"chunk"), (b":message-type", b"event")]:
            headers += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        encoded = base64.b64encode(json.dumps(data).encode()).decode()
        payload = json.dumps({"bytes": encoded}).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        return _with_checksum(_with_checksum(prelude) + headers + payload)


def _with_checksum(data):
    return data + struct.pack(">I", zlib.crc32(data))
