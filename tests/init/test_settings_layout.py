"""How `init` lays out the settings that it writes."""

import json

import pytest

from keiyaku.init.writing import as_text


@pytest.mark.parametrize(("length", "lines"), [(65, 4), (66, 6)])
def test_a_list_is_on_one_line_only_if_that_fits_eighty_columns(length, lines):
    keys = {"argv": ["x" * length], "last": ["[", '"],']}
    text = as_text(keys)
    assert json.loads(text) == keys
    assert len(text.splitlines()) == lines
    assert max(map(len, text.splitlines())) <= 80
