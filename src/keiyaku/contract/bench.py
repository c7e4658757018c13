"""Apart from `execution`, which a verdict from stored runs has no need to import."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from keiyaku.contract.repository import Progress, Repository
from keiyaku.settings import Settings


class Bench(Struct, frozen=True):
    """What checks run with."""

    repo: Repository
    settings: Settings
    tools: Mapping[str, str]  # The deliverer's PATH and the like.
    progress: Progress
    cancelled: Callable[[], bool] = lambda: False
