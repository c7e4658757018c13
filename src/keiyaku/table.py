"""The whole table of operations: where they are declared, and which of them a lead is not offered.

Importing a module declares its operations. A command imports only the module that it needs. The
supervisor and the MCP server are asked for operations by name, so they look here.
"""

from importlib import import_module

from keiyaku.api.operation import TABLE, Operation
from keiyaku.errors import Usage

# The modules that declare operations, by the word before the dot in the operations' names.
MODULES = {
    "akuma": "keiyaku.api.akuma_operations",
    "answer": "keiyaku.run.answers",
    "board": "keiyaku.api.board",
    "campaign": "keiyaku.campaign.operations",
    "contract": "keiyaku.api.contracts",
    "events": "keiyaku.api.events",
    "evidence": "keiyaku.api.evidence",
    "host": "keiyaku.api.install",
    "job": "keiyaku.api.jobs",
    "plan": "keiyaku.plan.operations",
    "report": "keiyaku.api.report",
    "run": "keiyaku.run.operations",
    "task": "keiyaku.api.tasks",
    "upkeep": "keiyaku.api.upkeep",
}

# Steps of other verbs. They are operations so that those verbs also work inside a worker.
INTERNAL = frozenset(
    {
        "akuma.archetype",
        "akuma.close-host",
        "akuma.exists",
        "akuma.idle",
        "akuma.result",
        "contract.exists",
        "evidence.doubt",
    }
)

# An agent is given no tool that rewrites the configuration of agent programs, its own included.
NOT_FOR_AGENTS = frozenset({"host.install"})


def find(name: str) -> Operation:
    family = name.partition(".")[0]
    if family in MODULES:
        import_module(MODULES[family])
    if name not in TABLE:
        raise Usage("usage", f"there is no operation {name!r}")
    return TABLE[name]


def every_operation() -> list[Operation]:
    for module in MODULES.values():
        import_module(module)
    return list(TABLE.values())


def offered_to_agents() -> list[Operation]:
    withheld = INTERNAL | NOT_FOR_AGENTS
    return [operation for operation in every_operation() if operation.name not in withheld]
