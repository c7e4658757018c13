"""What `run` tells a worker. It is written for a capable model that knows nothing of Keiyaku.

A brief leaves out what does not apply to its contract, and never holds a hidden check.
"""

import difflib
import re
from collections.abc import Sequence

from keiyaku.checks.model import Check
from keiyaku.contract.record import gates, proof
from keiyaku.contract.record.entries import CheckResult, Judged, Setback
from keiyaku.contract.record.proof import Proof
from keiyaku.contract.record.state import Contract
from keiyaku.contract.terms.parse import fenced
from keiyaku.contract.terms.revise import with_answer
from keiyaku.settings import Settings
from keiyaku.system.text import first_few

LONGEST_HANDOVER = 8_000
MOST_CONCERNS = 20
MOST_CHANGED_LINES = 200

# A worker begins a line of its answer with this to stand by a change to the tests.
TEST_CHANGE_MARK = "TEST CHANGE:"

INTRODUCTION = """\
Do the work that the contract below asks for. Your working directory is a git worktree of your \
own, branched from `{target}`. Nobody is watching, and you cannot be answered during your turn. \
Keep to the project's own conventions, and mend any of its docs that your work outdates."""

HANDING_IN = """\
## How the work is handed in

When your turn ends, all that you have left in this directory is taken as your work, committed or \
not, apart from what git ignores. So remove your scratch files. Do not push or switch branches. A \
program called Keiyaku then merges the work with `{target}`{and_checks}. If it falls short, you \
will be told why."""

SUBJECT_IS_USED = """\
The subject of your first commit becomes that of the commit that lands, so commit your work, with \
a subject in the style of this project's history."""

CHECKS = """\
## Try the checks yourself

Run {which} from the top of this directory before you finish. Any command in a check that fails \
makes the check fail."""

SETUP_IS_DONE = "The project's setup has been run here already."

HIDDEN_CHECKS = """\
There are also checks that you cannot see. They try the same terms on other examples, so meet the \
terms in general."""

PROOF = """\
## What counts as proof

Checks that passed before your work say nothing about it. Proof is something that fails on \
`{target}` and passes with your work: {kinds}. So unless one fails already, add a test where the \
checks will run it, and see it fail without your change. It must call the code as its users would, \
and assert on the result. To assert that a name exists proves nothing. {stakes}"""

ONLY_PROOF_LANDS = "Without proof, the work waits until a person has read it."
REVIEWER_SEES_PROOF = "The reviewer is told whether there is proof."

SHORT_CUTS = """\
Your change is also searched for short cuts, which keep it from landing by itself: code that \
detects a test or singles out a test's values, a stub, a swallowed error, a silenced linter, or \
looser settings for a compiler, a linter, the tests or CI."""

EXISTING_TESTS = f"""\
## Existing tests

The tests of `{{target}}` are run on your code as they were{{exceptions}}, so to weaken, skip or \
delete one gains nothing. You may add, rename and move tests freely. If the contract really calls \
for a test to expect something else, change it, and put a line like this in your answer. A \
reviewer then decides.

{TEST_CHANGE_MARK} <which test, and why>"""

YOUR_ANSWER = """\
## Your answer

End your turn with a short, true account for whoever reviews the work: what you changed, how you \
tried it, and what you doubt or left undone. Put each thing that they should beware of on a line \
that begins `CAVEAT:`, and each piece of work that should follow, and that this contract does not \
ask for, on a line that begins `FOLLOW-UP:`. If there is none, write no such line.

If you need a decision that the contract and the code cannot give you, or cannot meet the terms, \
explain, and end your answer with a line that begins `BLOCKED: <reason>`. If it is a question, \
it may run over several lines; list the choices that you see. Nothing is handed in, \
your files are kept, and a person's answer comes back to you. That is a good outcome; a \
claim of success that is not true is the worst one."""

CARRY_ON = "Your work on this contract was stopped. Look at the worktree as it is, and finish it."

OVERTIME = """\
Your last turn did not end: {why}. Look at the worktree as it is, and finish the work. Start no \
command that waits for input or runs without end."""

NEWS_HEADING = "## What to do now"

ANSWERED = """\
Your question has been answered, and the answer is now part of the contract. Go on with the work.

{answer}"""

NEW_TERMS = """\
The contract has changed since your last turn. Your work is in the worktree. Read the contract \
again, and make the work meet it as it now stands."""

RESTORE_OR_DEFEND_TESTS = f"""\
Restore what those tests expect. If the contract really calls for changing it, keep your change \
and say why, on a line that begins `{TEST_CHANGE_MARK}`; a reviewer then decides."""

