"""Hand work to many coding agents, and let only proven work reach main."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keiyaku.api.akuma_handles import Akuma, Akumas, Mapped, Result, Status
    from keiyaku.api.contracts import Contracts
    from keiyaku.api.owner import Host
    from keiyaku.api.report import Reports
    from keiyaku.api.tasks import Tasks
    from keiyaku.errors import KeiyakuError
    from keiyaku.plan.operations import Plans
    from keiyaku.run.answers import Answers
    from keiyaku.run.operations import Runs
    from keiyaku.world import World

__all__ = [
    "Akuma",
    "Akumas",
    "Answers",
    "Contracts",
    "Host",
    "KeiyakuError",
    "Mapped",
    "Plans",
    "Reports",
    "Result",
    "Runs",
    "Status",
    "Tasks",
    "World",
]

# Every command imports this package, so a public name is loaded only when it is asked for.
_HOMES = {
    "Akuma": "api.akuma_handles",
    "Akumas": "api.akuma_handles",
    "Answers": "run.answers",
    "Contracts": "api.contracts",
    "Host": "api.owner",
    "KeiyakuError": "errors",
    "Mapped": "api.akuma_handles",
    "Plans": "plan.operations",
    "Reports": "api.report",
    "Result": "api.akuma_handles",
    "Runs": "run.operations",
    "Status": "api.akuma_handles",
    "Tasks": "api.tasks",
    "World": "world",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'keiyaku' has no attribute {name!r}")
    return getattr(import_module(f"keiyaku.{_HOMES[name]}"), name)
