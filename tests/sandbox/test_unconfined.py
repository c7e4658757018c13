import pytest

from keiyaku import Akumas, KeiyakuError, World
from support.contracts import Bound
from support.workers import Shell

NO_BUBBLEWRAP = {"KEIYAKU_BWRAP": "/nonexistent"}


@pytest.mark.parametrize(
    "env", [NO_BUBBLEWRAP, {"KEIYAKU_BWRAP": "false"}], ids=["missing", "refused"]
)
def test_a_command_runs_as_typed_and_its_receipt_says_so(project, tmp_path, env):
    shell = Shell(project, env=env)
    assert shell.receipt["confinement"] == "unconfined"
    assert shell.succeeds(f"touch {tmp_path}/outside")


def test_grants_hold_against_a_worker_that_uses_keiyaku(project):
    contract = Bound(project).commit({"a": ""})
    shell = Shell(project, "--workdir", contract.path, env=NO_BUBBLEWRAP)
    assert "waits for review" in shell("keiyaku deliver")
    assert '"not-allowed"' in shell("keiyaku --json review --satisfied")


def test_bind_says_what_does_not_hold(project):
    said = project.run("bind", "-", stdin="# A\n## Objective\nB", env=NO_BUBBLEWRAP).stdout
    assert "unconfined" in said


@pytest.mark.parametrize("option", ["writable", "allowed"])
def test_one_string_is_not_taken_for_a_list_of_letters(project, option):
    project.archetype("idle", provider="command", command=["true"])
    with pytest.raises(KeiyakuError, match="takes a list"):
        Akumas.of(World.at(project.root)).call("idle", **{option: "../.."})
