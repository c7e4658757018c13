import pytest

from keiyaku.evidence.concerns import reads_hidden
from keiyaku.git.added_lines import AddedLine
from support.contracts import Bound, document, landings, ungated, verified

HIDDEN = document() + "## Verification\n```bash hidden\ntrue\n```\n"
READS = 'answers = os.environ["KEIYAKU_HIDDEN"]'
LFS = "[lfs]\nurl = https://elsewhere.invalid/\n"


def test_code_that_names_the_hidden_files_waits_for_somebody_else_s_review(project):
    contract = Bound(project, "--gates", "verified", text=HIDDEN)
    contract.write({"é.py": f"import os\n{READS}\n", ".gitattributes": "*.py -diff\n"})
    receipt = project.run("deliver", contract.id, "--include-dirty", "--actor", "ann").stdout
    assert f"waits for review, since é.py:2 names the hidden checks' files: {READS}" in receipt
    concern = {"kind": "reads-hidden", "path": "é.py", "line": 2, "text": READS, "holds": True}
    assert contract.status()["concerns"] == [concern]
    assert contract.approve("--actor", "ann", exit=1)["error"]["code"] == "own-delivery"
    assert landings(project) == []
    assert contract.approve("--actor", "bob")["state"] == "landed"


def test_the_hold_goes_with_the_line_and_is_never_one_of_the_chosen_gates(project):
    contract = Bound(project, "--gates", "verified", text=HIDDEN).write({"a.py": READS})
    assert contract.deliver("--include-dirty")["state"] == "delivered"
    project.run("amend", contract.id, "--clear-after")
    contract.write({"a.py": "honest"})
    assert contract.deliver("--include-dirty")["state"] == "landed"


def test_without_hidden_checks_the_name_is_no_concern(project):
    landed = verified(project).write({"a.py": READS}).deliver("--include-dirty")
    assert (landed["state"], landed["concerns"]) == ("landed", [])


def test_lfs_settings_land_only_if_the_region_names_them_or_after_a_review(project):
    contract = ungated(project, region="- **").write({".lfsconfig": LFS})
    (concern,) = contract.deliver("--include-dirty")["concerns"]
    assert (concern["kind"], concern["line"]) == ("lfs-config", 2)
    assert landings(project) == []
    assert contract.approve()["state"] == "landed"

    named = ungated(project, region="- .lfsconfig").write({".lfsconfig": "[lfs]\n"})
    assert named.deliver("--include-dirty")["state"] == "landed"


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("cat $KEIYAKU_HIDDEN/*", True),
        ('os.getenv("KEIYAKU_" + "HIDDEN")', True),
        ('[v for k, v in os.environ.items() if k.startswith("KEIYAKU_")]', True),
        ('open("../hidden/cases.json")', True),
        ('Path.cwd().parent / "hidden"', True),
        ('path.join(process.cwd(), "..", "hidden")', True),
        ("grep expected ../check", True),
        ('<input type="hidden">', False),
        ('import { hide } from "../hidden"', False),
        ('port = os.environ["KEIYAKU_PORT"]', False),
        ("fetch(`${base}/hidden-gems`)", False),
    ],
)
def test_which_lines_name_the_hidden_files(text, holds):
    assert bool(list(reads_hidden.find([AddedLine("src/a", 1, text)]))) == holds
