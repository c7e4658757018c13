"""No section of a settings file is ignored in silence."""

import pytest

from keiyaku import World, settings
from keiyaku.errors import Refused


def test_what_has_no_effect_is_named_wherever_settings_matter(project):
    project.settings(providers={"mine": {}}, notify={"command": ["true"]})
    project.user_settings(eslint={})
    shown = [project.run(verb).stdout for verb in ("status", "settings", "doctor")]
    acted = project.run("clean", "--json")
    assert "ignored" not in acted.stdout
    for text in (*shown, acted.stderr):
        for words in ("`providers`", "in an archetype", "`notify`", "move it to", "`eslint`"):
            assert words in text


@pytest.mark.parametrize("keys", [{"cheks": {}}, {"run": {"workr": "claude"}}])
def test_a_near_miss_and_an_unknown_key_in_a_section_are_refused(project, keys):
    project.settings(**keys)
    with pytest.raises(Refused, match="unknown"):
        settings.load(World.at(project.root))
