"""The jobs of a merge request's head commit, wherever GitLab runs them."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from keiyaku.errors import Refused
from keiyaku.forge import gitlab_shapes as wire
from keiyaku.forge import job_logs
from keiyaku.forge.gitlab_api import Api
from keiyaku.forge.model import ForgeJob, JobState

MOST_LEVELS = 3  # Of pipelines that other pipelines trigger.


def jobs(api: Api, request: wire.MergeRequest, commit: str) -> list[ForgeJob]:
    """The commit's statuses repeat the jobs of all its pipelines. The head pipeline's win."""
    found = {job.name: job for job in _statuses(api, request, commit)}
    pipeline = request.head_pipeline
    if pipeline:
        with _where_readable():  # It may be in a fork whose pipelines we may not read.
            if _is_of(api, pipeline, commit):
                found |= {job.name: job for job in _of_pipeline(api, pipeline)}
    return list(found.values())


def end_of_log(api: Api, job: ForgeJob) -> str:
    project, _, number = job.id.partition(":")
    if number.isdecimal():
        with _where_readable():  # Triggers and outside statuses have no log, and logs are erased.
            return job_logs.of_gitlab(api.tail(f"projects/{int(project)}/jobs/{number}/trace"))
    return ""


@contextmanager
def _where_readable() -> Iterator[None]:
    """An answer that we do not understand is still an error, or it could hide a failed job."""
    try:
        yield
    except Refused as error:
        if error.code not in ("forge-login", "forge-not-found"):
            raise


def _statuses(api: Api, request: wire.MergeRequest, commit: str) -> list[ForgeJob]:
    """The oldest first. An outside service may report to the fork, or to the project itself."""
    found: dict[int, ForgeJob] = {}
    for project in filter(None, {request.target_project_id, request.source_project_id}):
        path = f"projects/{project}/repository/commits/{quote(commit)}/statuses"
        with _where_readable():  # CI may be turned off there, or the commit may be unknown yet.
            found |= {status.id: _job(project, status) for status in api.listed(path, wire.Job)}
    return [found[number] for number in sorted(found)]


def _is_of(api: Api, pipeline: wire.Pipeline, commit: str) -> bool:
    """After a push, the head pipeline is the old commit's until a new one has been made."""
    if pipeline.sha == commit:
        return True
    ref = pipeline.ref or ""
    if not ref.startswith("refs/merge-requests/") or ref.endswith("/head"):
        return False
    # A pipeline for the merged result runs on a merge of the commit into the target.
    path = f"projects/{pipeline.project_id}/repository/commits/{quote(pipeline.sha)}"
    return commit in api.get(path, wire.Commit).parent_ids


def _of_pipeline(api: Api, pipeline: wire.Pipeline, above: tuple[str, ...] = ()) -> list[ForgeJob]:
    project = pipeline.project_id
    path = f"projects/{project}/pipelines/{pipeline.id}"
    listed = api.listed(f"{path}/jobs", wire.Job) + api.listed(f"{path}/bridges", wire.Job)
    found = []
    for job in sorted(listed, key=lambda job: job.id):
        found.append(_job(project, job, above))
        if job.downstream_pipeline and _state(job) != "passed" and len(above) < MOST_LEVELS:
            with _where_readable():  # It may be in a project that we may not read.
                found += _of_pipeline(api, job.downstream_pipeline, (*above, job.name))
    if pipeline.yaml_errors:  # Such a pipeline fails without any job.
        name = " / ".join([*above, "pipeline"])
        job_id = f"{project}:pipeline-{pipeline.id}"
        found.append(ForgeJob(job_id, name, "failed", pipeline.web_url, pipeline.yaml_errors))
    return found


def _job(project: int, job: wire.Job, above: tuple[str, ...] = ()) -> ForgeJob:
    return ForgeJob(
        f"{project}:{job.id}",
        " / ".join([*above, job.name]),
        _state(job),
        job.web_url or job.target_url or "",
        job.description or (job.failure_reason or job.status).replace("_", " "),
    )


def _state(job: wire.Job) -> JobState:
    if job.status in ("success", "skipped"):
        return "passed"
    if job.allow_failure and job.status in ("failed", "canceled", "manual"):
        return "passed"
    if job.status == "failed":
        return "failed"
    if job.status in ("canceled", "manual"):
        return "idle"
    return "pending"
