"""What a brief says of the plan around a contract: its task's parents, and what came before it."""

from contextlib import suppress

from keiyaku import task_link
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.markdown import Outline
from keiyaku.contract.terms.parse import fenced
from keiyaku.errors import KeiyakuError
from keiyaku.git.commits import changes
from keiyaku.system.text import first_few, storable
from keiyaku.task.model import Task

MOST_PARENTS = 4
LONGEST_PARENT = 4_000
MOST_PREREQUISITES = 8
LONGEST_ACCOUNT = 1_200
MOST_FILES = 15

PARENTS = """\
## What this is part of

This is background, from the nearest larger task outwards. Do only what your own contract asks."""

PREREQUISITES = """\
## What it builds on

This work has landed on `{target}` before yours. The quoted words are those of its workers."""


def of(repo: Repository, contract: Contract) -> list[str]:
    lineage = _lineage(repo, contract)
    parts = []
    if lineage[1:]:
        parts += [PARENTS, *map(_parent, lineage[1:])]
    landed = _prerequisites(repo, contract, lineage)
    if landed:
        parts.append(PREREQUISITES.format(target=contract.target))
        parts += [_landing(repo, each) for each in landed[:MOST_PREREQUISITES]]
    if landed[MOST_PREREQUISITES:]:
        titles = [each.terms.title for each in landed[MOST_PREREQUISITES:]]
        parts.append(f"Before those: {first_few(titles, 20)}")
    return parts


def _lineage(repo: Repository, contract: Contract) -> list[Task]:
    """Its task and then that task's parents, as far as they can be read."""
    link = contract.bound.task
    if not link:
        return []
    store = task_link.store_of(repo, link)
    tasks: dict[str, Task] = {}
    id: str | None = link.id
    with suppress(KeiyakuError, OSError):
        while id and id not in tasks and len(tasks) <= MOST_PARENTS:
            tasks[id] = store.read(id)
            id = tasks[id].parent
    return list(tasks.values())


def _parent(task: Task) -> str:
    text = ""
    with suppress(KeiyakuError):  # What cannot be searched for hidden checks is left out.
        text = _without_hidden_checks(task.body)
    if not text:
        return f"### {task.title}"
    return f"### {task.title}\n\n{_quoted(text, LONGEST_PARENT)}"


def _without_hidden_checks(body: str) -> str:
    outline = Outline(body)
    lines = list(outline.lines)
    for fence in reversed(outline.fences):
        if "hidden" in fence.info.lower().split():
            del lines[fence.start : fence.end]
    return "\n".join(lines).strip()


def _prerequisites(repo: Repository, contract: Contract, lineage: list[Task]) -> list[Contract]:
    """Those that have landed, the latest first."""
    found = [repo.journal.get(id) for id in contract.after]
    if lineage and lineage[0].needs:
        found += repo.journal.of_tasks(lineage[0].needs)
    landed = {each.id: each for each in found if each.landed}
    return sorted(landed.values(), key=lambda each: -each.updated)


def _landing(repo: Repository, contract: Contract) -> str:
    assert contract.landed
    commit = contract.landed.commit
    text = f"### {contract.terms.title}\n\nCommit {commit[:12]}"
    with suppress(KeiyakuError):  # A forge may have made the commit, and we may not have it.
        paths = [change.path for change in changes(repo.git, f"{commit}^", commit)]
        text += f", which changed {storable(first_few(paths, MOST_FILES))}"
    if not contract.accounts or not contract.accounts[-1].text.strip():
        return text
    return f"{text}\n\n{_quoted(contract.accounts[-1].text, LONGEST_ACCOUNT)}"


def _quoted(text: str, longest: int) -> str:
    if len(text) > longest:
        text = f"{text[: longest // 2]}\n…\n{text[-longest // 2 :]}"
    return fenced(text).rstrip()
