"""What a process is meant to have. Nothing here says how a back end gives it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from keiyaku.settings import Limits, Reach
from keiyaku.world import World

# A `confined` agent runs in our sandbox. Outside it, an agent is `guarded` by its own sandbox or
# by having to ask first, unless the user has turned the sandbox off and left it `open`.
Mode = Literal["confined", "guarded", "open"]

# Where two rules name one path, the kind that is later in this list wins.
Kind = Literal["link", "read", "write", "protect", "hide", "replace", "replace-writable", "layer"]
WRITABLE_KINDS = ("write", "replace-writable", "layer")


class Rule(Struct, frozen=True):
    """What the process finds at `path`. A rule for a deeper path overrides one for a shallower.

    What no rule names is out of its sight. Every back end gives these four:

    - `read` and `write`;
    - `protect`, which makes read-only a part of what another rule gives;
    - `hide`, which takes away a part of what another rule gives.

    These need a back end that can remap paths:

    - `replace` and `replace-writable` show `source` at `path`;
    - `link` is a symbolic link to `source`;
    - `layer` starts as `source`, and keeps all that is written to it in `changes`.
    """

    kind: Kind
    path: Path
    source: Path | None = None
    changes: Path | None = None


class Needs(Struct, frozen=True, kw_only=True):
    """What one thing, such as git, a toolchain or an agent, needs in order to work inside."""

    rules: Sequence[Rule] = ()
    home_links: Mapping[str, Path] = {}  # Links to make in the private home, by relative name.
    home_files: Mapping[str, bytes] = {}  # Files to write there.
    env: Mapping[str, str] = {}
    first_on_path: Sequence[Path] = ()  # Directories to put before the rest of PATH.


class Grant(Struct, frozen=True, kw_only=True):
    """What the caller of a `Site` asks for."""

    workdir: Path
    writable: Sequence[Path]  # With the working directory, unless that is read-only.
    place: Path  # A directory of Keiyaku's for this sandbox. It holds the private home and /tmp.
    needs: Needs = Needs()  # Its variables are set whatever their names.
    programs: Sequence[str] = ()  # Words that the user chose. The files that they name can be read.
    secrets: Sequence[str] = ()  # Globs for secret variables that it may have.
    network: Reach | None = None  # None follows the user's settings.
    endpoints: Sequence[str] = ()  # URLs that it can reach even with no network: an agent's own.
    port: int | None = None  # One that it may listen on even with no network.
    runs_target: bool = False  # It runs only the target's code, so it writes the shared cache.
    sealed: bool = False  # It sees hidden files, so it gets no network and leaves no lasting write.
    by_user: bool = False  # A person typed it, so git's own files need not be guarded from it.


class Room(Struct, frozen=True, kw_only=True):
    """One sandbox, as it is described to the modules that say what something needs in it."""

    world: World
    grant: Grant
    user_env: Mapping[str, str]  # The caller's variables, with the real home and every secret.
    home: Path  # The private home.
    cache: Path  # The package caches, as the process sees them.
    own_store: Path  # Ours, out of its sight, and as lasting as its own cache. For layers' changes.
    proxy_port: int | None  # On its loopback. None when it has the machine's own network.
    can_remap: bool

    @property
    def user_home(self) -> Path:
        return Path(self.user_env.get("HOME") or Path.home())


class Network(Struct, frozen=True, kw_only=True):
    reach: Reach
    hosts: Sequence[str] = ()  # Allowed by name, whatever their addresses.
    ports: Sequence[int] = ()  # Ports of this machine's loopback that it may connect to.
    endpoints: Sequence[str] = ()
    own_port: int | None = None


class Policy(Struct, frozen=True, kw_only=True):
    """All that a back end is asked to carry out."""

    workdir: Path
    rules: Sequence[Rule]
    network: Network
    limits: Limits