RED_TARGET = """\
What fails on {target} too failed before your work, and still keeps it from landing. Mend it if \
the contract calls for that or leaves room for it. Do not skip or weaken a test to get past it."""

ONLY_A_PERSON_ALLOWS = """\
Only a person can run `keiyaku allow`. Do without what the sandbox refused if you can. If you \
cannot, give up, and put that command in your reason."""

ADD_A_TEST = """\
If the work is not done yet, do it. Then add a test that the checks run, which calls the code and \
asserts on the result, and which fails on the code of `{target}`."""

OR_LEAVE_IT = """\
If the work is right as it stands, as a change to prose or a pure refactoring may be, leave it and \
say why in your answer. A person then decides. Do not write a test only to get past this."""

CONFLICT = """\
Your delivery conflicts with `{target}`, which has moved on. It has been merged into your \
worktree, and conflict markers stand in {paths}. Resolve them so that both sides' intent \
survives."""


def for_worker(parts: Sequence[str]) -> str:
    return "\n\n".join([*parts, YOUR_ANSWER])


def declares_test_change(answer: str) -> bool:
    """An agent that only echoes its brief has declared nothing."""
    return bool(re.search(rf"(?<!begins `){TEST_CHANGE_MARK}(?! <which test)", answer))


def instructions(contract: Contract, settings: Settings) -> str:
    target = contract.target
    checks = gates.gating_checks(contract, settings)
    and_checks = ""
    if checks:
        and_checks = " and runs the checks on a clean checkout of the result"
    parts = [
        INTRODUCTION.format(target=target),
        terms(contract),
        HANDING_IN.format(target=target, and_checks=and_checks),
        *_scope(contract, settings),
    ]
    has_message = contract.delivery and contract.delivery.message
    if settings.commit.subject == "worker" and not has_message:
        parts.append(SUBJECT_IS_USED)
    if checks:
        parts += _checks(contract, settings, checks)
        parts += _proof(contract, settings)
        parts.append(_existing_tests(contract))
    return "\n\n".join(parts)


def terms(contract: Contract) -> str:
    text = f'<contract id="{contract.id}">\n{contract.terms.public}</contract>'
    arc = contract.arc
    if arc:
        text += f"\n\nThe current chapter is: {arc.title}\n\n{arc.objective}\n\n{arc.brief}"
    return text


def _scope(contract: Contract, settings: Settings) -> list[str]:
    rules = []
    if contract.terms.region and settings.region == "enforce":
        rules.append("Work that changes a path outside the contract's Region is refused.")
    elif contract.terms.region:
        rules.append("Keep within the paths of the contract's Region if you can.")
    if contract.terms.protected:
        rules.append("Work that changes a path listed under Protected is refused.")
    if not rules:
        return []
    return [" ".join(rules)]


def _checks(contract: Contract, settings: Settings, checks: Sequence[Check]) -> list[str]:
    own = [check for check in contract.terms.checks if not check.hidden]
    projects = checks[len(contract.terms.checks) :]
    kinds = []
    if own:
        kinds.append("the commands under the contract's Verification")
    if projects:
        kinds.append("the project's checks, below,")
    parts = []
    if kinds:
        parts.append(CHECKS.format(which=" and ".join(kinds)))
    if kinds and settings.worktree.create:
        parts[-1] += f" {SETUP_IS_DONE}"
    parts += [fenced(check.script, check.shell).rstrip() for check in projects]
    if any(check.proves for check in own):
        parts.append(f"A check marked `proves` must also fail on the code of `{contract.target}`.")
    if kinds and settings.known_failures:
        known = first_few(settings.known_failures, 10)
        parts.append(f"These tests are known to fail, and need not be mended: {known}")
    if any(check.hidden for check in checks):
        parts.append(HIDDEN_CHECKS)
    return parts


def _proof(contract: Contract, settings: Settings) -> list[str]:
    required = gates.required(contract, settings)
    parts = []
    if not proof.is_waived(contract, settings):
        kinds = "an existing test or a test that you add"
        if contract.terms.checks:
            kinds = "a check under Verification, an existing test, or a test that you add"
        stakes = ""
        if gates.REVIEWED in required:
            stakes = REVIEWER_SEES_PROOF
        elif gates.PROVEN in required:
            stakes = ONLY_PROOF_LANDS
        parts.append(PROOF.format(target=contract.target, kinds=kinds, stakes=stakes).rstrip())
    if gates.PROVEN in required:
        parts.append(SHORT_CUTS)
    return parts


