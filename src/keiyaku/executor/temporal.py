"""Work through Temporal, which hands it to a runner and retries it if the runner is lost.

Parcels travel through a git remote, so Temporal's payloads hold only the names of refs.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from keiyaku.errors import Fault, KeiyakuError, Refused
from keiyaku.executor import Parcel, Work
from keiyaku.git import parcels
from keiyaku.settings import Temporal
from keiyaku.system.bounded import Cancelled
from keiyaku.system.threads import in_background

MOST_TRIES = 5
LOOK_SECONDS = 0.5


@workflow.defn(name="keiyaku", sandboxed=False)
class OnePiece:
    @workflow.run
    async def run(self, kind: str, ref: str, lost_after: float) -> str:
        result: str = await workflow.execute_activity(
            "work",
            args=[kind, ref],
            start_to_close_timeout=timedelta(days=7),  # The work has timeouts of its own.
            heartbeat_timeout=timedelta(seconds=lost_after),
            retry_policy=RetryPolicy(maximum_attempts=MOST_TRIES),
        )
        return result


def submit(
    server: Temporal, kind: str, id: str, parcel: Parcel, cancelled: Callable[[], bool]
) -> Parcel:
    ref = parcels.send(server.remote, parcel)
    try:
        result_ref = asyncio.run(_result(server, kind, id, ref, cancelled))
        return parcels.receive(server.remote, result_ref)
    except WorkflowFailureError as failure:
        # Temporal wraps the work's own error in one for the activity, and that in this one.
        cause = getattr(failure.cause, "cause", None) or failure.cause
        if isinstance(cause, ApplicationError) and cause.non_retryable:
            raise Refused(cause.type or "refused", cause.message) from failure
        raise Fault("runner", f"no runner could do it: {cause}") from failure
    except RPCError as error:
        raise Fault("runner", f"Temporal at {server.address}: {error}") from error
    finally:
        parcels.discard(server.remote, ref)


async def _result(
    server: Temporal, kind: str, id: str, ref: str, cancelled: Callable[[], bool]
) -> str:
    client = await _connect(server)
    with suppress(WorkflowAlreadyStartedError):
        await client.start_workflow(
            OnePiece.run,
            args=[kind, ref, server.lost_after_seconds],
            id=id,
            task_queue=server.task_queue,
            id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
        )
    handle = client.get_workflow_handle(id)
    result = asyncio.create_task(_result_across_restarts(handle))
    while not await _ends_soon(result):
        if cancelled():
            await handle.cancel()
            raise Cancelled
    return str(result.result())


async def _result_across_restarts(handle: WorkflowHandle[Any, Any]) -> object:
    """A restart of the server can outlast the client's own retries, and the work survives it."""
    for _ in range(MOST_TRIES):
        try:
            return await handle.result()
        except RPCError as error:
            if error.status not in (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED):
                raise
    return await handle.result()


async def serve(
    server: Temporal, works: Mapping[str, Work], width: int, say: Callable[[str], None]
) -> None:
    """Take work until stopped."""

    def carry_out(kind: str, ref: str, stop: threading.Event) -> str:
        parcel = parcels.receive(server.remote, ref)
        result = works[kind](parcel, stop.is_set)
        return parcels.send(server.remote, result)

    @activity.defn(name="work")
    async def work(kind: str, ref: str) -> str:
        say(f"took {activity.info().workflow_id}")
        stop = threading.Event()
        doing = asyncio.wrap_future(in_background(partial(carry_out, kind, ref, stop)))
        try:
            while not await _ends_soon(doing):
                activity.heartbeat()
            return doing.result()
        except KeiyakuError as error:  # A fault may be this machine's, and another can try.
            final = not isinstance(error, Fault)
            raise ApplicationError(error.message, type=error.code, non_retryable=final) from error
        finally:
            stop.set()

    client = await _connect(server)
    say(f"taking work from {server.task_queue} at {server.address}")
    await Worker(
        client,
        workflows=[OnePiece],
        activities=[work],
        max_cached_workflows=0,
        task_queue=server.task_queue,
        max_concurrent_activities=width,
    ).run()


async def _ends_soon(future: asyncio.Future[Any]) -> bool:
    await asyncio.wait([future], timeout=LOOK_SECONDS)
    return future.done()


async def _connect(server: Temporal) -> Client:
    key = os.environ.get(server.api_key_env or "")
    try:
        return await Client.connect(
            server.address, namespace=server.namespace, api_key=key, tls=server.tls or bool(key)
        )
    except RuntimeError as error:
        raise Fault("runner", f"cannot reach Temporal at {server.address}: {error}") from error
