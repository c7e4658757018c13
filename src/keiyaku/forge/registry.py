"""The client for an address, with the token that the user set for its host."""

import os
from typing import Any, cast

from keiyaku import settings
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.forge import hosts
from keiyaku.forge.model import Address, Forge
from keiyaku.settings import ForgeEntry
from keiyaku.system.units import parse_duration
from keiyaku.world import World

USUAL_TOKENS = {"gitlab.com": "GITLAB_TOKEN", "codeberg.org": "CODEBERG_TOKEN"}


def connect(world: World, address: Address) -> Forge:
    """This sends no request. Each client's library is slow to load, so only one is imported."""
    kind = entry(world, address).kind
    token = _token(world, address)
    if kind == "gitea":
        from keiyaku.forge.gitea import Gitea

        return Gitea(address, token)
    if kind == "gitlab":
        from keiyaku.forge.gitlab import GitLab

        return GitLab(address, token)
    from keiyaku.forge.github import GitHub

    github: Forge = GitHub(address, token or None, settings.forge_tokens(world))
    if is_known(world, address):
        return github
    return cast(Forge, _Guessed(github, how_to_name(world, address)))


def poll_seconds(world: World, address: Address) -> float:
    return parse_duration(entry(world, address).poll)


def is_known(world: World, address: Address) -> bool:
    return hosts.entry_of(hosts.known(world.home), address.host) is not None


def entry(world: World, address: Address) -> ForgeEntry:
    """A host that nobody has named is taken for GitHub Enterprise, and left to `gh`."""
    return hosts.entry_of(hosts.known(world.home), address.host) or ForgeEntry("github")


def token_variable(world: World, address: Address) -> str | None:
    named = entry(world, address).token_env
    if named:
        return named
    usual = USUAL_TOKENS.get(address.host)
    if usual in settings.forge_tokens(world):  # Then it holds another host's token.
        return None
    # GitLab's own tool sends that token to the host that this variable names.
    glabs_host = os.environ.get("GITLAB_HOST") or "gitlab.com"
    if usual == "GITLAB_TOKEN" and glabs_host.removeprefix("https://").strip("/") != address.host:
        return None
    return usual


def how_to_name(world: World, address: Address) -> str:
    example = f'{{"{address.host}": {{"kind": "gitlab", "tokenEnv": "NAME"}}}}'
    return (
        f"{address.host} is taken for GitHub; if it is GitLab, Gitea or Forgejo, set `forges` in"
        f" {world.home / 'settings.json'}, such as {example}"
    )


def _token(world: World, address: Address) -> str:
    """Empty if there is none. What is public can be read without one."""
    variable = token_variable(world, address)
    if not variable:
        return ""
    token = os.environ.get(variable, "").strip()
    hint = f"set ${variable} to a token of {address.host}"
    if not token and entry(world, address).token_env:
        raise Refused("forge-login", f"`forges` names ${variable}, which is not set", hint)
    # An HTTP library would refuse such a header, and quote it in its error.
    if not (token.isascii() and token.isprintable()):
        raise Refused("forge-login", f"${variable} holds characters that no token has", hint)
    return token


class _Guessed:
    """A client whose errors say that the kind of forge was only a guess."""

    def __init__(self, forge: Forge, hint: str) -> None:
        self.address = forge.address
        self._forge = forge
        self._hint = hint

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._forge, name)

        def call(*arguments: Any, **options: Any) -> Any:
            try:
                return method(*arguments, **options)
            except KeiyakuError as error:
                error.hint = f"{error.hint}\n{self._hint}".strip()
                raise

        return call
