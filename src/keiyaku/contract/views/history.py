"""A contract's journal, told entry by entry."""

from msgspec import Struct, to_builtins

from keiyaku.contract.record import entries as e
from keiyaku.contract.record.store import Repository
from keiyaku.system.text import first_few, one_line
from keiyaku.system.units import format_time


class HistoryRow(Struct, frozen=True, omit_defaults=True):
    number: int
    at: str
    kind: str
    by: str
    summary: str
    output: str = ""  # Of the checks that failed last.


def events(repo: Repository, id: str, *, show_hidden: bool) -> list[HistoryRow]:
    entries = repo.journal.entries(id)
    last_failure = None
    for _, entry in entries:
        if isinstance(entry, e.Setback) and entry.checks:
            last_failure = entry
    found = []
    for number, entry in entries:
        output = ""
        if last_failure and entry is last_failure:
            output = _output(repo, last_failure, show_hidden)
        kind = str(entry.__struct_config__.tag)
        found.append(
            HistoryRow(number, format_time(entry.at), kind, str(entry.by), summary(entry), output)
        )
    return found


def _output(repo: Repository, setback: e.Setback, show_hidden: bool) -> str:
    return "\n".join(
        f"{result}\n{_printed(repo, result)}"
        for result in setback.checks
        if not result.passed and (show_hidden or not result.hidden)
    )


def _printed(repo: Repository, result: e.CheckResult) -> str:
    """Of a hook, only the end of its output is kept."""
    return repo.journal.check_runs.output(result.run).rstrip() or "\n".join(result.tail)


def summary(entry: e.Entry) -> str:
    match entry:
        case e.Bound():
            return f"{entry.terms.title}, on {entry.target.name} at {entry.base[:12]}"
        case e.Amended():
            gates = "default"
            if entry.gates is not None:
                gates = ", ".join(entry.gates) or "none"
            what = entry.terms.title
            if entry.target:
                what += f"; target: {entry.target.name}"
            return f"{what}; gates: {gates}; after: {first_few(entry.after) or 'none'}"
        case e.Answered():
            return one_line(entry.text, 400)
        case e.TaskSeen():
            return entry.stop or entry.title
        case e.ArcOpened():
            return entry.arc.title
        case e.Briefed():
            return f"round {entry.round}, {entry.worker}"
        case e.Account():
            return one_line(entry.text, 400)
        case e.ExaminerBriefed():
            words = f"round {entry.round}, {entry.worker}"
            if entry.because:
                words += f"; its exam went back: {entry.because}"
            return words
        case e.ExamSet():
            if entry.exam.corrected:
                return "corrected after a dispute"
            return one_line(entry.exam.answer, 400)
        case e.Disputed():
            return one_line(entry.argument, 400)
        case e.ExamUpheld():
            return entry.why
        case e.OptionsChosen():
            said = to_builtins(entry.options)
            return ", ".join(f"{name} {value}" for name, value in said.items())
        case e.RunEnded():
            return f"{entry.outcome}: {one_line(entry.reason, 400)}".removesuffix(": ")
        case e.Delivered():
            return entry.head[:12]
        case e.Verified():
            return "; ".join([f"on {entry.tip[:12]}", *map(str, entry.checks), *_proof(entry)])
        case e.Setback():
            return entry.reason
        case e.MergeBegun():
            commit = entry.theirs or entry.tip
            return f"{commit[:12]} brought into the worktree; conflicts: {first_few(entry.paths)}"
        case e.Judged():
            verdict = "unsatisfied"
            if entry.satisfied:
                verdict = "satisfied"
            words = "; ".join(filter(None, [entry.summary, *map(str, entry.comments)]))
            return f"{entry.gate} {verdict}: {one_line(words, 400)}".removesuffix(": ")
        case e.Intent():
            return f"{entry.old[:12]} to {entry.new[:12]}"
        case e.Overtaken():
            return f"the target moved to {entry.tip[:12]} first"
        case e.Proposed():
            return entry.url
        case e.JobsSeen():
            names = first_few([job.name for job in entry.failed]) or "none"
            return f"failing on {entry.commit[:12]}: {names}"
        case e.Remarked():
            parts = [f"{each.author}: {one_line(each.text)}" for each in entry.comments]
            if entry.withdrawn:
                parts.append(f"{len(entry.withdrawn)} resolved or deleted")
            return one_line("; ".join(parts), 400)
        case e.IssueSettled():
            return entry.note or "its issue is closed"
        case e.Pushing() | e.Replied() | e.Landed():
            return entry.commit
        case e.Reverted():
            return f"by {entry.contract}, as {entry.commit[:12]}"
        case e.Abandoned():
            return "; ".join(filter(None, (one_line(entry.note, 400), entry.rescued)))
        case e.Repaired():
            return entry.summary
        case e.Cleaned():
            parts = [entry.kept or "worktree removed", entry.rescued or "", entry.private_directory]
            return "; ".join(filter(None, parts))
    return ""


def _proof(entry: e.Verified) -> list[str]:
    if not entry.proof or not entry.checks:
        return []
    if entry.proof.witnesses:
        return [f"proven by {first_few([each.name for each in entry.proof.witnesses], 3)}"]
    return [f"unproven: {entry.proof.why_none}"]
