"""A contract's pull request as the journal knows it: what the forge asks, and who has heard."""

from collections import Counter
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from keiyaku.contract.record import entries as e

LONGEST_QUOTES = 40_000  # Of one round's jobs, and again of its comments.


class Ask(Struct, frozen=True):
    """One thing on the forge that calls for work. A conflict has no `subject`."""

    subject: e.FailedJob | e.ForgeComment | None
    news: int = 0  # Its number among the contract's news.
    stage: Literal["untold", "told", "answered"] = "untold"
    commit: str = ""  # What the pull request held when the worker was told.
    told_at: float = 0


class PullState(Struct, frozen=True):
    is_open: bool = False
    commit: str = ""  # The last that we proposed.
    jobs: e.JobsSeen | None = None  # Those of that commit.
    asks: tuple[Ask, ...] = ()
    # Its last run failed, so what the forge says starts no other. Else nothing would bound rounds.
    is_given_up: bool = False
    issue_is_settled: bool = False

    @property
    def untold(self) -> list[Ask]:
        return [ask for ask in self.asks if ask.stage == "untold"]

    @property
    def unanswered(self) -> list[Ask]:
        """What the worker has been told of, and no reply has answered."""
        return [ask for ask in self.asks if ask.stage == "told"]


def jobs_among(asks: list[Ask]) -> list[e.FailedJob]:
    return [ask.subject for ask in asks if isinstance(ask.subject, e.FailedJob)]


def comments_among(asks: list[Ask]) -> list[e.ForgeComment]:
    return [ask.subject for ask in asks if isinstance(ask.subject, e.ForgeComment)]


def for_one_round(asks: list[Ask]) -> list[Ask]:
    """The first that fit in a prompt. The others wait for the next round."""
    sizes: Counter[type] = Counter()
    fitting = []
    for ask in asks:
        kind = type(ask.subject)
        if ask.subject:
            sizes[kind] += sum(len(str(part)) for part in astuple(ask.subject))
        if sizes[kind] <= LONGEST_QUOTES:
            fitting.append(ask)
    return fitting


def known_ids(pull: PullState) -> set[str]:
    return {ask.subject.id for ask in pull.asks if ask.subject}


def with_jobs(pull: PullState, seen: e.JobsSeen, news: int) -> PullState:
    if seen.commit != pull.commit:
        return pull
    failing = {job.id for job in seen.failed}
    pull = _without(pull, {job.id for job in jobs_among(pull.untold)} - failing)
    if seen.is_final:
        known = known_ids(pull)
        new = [Ask(job, news) for job in seen.failed if job.id not in known]
        pull = replace(pull, asks=(*pull.asks, *new))
    return replace(pull, jobs=seen)


def with_comments(pull: PullState, seen: e.Remarked, news: int) -> PullState:
    pull = _without(pull, set(seen.withdrawn))
    return replace(pull, asks=(*pull.asks, *(Ask(comment, news) for comment in seen.comments)))


def after_proposal(pull: PullState, commit: str) -> PullState:
    if commit != pull.commit:
        pull = _without(pull, {job.id for job in jobs_among(pull.untold)})
        pull = replace(pull, jobs=None)
    return replace(pull, is_open=True, commit=commit)


def after_work_by_hand(pull: PullState) -> PullState:
    """Whoever delivers new work by hand answers the reviewers too."""
    asks = tuple(replace(ask, stage="answered") for ask in pull.asks)
    return replace(pull, asks=asks, is_given_up=False)


def after_briefing(pull: PullState, heard: int, cause: str, at: float) -> PullState:
    if not pull.is_open:
        return pull
    asks = list(pull.asks)
    if cause == "conflict":
        asks.append(Ask(None))
    fitting = for_one_round([ask for ask in asks if ask.stage == "untold"])
    for index, ask in enumerate(asks):
        if ask in fitting and ask.news <= heard:
            asks[index] = replace(ask, stage="told", commit=pull.commit, told_at=at)
    return replace(pull, asks=tuple(asks), is_given_up=False)


def after_reply(pull: PullState) -> PullState:
    asks = list(pull.asks)
    for index, ask in enumerate(asks):
        if ask.stage == "told":
            asks[index] = replace(ask, stage="answered")
    return replace(pull, asks=tuple(asks))


def _without(pull: PullState, ids: set[str]) -> PullState:
    """What the worker has been told of stays."""
    gone = [ask for ask in pull.untold if ask.subject and ask.subject.id in ids]
    return replace(pull, asks=tuple(ask for ask in pull.asks if ask not in gone))
