"""What a check runs with. A verdict from stored runs needs this, and not `execute`."""

from collections.abc import Callable, Collection, Mapping

from msgspec import Struct

from keiyaku.settings import Settings
from keiyaku.system.progress import Progress, silent
from keiyaku.world import World


class CheckContext(Struct, frozen=True):
    world: World
    settings: Settings
    tools: Mapping[str, str] = {}  # The deliverer's PATH and the like.
    progress: Progress = silent
    cancelled: Callable[[], bool] = lambda: False
    # The scripts that no worker wrote. When they run on the target, they fill the shared cache.
    users_scripts: Collection[str] = ()
    branch: str = ""  # The target's, with no remote before it.
    remote: str = ""  # Set if the target is a remote's branch.
    # Keeps an object, by its id, from `git gc` for as long as the checks go on.
    keep: Callable[[str], None] = lambda _: None
    # In a stack, the numbers of the runs by which its lower members were verified.
    runs_below: Collection[int] = ()
    is_passing: bool = False  # The repository goes after this run, so nothing is kept for it.