def _existing_tests(contract: Contract) -> str:
    exceptions = ""
    if contract.terms.test_changes:
        exceptions = ", apart from the files that the contract lists under Test Changes"
    return EXISTING_TESTS.format(target=contract.target, exceptions=exceptions)


def news(text: str) -> str:
    """What has happened since the worker's last turn."""
    return f"{NEWS_HEADING}\n\n{text}"


def news_in(prompt: str) -> str:
    _, heading, rest = prompt.rpartition(f"\n\n{NEWS_HEADING}\n\n")
    if not heading:
        return ""
    return rest.removesuffix(YOUR_ANSWER)


def unfinished_business(prompt: str) -> str:
    """Whoever goes on with a turn that was cut short must know what that turn was for."""
    news = news_in(prompt).removeprefix(CARRY_ON)
    return f"{CARRY_ON}\n\n{news.strip()}".strip()


def new_terms(contract: Contract) -> str:
    """The answers, and the other changes to the terms, that have come since the last briefing."""
    parts = []
    seen = contract.briefed_terms
    for answer in contract.answers:
        if answer.at > contract.briefings[-1].at:
            parts.append(ANSWERED.format(answer=fenced(answer.text).rstrip()))
            seen = with_answer(seen, answer.question, answer.text)
    old = seen.rstrip().splitlines()
    new = contract.terms.public.rstrip().splitlines()
    changed = list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:MOST_CHANGED_LINES]
    if changed or not parts:
        parts.append(NEW_TERMS)
    if changed:
        parts.append(fenced("\n".join(changed), "diff").rstrip())
    return "\n\n".join(parts)


def conflict(contract: Contract, paths: tuple[str, ...], other_side: Sequence[str]) -> str:
    parts = [CONFLICT.format(target=contract.target, paths=first_few(paths, 40))]
    if other_side:
        parts.append("\n- ".join(["The other side is these commits:", *other_side]))
    return "\n\n".join(parts)


def setback(found: Setback) -> str:
    parts = [f"Your delivery did not land: {found.reason}."]
    failed = [result for result in found.checks if not result.passed]
    for result in failed:
        if not result.hidden:
            parts += _failure(result)
    if found.cause == "tests-changed":
        parts.append(RESTORE_OR_DEFEND_TESTS)
    if any(result.hidden for result in failed):
        parts.append("A hidden check tests the same terms on other examples. Meet them in general.")
    if found.cause == "hook-refused" and found.hint:
        parts.append(f"To mend it, {found.hint}")
    if found.cause == "out-of-scope":
        parts.append("Undo your changes to those paths. If the work needs them, say so and stop.")
    return "\n\n".join(parts)


def _failure(result: CheckResult) -> list[str]:
    output = "\n".join([f"$ {result.script}", *result.tail])
    parts = [f"{result}. Its output ends:\n{fenced(output).rstrip()}"]
    if any("keiyaku allow --" in line for line in result.tail):
        parts.append(ONLY_A_PERSON_ALLOWS)
    if result.red_target and not result.lapses:
        parts.append(RED_TARGET.format(target=result.red_target))
    if result.failing:
        parts.append(f"These tests failed: {first_few(result.failing, 40)}")
    return parts


def unproven(contract: Contract, found: Proof) -> str:
    parts = ["Your checks pass, but the work cannot land yet."]
    if found.status == "unproven":
        parts[0] += f" It is {found.summary}."
        parts.append(ADD_A_TEST.format(target=contract.target))
    held = [str(concern) for concern in contract.concerns if concern.holds]
    if held:
        heading = "These lines look like short cuts. Mend the cause, so that they can go:"
        parts.append("\n- ".join([heading, *held[:MOST_CONCERNS]]))
    return "\n\n".join([*parts, OR_LEAVE_IT])


def handover(contract: Contract) -> str:
    parts = ["Another worker tried before you. Its work is in the worktree, to keep or to undo."]
    tries = [f"- {briefing.because}" for briefing in contract.briefings if briefing.because]
    if tries:
        parts.append("\n".join(["Its earlier tries fell short:", *tries[-10:]]))
    if contract.accounts:
        last_words = contract.accounts[-1].text[-LONGEST_HANDOVER:]
        parts.append(f"It last said:\n{fenced(last_words).rstrip()}")
    return "\n\n".join(parts)


def objection(judged: Judged) -> str:
    parts = ["The reviewer is not satisfied:"]
    if judged.summary or not judged.comments:
        parts.append(judged.summary or "(no reason was given)")
    if judged.comments:
        parts.append("\n- ".join(["On these lines of your change:", *map(str, judged.comments)]))
    parts.append("Mend that. Where you think the reviewer is wrong, say why in your answer.")
    return "\n\n".join(parts)
