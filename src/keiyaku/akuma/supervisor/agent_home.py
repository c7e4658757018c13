"""An agent's own directories in a sandbox's private home, with the user's settings in them."""

from collections.abc import Mapping
from pathlib import Path

from keiyaku.akuma.providers.base import Footprint
from keiyaku.sandbox import private
from keiyaku.sandbox.model import Needs, Rule

_XDG_DEFAULTS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}


def own_directory(state: Path, directory: Path) -> Path:
    """Where a worker keeps what it has in the place of one of `Footprint.private`."""
    # By its last two names, which tell ~/.config/x from ~/.local/share/x under any home.
    parent = ""
    if directory.parent.name in (".config", "share", "state"):
        parent = directory.parent.name
    return state / "private" / f"{parent}-{directory.name}"


def needs(footprint: Footprint, state: Path, env: Mapping[str, str]) -> Needs:
    links = {}
    variables: dict[str, str] = {}
    for directory in footprint.private:
        own = own_directory(state, directory)
        with private.opened(state, own.relative_to(state).parts):
            pass
        name = _name_in_home(directory, env)
        if name:
            links[name] = own
        variables |= {key: str(own) for key, value in env.items() if value == str(directory)}
    rules = []
    for path in (*footprint.readonly, *footprint.shared):
        if not path.exists():
            continue
        rules.append(Rule("read", path))
        outer = [directory for directory in footprint.private if directory in path.parents]
        name = _name_in_home(path, env)
        if outer:
            inside = own_directory(state, outer[0]) / path.relative_to(outer[0])
            private.furnish_home(state, [Needs(home_links={str(inside.relative_to(state)): path})])
        elif name:
            links[name] = path
    return Needs(rules=rules, home_links=links, env=variables)


def _name_in_home(path: Path, env: Mapping[str, str]) -> str | None:
    for variable, default in _XDG_DEFAULTS.items():
        if env.get(variable) and path.is_relative_to(env[variable]):
            return str(default / path.relative_to(env[variable]))
    if path.is_relative_to(env.get("HOME") or Path.home()):
        return str(path.relative_to(env.get("HOME") or Path.home()))
    return None
