"""When the forge was last asked about a contract. All processes share this, and so its rate limit.

A contract has a file here from its first look until nothing more is owed to the forge. That can be
after it has been cleaned up.
"""

from pathlib import Path

import msgspec
from msgspec import Struct

from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository, id_of
from keiyaku.system.files import write_atomically


class Look(Struct, frozen=True):
    due: float = 0  # When the next look may be taken unasked.
    barred_until: float = 0  # The forge has asked us to stay away until then.
    answered: float = 0  # When it last answered in full.
    trouble: str = ""  # Why it has not since.
    is_outage: bool = False  # That trouble may pass by itself.
    strangers: dict[str, float] = {}  # When each was found to have no write access.


def read(repo: Repository, contract: Contract) -> Look:
    try:
        return msgspec.json.decode(_path(repo, contract).read_bytes(), type=Look)
    except (FileNotFoundError, msgspec.DecodeError):
        return Look()


def write(repo: Repository, contract: Contract, look: Look) -> None:
    write_atomically(_path(repo, contract), msgspec.json.encode(look), durable=False)


def keep(repo: Repository, contract: Contract) -> None:
    """See to it that the contract is among `contracts`, even after a power cut."""
    write_atomically(_path(repo, contract), msgspec.json.encode(read(repo, contract)))


def forget(repo: Repository, contract: Contract) -> None:
    _path(repo, contract).unlink(missing_ok=True)


def contracts(repo: Repository) -> list[Contract]:
    ids = [id_of(path.stem) for path in (repo.directory / "forge").glob("*.json")]
    return [repo.journal.get(id) for id in sorted(repo.journal.states(ids))]


def _path(repo: Repository, contract: Contract) -> Path:
    return repo.directory / "forge" / f"{contract.slug}.json"
