"""Putting what a forge says of an open pull request in the journal, each fact once."""

import time

from keiyaku.contract.landing import head_branch, posts, pull_requests
from keiyaku.contract.record.entries import FailedJob, ForgeComment, JobsSeen, Remarked
from keiyaku.contract.record.pull_state import comments_among, known_ids
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.candidate import conflict
from keiyaku.errors import Refused
from keiyaku.forge.model import Forge, ForgeJob, PullRequest, Remark, Unavailable
from keiyaku.git.commits import merge
from keiyaku.system.text import last_lines, one_line, printable

PATIENCE_SECONDS = 1800  # A job that no runner takes is pending for ever.
STRANGER_SECONDS = 600  # For so long, the forge is not asked again whether somebody may write.
MOST_LOGS = 5
LOG_LINES = 60
LONGEST_LOG = 6_000
LONGEST_COMMENT = 6_000
DIFF_LINES = 12
LONGEST_DIFF = 3_000  # One comment must always fit in a prompt.


def note_comments(
    repo: Repository,
    forge: Forge,
    contract: Contract,
    pull: PullRequest,
    strangers: dict[str, float],
) -> None:
    """Nothing that a stranger wrote is stored. Those who are found out join `strangers`."""
    asking = {
        f"comment {pull.number} {remark.id}": remark
        for remark in forge.remarks(pull.number)
        if remark.text.strip() and not remark.asks_nothing
    }
    known = known_ids(contract.pull)
    new = {id: remark for id, remark in asking.items() if id not in known}
    if any(map(posts.key_in, new.values())):
        ours = forge.own_account()
        new = {id: remark for id, remark in new.items() if not posts.is_ours(remark, ours)}
    writers = set()
    for author in {remark.author for remark in new.values()}:
        if time.time() - strangers.get(author, 0) < STRANGER_SECONDS:
            continue
        if forge.can_write(author):
            writers.add(author)
        else:
            strangers[author] = time.time()
    comments = [_quoted(id, remark) for id, remark in new.items() if remark.author in writers]
    withdrawn = [each.id for each in comments_among(contract.pull.untold) if each.id not in asking]
    if comments or withdrawn:
        repo.record(contract, Remarked(tuple(comments), tuple(withdrawn)))


def _quoted(id: str, remark: Remark) -> ForgeComment:
    text = printable(remark.text).strip()
    if len(text) > LONGEST_COMMENT:
        text = f"{text[:LONGEST_COMMENT]}\n(the rest is left out)"
    lines = "\n".join(last_lines(printable(remark.lines), DIFF_LINES))[-LONGEST_DIFF:]
    return ForgeComment(id, _line(remark.author), text, _line(remark.path), remark.line, lines)


def note_jobs(repo: Repository, forge: Forge, contract: Contract, pull: PullRequest) -> None:
    """Failures are final once no job is pending, so that one push costs one round."""
    commit = contract.pull.commit
    jobs = []
    if pull.head_commit == commit:
        jobs = forge.jobs(pull)
    failed = {f"job {commit} {job.id}": job for job in jobs if job.state == "failed"}
    before = contract.pull.jobs or JobsSeen(commit, (), is_final=True)
    is_same = failed.keys() == {job.id for job in before.failed}
    if is_same and before.is_final:
        return
    is_overdue = is_same and time.time() - before.at >= PATIENCE_SECONDS
    is_final = is_overdue or not failed or all(job.state != "pending" for job in jobs)
    known = known_ids(contract.pull)
    logs = {}
    for id in [id for id in failed if is_final and id not in known][:MOST_LOGS]:
        try:
            logs[id] = _end_of_log(forge, failed[id])
        except Unavailable as outage:
            if outage.retry_seconds:
                raise
            # Logs may be kept on a host that a firewall hides, so this wait has an end too.
            is_final = is_overdue
            break
    if is_same and not is_final:
        return
    found = [
        FailedJob(id, _line(job.name), _line(job.summary), logs.get(id, ""))
        for id, job in failed.items()
    ]
    repo.record(contract, JobsSeen(commit, tuple(found), is_final))


def _end_of_log(forge: Forge, job: ForgeJob) -> str:
    try:
        log = forge.end_of_log(job)
    except Refused:  # A token may be allowed to see jobs, and not their logs.
        return ""
    return "\n".join(last_lines(printable(log), LOG_LINES))[-LONGEST_LOG:]


def note_conflict(repo: Repository, contract: Contract, pull: PullRequest) -> None:
    """Git has the last word. The setback ends the proposal, so it is recorded only once."""
    if not pull.may_conflict or not contract.proposed:
        return
    head = pull_requests.fetch_head(repo, head_branch.of(repo, contract))
    if not head:
        return
    tip = repo.tip(contract.destination, fetch=True)
    base = repo.git.ask("merge-base", head, tip)
    if not base:
        return
    paths = merge(repo.git, tip, head, base).conflicts
    if paths:
        repo.record(contract, conflict(contract, paths))


def _line(text: str) -> str:
    return one_line(printable(text), 300)
