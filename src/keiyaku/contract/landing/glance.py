"""The short look that `status` takes at open pull requests. With none, it loads no client."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from keiyaku.contract.record import forge_looks
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.system.locks import is_held

GLANCE_SECONDS = 5


def glance(repo: Repository, contracts: Sequence[Contract]) -> bool:
    """Returns whether the forge was asked, and so whether the journal may have changed."""
    due = [contract for contract in contracts if _is_due(repo, contract)]
    if not due:
        return False
    from concurrent.futures import wait
    from functools import partial

    from keiyaku.contract.landing import polling
    from keiyaku.system.threads import in_background

    looks = [in_background(partial(polling.look, repo, c.id, only_if_due=True)) for c in due]
    wait(looks, GLANCE_SECONDS)
    for contract, look in zip(due, looks, strict=True):
        if look.done():
            look.result()
        else:
            trouble = f"the forge gave no answer in {GLANCE_SECONDS} seconds"
            last = forge_looks.read(repo, contract)
            forge_looks.write(repo, contract, replace(last, trouble=trouble, is_outage=True))
    return True


def _is_due(repo: Repository, contract: Contract) -> bool:
    if contract.closed or not contract.pull.is_open:
        return False
    last = forge_looks.read(repo, contract)
    if time.time() < max(last.due, last.barred_until) or is_held(
        repo.locks.forge(contract.id).path
    ):
        return False
    # A loop looks after each turn. A merge that was noticed sooner would remove its worktree.
    return not is_held(repo.locks.run(contract.race).path)
