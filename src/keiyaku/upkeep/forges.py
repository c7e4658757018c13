"""Which forge each remote is on, and whether there is a token for it. No forge is asked."""

import os
import shutil
from collections.abc import Iterator

from keiyaku import settings
from keiyaku.errors import Refused
from keiyaku.forge import registry
from keiyaku.forge.address import of_git_remote
from keiyaku.forge.model import Address
from keiyaku.git.run import Git
from keiyaku.world import World

NAMES = {"github": "GitHub", "gitlab": "GitLab", "gitea": "Gitea or Forgejo"}


def describe(world: World) -> Iterator[tuple[str, str]]:
    """A message for each remote, with the fix if something is lacking."""
    if not world.git_dir:
        return
    try:
        settings.forges(world.home)
    except Refused:  # That is reported with the settings.
        return
    git = Git(world.root)
    for remote in git("remote").splitlines():
        try:
            address = of_git_remote(git, remote)
        except Refused:  # Such as a directory on this machine.
            continue
        login, fix = _login(world, address)
        kind = NAMES[registry.entry(world, address).kind]
        yield f"{remote} is {address.url} ({kind}); {login}", fix


def _login(world: World, address: Address) -> tuple[str, str]:
    if not registry.is_known(world, address):
        return "`forges` does not name its host", registry.how_to_name(world, address)
    is_github = registry.entry(world, address).kind == "github"
    if is_github and not shutil.which("gh"):
        return "gh is not installed", "for pull requests and issues, install gh"
    variable = registry.token_variable(world, address)
    if variable and os.environ.get(variable, "").strip():
        return f"${variable} is set", ""
    if variable:
        return f"${variable} is not set", f"for pull requests, set it to a token of {address.host}"
    if is_github:
        return "gh's own login is used", ""
    return "it has no token", f"give {address.host} a `tokenEnv` in your `forges` setting"
