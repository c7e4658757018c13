"""Users' databases hold these records as JSON. A rename must not change a tag or a key."""

from typing import get_args

import pytest

from keiyaku.akuma.model.events import Activity, Conversation
from keiyaku.akuma.model.records import Archetype, Birth, Pause


def keys(record):
    return set(record.__struct_encode_fields__)


def test_stored_events_keep_their_tags_and_keys():
    stored = [*get_args(Activity), Conversation]
    assert {event.__struct_config__.tag_field for event in stored} == {"kind"}
    assert {event.__struct_config__.tag: keys(event) for event in stored} == {
        "text": {"text"},
        "command": {"command", "exit_code", "output"},
        "edit": {"path"},
        "tool": {"name", "subject"},
        "permission": {"id", "action"},
        "conversation": {"id", "notes"},
    }


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (Pause, "kind words request until"),
        (
            Birth,
            "archetype workdir actions mode writable readonly bare contract contract_repository"
            " budget_usd parent forked_from forked_at",
        ),
        (
            Archetype,
            "name provider body description model price effort readonly allowed writable env command"
            " baseUrl apiKeyEnv require contextTokens imageBaseUrl imageModel systemPromptMode network untrusted",
        ),
    ],
    ids=["pause", "birth", "archetype"],
)
def test_stored_records_keep_their_keys(record, expected):
    assert record.__struct_config__.tag is None
    assert keys(record) == set(expected.split())
