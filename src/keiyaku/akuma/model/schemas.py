"""Answers in a given shape. Whatever an agent promises, they are validated here.

jsonschema is slow to import, so only the functions that need it import it.
"""

import re
from typing import Any

import msgspec

from keiyaku.errors import Refused
from keiyaku.system.text import one_line

JsonSchema = dict[str, Any]


def of(shape: Any) -> JsonSchema:
    """The JSON Schema of a dataclass, a msgspec or pydantic type, or a JSON Schema."""
    if isinstance(shape, dict):
        return shape
    schema: JsonSchema
    try:
        if hasattr(shape, "model_json_schema"):
            schema = shape.model_json_schema()
        else:
            schema = msgspec.json.schema(shape)
    except TypeError as error:
        raise Refused("bad-schema", f"{shape!r} cannot serve as a schema: {error}") from error
    root = schema.pop("$ref", None)
    if root:  # Agents want to see `"type": "object"` at the top.
        name = root.rpartition("/")[2]
        schema |= schema["$defs"][name]
        if msgspec.json.encode(root) not in msgspec.json.encode(schema):
            del schema["$defs"][name]  # Only a type that holds itself needs to be said twice.
    return schema


def typed(value: Any, shape: Any) -> Any:
    """A validated answer as an instance of `shape`. Raises ValueError if the type rejects it."""
    if isinstance(shape, dict):
        return value
    if hasattr(shape, "model_validate_json"):
        return shape.model_validate_json(msgspec.json.encode(value))
    return msgspec.json.decode(msgspec.json.encode(value), type=shape, strict=False)


def check(schema: JsonSchema) -> None:
    from jsonschema import SchemaError

    try:
        _validator(schema).check_schema(schema)
    except SchemaError as error:
        message = f"not a valid JSON Schema, at {error.json_path}: {one_line(error.message, 300)}"
        raise Refused("bad-schema", message) from error
    _check_references(schema)


def _check_references(schema: JsonSchema) -> None:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = DRAFT202012.detect(schema).create_resource(schema)
    parts = [(root, Registry().resolver_with_root(root))]
    while parts:
        part, resolver = parts.pop(0)
        for inner in part.subresources():
            parts.append((inner, resolver.in_subresource(inner)))
        if not isinstance(part.contents, dict) or not part.contents.get("$ref"):
            continue
        target = part.contents["$ref"]
        try:
            resolver.lookup(target)
        except Unresolvable as error:
            message = f"the schema refers to {target}, which is not part of it"
            raise Refused("bad-schema", message) from error


def request(prompt: str, schema: JsonSchema) -> str:
    shape = msgspec.json.encode(schema).decode()
    wanted = "Answer with one JSON value, and nothing else, of this JSON Schema"
    return f"{prompt}\n\n{wanted}:\n{shape}"


def correction(prompt: str, problem: str) -> str:
    # The prompt is repeated for agents that remember nothing between turns.
    return f"{prompt}\n\nYour last answer to this was not accepted: {problem}\nAnswer again."


def validated(answer: str, schema: JsonSchema) -> str:
    """The JSON in `answer`, bare or in its one code fence. A ValueError says what is wrong."""
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    fenced = re.findall(r"^```(?:json)?[ \t\r]*\n(.*?)^```", answer, re.DOTALL | re.MULTILINE)
    text = answer
    if len(fenced) == 1:
        text = fenced[0]
    text = text.removeprefix("\ufeff").strip()
    try:
        error = best_match(_validator(schema).iter_errors(msgspec.json.decode(text)))
    except (msgspec.DecodeError, RecursionError) as fault:
        raise ValueError(f"the answer is not JSON: {one_line(answer, 200)!r}") from fault
    except Unresolvable as fault:
        raise ValueError(f"the schema refers to {fault.ref}, which is not part of it") from fault
    if error:
        raise ValueError(f"at {error.json_path}: {one_line(error.message, 300)}")
    return text


def _validator(schema: JsonSchema) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    # With an empty registry, a `$ref` is never fetched from the network.
    return validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
