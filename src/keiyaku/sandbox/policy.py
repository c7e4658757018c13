"""The rules on files that every sandbox has. docs/confinement.md gives them in words."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import json

from keiyaku import settings
from keiyaku.git.discover import linked_worktrees
from keiyaku.sandbox import credentials
from keiyaku.sandbox.model import Grant, Network, Room, Rule
from keiyaku.settings import Openings
from keiyaku.world import World

SYSTEM_DIRECTORIES = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix /gnu /snap
    /run/current-system /run/opengl-driver /var/lib/dpkg /var/lib/rpm /var/lib/ca-certificates
    /var/cache/fontconfig
""".split()
# Any user but root is refused these anyway.
SYSTEM_SECRETS = """
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private
    /etc/pki/tls/private /etc/apt/auth.conf /etc/apt/auth.conf.d /etc/environment /etc/krb5.keytab
    /etc/NetworkManager /etc/wireguard /etc/letsencrypt /etc/kubernetes
""".split()


def network(grant: Grant, opened: Openings) -> Network:
    if grant.sealed:
        return Network(reach="disabled", own_port=grant.port)
    reach = opened.network
    if grant.network is not None:
        reach = grant.network
    if reach == "disabled":
        return Network(reach=reach, endpoints=grant.endpoints, own_port=grant.port)
    return Network(
        reach=reach,
        hosts=opened.hosts,
        ports=opened.ports,
        endpoints=grant.endpoints,
        own_port=grant.port,
    )


def base_rules(room: Room, opened: Openings) -> Iterator[Rule]:
    readable = [Path(path).expanduser() for path in opened.readable]
    writable = list(room.grant.writable)
    opened_for_writing = [Path(path).expanduser() for path in opened.writable]
    if room.grant.sealed:
        readable += opened_for_writing
    else:
        writable += opened_for_writing

    for path in (*system_paths(), *own_install(), room.world.root, room.grant.workdir, *readable):
        yield Rule("read", path)
    for path in (*writable, room.home):
        yield Rule("write", path)

    if room.grant.by_user and not room.can_remap:
        return
    named = {path.resolve() for path in (*readable, *writable)}
    for path in _secrets(room):
        if os.path.exists(path) and path.resolve() not in named:
            yield Rule("hide", path)
    for path in _keiyakus_own(room.world):
        yield Rule("hide", path)
    if any(room.world.project.is_relative_to(path) for path in writable):
        room.world.project.mkdir(exist_ok=True)  # Or it could be made, with settings in it.
    yield Rule("protect", room.world.project)


def untrusted_directories(world: World, grant: Grant) -> list[Path]:
    """Those whose files a worker, or the author of a cloned project, could have written.

    Keiyaku's home comes first.
    """
    found = [world.home, world.root, grant.workdir, grant.place, *grant.writable]
    found += [Path(path).expanduser() for path in settings.openings(world).writable]
    return found + other_checkouts(world)


def other_checkouts(world: World) -> list[Path]:
    """The worktrees that the user has added outside the main checkout."""
    if world.git_dir is None:
        return []
    checkouts = (path for _, path in linked_worktrees(world.git_dir))
    ours = (world.root, world.home)
    return [path for path in checkouts if not any(map(path.is_relative_to, ours))]


def system_paths() -> list[Path]:
    # The resolver's file is often a link into /run, which is otherwise out of sight.
    return [Path(path) for path in (*SYSTEM_DIRECTORIES, "/etc/resolv.conf")]


def own_install() -> list[Path]:
    """What it takes to run `keiyaku` and its SDK inside."""
    source = Path(__file__).parents[2]
    libraries = [Path(path) for path in sys.path if path.endswith("-packages")]
    found = [source, Path(sys.executable), *libraries]
    for prefix in {Path(sys.prefix), Path(sys.base_prefix)}:
        # A prefix may be as wide as ~/.local, so only the parts that are Python's are named.
        found += [prefix / "bin", prefix / "pyvenv.cfg", *prefix.glob("lib*/*python*")]
    return [*found, Path(sys.prefix, "lib64")]


def _secrets(room: Room) -> Iterator[Path]:
    """Most of these are out of sight already. This is for when a wide grant takes them in."""
    envs = (os.environ, room.user_env)
    yield from map(Path, SYSTEM_SECRETS)
    yield from credentials.paths(*envs)
    for home in credentials.homes(*envs):
        in_system = any(Path(top) in home.parents for top in SYSTEM_DIRECTORIES)
        if in_system and not home.is_relative_to(room.world.root):
            yield home


def _keiyakus_own(world: World) -> Iterator[Path]:
    world.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    yield world.state
    yield world.home
    for listing in world.concealed.glob("[!.]*"):
        with suppress(FileNotFoundError):  # Its contract has just closed.
            yield from map(Path, json.decode(listing.read_bytes()))
    server = settings.temporal(world)
    if server and server.remote.startswith(("/", "file:")):  # Hidden checks go through it.
        yield Path(server.remote.removeprefix("file://"))
