"""Where trials and checks are carried out: in this process, or on runners through Temporal.

A piece of work is a function from one parcel of named files to another.
"""

from collections.abc import Callable
from importlib.util import find_spec

from keiyaku.errors import Refused
from keiyaku.settings import Temporal

Parcel = dict[str, bytes]
Work = Callable[[Parcel, Callable[[], bool]], Parcel]  # The second says if it is cancelled.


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
    insist_on_library()
    from keiyaku.executor import temporal

    return temporal.submit(server, kind, id, parcel, cancelled)


def insist_on_library() -> None:
    if find_spec("temporalio") is None:
        raise Refused("extra-missing", "runners need temporalio", "pip install 'keiyaku[temporal]'")
