"""The names under which journal entries are stored. To change one makes old journals unreadable."""

from typing import get_args

import msgspec
import pytest

from keiyaku.checks.model import Check
from keiyaku.contract.record import entries as e
from keiyaku.contract.record.targets import Target
from keiyaku.contract.terms.model import Arc, Terms
from keiyaku.git.remote import RemoteBranch

ENTRIES = {
    "bound": "terms target base worktree worktree_name gates after copied fork_of race task unattended"
    " reverts waives_proof issue users_words",
    "amended": "terms gates after pull_request waives_proof must_be_seen foreign_words target",
    "answered": "question text terms",
    "task-seen": "title body stop hint",
    "arc": "arc",
    "briefed": "round archetype worker prompt because cause heard",
    "account": "round text",
    "examiner-briefed": "round archetype worker topic desk prompt because",
    "exam-set": "exam",
    "disputed": "argument",
    "exam-upheld": "why",
    "run-options": "options",
    "run-ended": "outcome reason heard red_tip",
    "delivered": "head base change env ignored concerns message trailers given_trailers subjects"
    " signer message_by_worker by_run",
    "verified": "tip tree basis checks strayed unconfined proof subject hook_trailers",
    "setback": "cause reason hint paths checks before outage",
    "retried": "",
    "merge": "tip paths theirs",
    "judged": "gate satisfied terms change summary accepts comments base head",
    "intent": "old new commit",
    "intent-dropped": "",
    "overtaken": "tip",
    "pushing": "commit",
    "proposed": "url commit",
    "jobs-seen": "commit failed is_final",
    "remarked": "comments withdrawn",
    "replied": "commit",
    "issue-settled": "note",
    "landed": "commit note",
    "reverted": "contract commit",
    "abandoned": "note rescued left_open",
    "repaired": "summary worktree worktree_name",
    "cleaned": "rescued kept note ignored private private_directory",
}
PARTS = {
    e.Actor: "name worker forked_from called_by",
    e.Exam: "files answer subject archetype run_by tests corrected downloads",
    e.RunOptions: "worker reviewer examiner rounds budget turn_seconds silence_seconds",
    e.TaskLink: "id world",
    e.Reversal: "contract commit task reason",
    e.Comment: "path line text",
    e.FailedJob: "id name summary log",
    e.ForgeComment: "id author text path line lines",
    e.Concern: "kind path line text holds silences",
    e.CheckRun: "exit_code seconds report tail number base after_failure flaky known false_start",
    e.CheckResult: "name passed script verdict exit_code seconds tail failing lapses hidden run"
    " flaky known red_target red_tests unreported false_start criteria",
    Terms: "title objective document public region protected test_changes checks hidden_files"
    " waives_proof",
    Arc: "title objective brief",
    Target: "name shared pull_request",
    RemoteBranch: "remote name",
    Check: "name script shell timeout hidden proves files",
}


def stored_names(struct):
    return {field.encode_name for field in msgspec.structs.fields(struct)}


def test_every_entry_keeps_its_tag_and_its_field_names():
    found = {}
    for entry in get_args(e.Entry):
        assert entry.__struct_config__.tag_field == "kind"
        found[entry.__struct_config__.tag] = stored_names(entry)
    assert found == {tag: {"at", "by", *names.split()} for tag, names in ENTRIES.items()}


@pytest.mark.parametrize("part", PARTS)
def test_what_entries_hold_keeps_its_field_names(part):
    assert stored_names(part) == set(PARTS[part].split())


def test_a_stored_lapse_is_read_and_written_the_same():
    stored = {"name": "n", "passed": False, "lapses": [{"name": "t", "how": "fails", "file": "f"}]}
    result = msgspec.convert(stored, e.CheckResult)
    assert msgspec.json.decode(msgspec.json.encode(result)) == stored


def test_the_causes_of_setbacks_keep_their_names():
    causes = "check-failed tests-changed conflict out-of-scope empty blocked declined lost fault"
    causes += " exam-outdated hook-refused"
    assert set(get_args(e.Cause)) == set(causes.split())
