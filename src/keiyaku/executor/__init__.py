"""Where trials and checks are carried out: in this process, or on runners through Temporal.

A piece of work is a function from one parcel of named files to another.
"""

from collections.abc import Callable

from keiyaku.settings import Temporal
from keiyaku.system import extras

Parcel = dict[str, bytes]
Work = Callable[[Parcel, Callable[[], bool]], Parcel]  # The callable tells it to give up.


def submit(
    server: Temporal | None,
    kind: str,
    id: str,
    work: Work,
    parcel: Parcel,
    cancelled: Callable[[], bool],
) -> Parcel:
    """On a server, the same `id` again gives the first result, and `kind` names the work."""
    if server is None:
        return work(parcel, cancelled)
    extras.require("temporal", "temporalio")
    from keiyaku.executor import temporal

    return temporal.submit(server, kind, id, parcel, cancelled)
