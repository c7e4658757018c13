"""How a worker's `Birth` is stored.

People back a database up, and attach it to bug reports. So a secret that an archetype spells out
is kept in a private file in the worker's directory, and the database holds a placeholder.
"""

from contextlib import suppress
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from keiyaku.akuma.model.records import Birth
from keiyaku.system.files import write_atomically
from keiyaku.system.secrets import names_a_secret

SECRETS_FILE = "keys"
PLACEHOLDER = "(in the file `keys`)"


def encode(birth: Birth, directory: Path) -> bytes:
    """Write the secrets into `directory`, and return the rest for the database."""
    public = dict(birth.archetype.env)
    secrets = {}
    for name, value in birth.archetype.env.items():
        if name == birth.archetype.api_key_env or names_a_secret(name):
            secrets[name] = value
            public[name] = PLACEHOLDER
    if secrets:
        write_atomically(directory / SECRETS_FILE, json.encode(secrets), 0o600)
    return json.encode(_with_env(birth, public))


def decode(stored: bytes, directory: Path) -> Birth:
    """If the file of secrets is gone, those variables are left unset."""
    birth = json.decode(stored, type=Birth)
    if PLACEHOLDER not in birth.archetype.env.values():
        return birth
    env = {name: value for name, value in birth.archetype.env.items() if value != PLACEHOLDER}
    with suppress(FileNotFoundError):
        env |= json.decode((directory / SECRETS_FILE).read_bytes())
    return _with_env(birth, env)


def _with_env(birth: Birth, env: dict[str, str]) -> Birth:
    return replace(birth, archetype=replace(birth.archetype, env=env))
