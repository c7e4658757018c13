"""The generated pages say what the code does, and nothing in the code goes unexplained."""

import ast
import runpy
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
from msgspec import Struct

from keiyaku.cli.main import SECTIONS, VERBS, keiyaku

reference = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[1] / "scripts/reference.py"))
)


class HalfDescribed(Struct):
    bare: int
    described: int
    """What it means."""


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_generated_page_is_up_to_date(page, monkeypatch):
    monkeypatch.setenv("COLUMNS", "37")
    is_current = reference.path_of(page).read_text(encoding="utf-8") == reference.text_of(page)
    assert is_current, f"docs/reference/{page}.md is out of date: run {reference.HOW}"


def test_an_option_without_help_is_found_out():
    command = click.Command("verb", params=[click.Option(["--bare"])])
    with pytest.raises(reference.Undescribed, match="verb --bare"):
        list(reference.options_table(command, "verb", []))


def test_a_setting_without_a_description_is_found_out(monkeypatch):
    monkeypatch.setattr("inspect.getfile", lambda _: __file__)
    assert reference.declaration(HalfDescribed, "described")[1] == "What it means."
    with pytest.raises(reference.Undescribed, match=r"HalfDescribed\.bare"):
        reference.declaration(HalfDescribed, "bare")


def test_an_error_code_must_be_both_raised_and_explained():
    source = "from keiyaku.errors import Fault\nraise Fault('new', 'it broke')"
    assert list(reference.raised_in("module", ast.parse(source))) == [("new", 3)]
    with pytest.raises(reference.Undescribed, match="COMPUTED"):
        list(reference.raised_in("module", ast.parse(source.replace("'new'", "code"))))
    with pytest.raises(reference.Undescribed, match=r"explain .*: new"):
        reference.error_rows({"new": {3}}, {})
    with pytest.raises(reference.Undescribed, match=r"never raised.*: old"):
        reference.error_rows({}, {"old": "It is gone."})


def test_help_has_every_verb_once_and_the_daily_ones_first():
    assert sorted(" ".join(SECTIONS.values()).split()) == sorted(VERBS)
    lines = keiyaku.get_help(click.Context(keiyaku, info_name="keiyaku")).splitlines()
    headings = [line for line in lines if line.endswith(":") and not line.startswith(" ")]
    assert headings[1] == "Every day:"
    assert lines[lines.index("Every day:") + 1].split()[0] == "init"
