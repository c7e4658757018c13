import json
from dataclasses import dataclass

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keiyaku import KeiyakuError
from keiyaku.akuma.model import schemas


@dataclass
class Plain:
    count: int


class Packed(msgspec.Struct):
    count: int


class Modelled(pydantic.BaseModel):
    count: int


def answering(project, akumas, *answers):
    """A worker that gives these answers in order, and keeps its last prompt."""
    (project.root / "answers").write_text("\n".join(answers) + "\n")
    script = "cat > prompt; head -n 1 answers; sed -i 1d answers"
    project.archetype("canned", provider="command", command=["sh", "-c", script])
    return akumas.call("canned")


@pytest.mark.parametrize("shape", [Plain, Packed, Modelled])
def test_an_answer_has_the_type_asked_for(project, akumas, shape):
    worker = answering(project, akumas, '{"count": 3}')
    assert worker.ask("Count.", schema=shape).answer == shape(count=3)
    assert '"required":["count"]' in (project.root / "prompt").read_text()


def test_an_invalid_answer_is_corrected_once(project, akumas):
    worker = answering(project, akumas, '{"count": "x"}', '{"count": 1}', "no", "still no", "{}")
    assert worker.ask("Count.", schema=Plain).answer == Plain(1)
    assert "at $.count: 'x' is not of type 'integer'" in (project.root / "prompt").read_text()
    result = worker.ask("Count.", schema=Plain)
    assert (result.reason, result.answer) == ("invalid-output", None)
    assert "still no" in result.error


def test_the_command_line_prints_the_json(project, akumas):
    (project.root / "schema.json").write_text('\ufeff{"type": "array"}')
    worker = answering(project, akumas, "[1, 2]", "[3]")
    ask = ["ask", worker.id, "List.", "--schema", "schema.json"]
    assert json.loads(project.run(*ask).stdout) == [1, 2]
    assert project.json(*ask)["answer"] == [3]
    assert project.json(*ask, exit=1)["error"]["code"] == "invalid-output"


def test_a_schema_prompt_to_a_busy_worker_must_interrupt(akumas, gate):
    worker = akumas.call("sh", gate.script)
    gate.reached()
    with pytest.raises(KeiyakuError, match="is busy"):
        worker.ask("echo 1; exit", schema=int)
    assert worker.ask("echo 1; exit", schema=int, interrupt=True).answer == 1


def test_a_faulty_schema_is_refused_before_any_turn(akumas):
    worker = akumas.call("echo")
    with pytest.raises(KeiyakuError, match="not a valid JSON Schema"):
        worker.ask("?", schema={"type": "sting"})
    with pytest.raises(KeiyakuError, match="not part of it"):
        worker.ask("?", schema={"items": {"$ref": "#/$defs/absent"}})
    assert worker.status().turns == 0


def test_two_fenced_answers_are_ambiguous():
    with pytest.raises(ValueError, match="not JSON"):
        schemas.validated("```json\n1\n```\nor\n```json\n2\n```", {})


values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(values, st.sampled_from(["{}", " {}\n", "Here:\n```json\n{}\n```\nDone.", "```\n{}\n```"]))
def test_json_survives_however_it_is_wrapped(value, wrapping):
    assert json.loads(schemas.validated(wrapping.format(json.dumps(value, indent=1)), {})) == value
