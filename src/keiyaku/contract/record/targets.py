"""Where a contract lands: a local branch, or one that is shared through a remote."""

from msgspec import Struct

from keiyaku.errors import Refused
from keiyaku.git import remote
from keiyaku.git.commits import resolve
from keiyaku.git.remote import RemoteBranch
from keiyaku.git.run import Git
from keiyaku.settings import Settings


class Target(Struct, frozen=True):
    name: str  # `main`, or `origin/main`.
    shared: RemoteBranch | None = None
    pull_request: bool = False

    @property
    def ref(self) -> str:
        return self.shared.tracking if self.shared else f"refs/heads/{self.name}"


def choose(git: Git, name: str, pull_request: bool, settings: Settings) -> Target:
    """Only the caller's own words lead to a push. A setting decides how, never whether."""
    name = name.removeprefix("refs/heads/")
    local = "/" not in name or resolve(git, f"refs/heads/{name}")
    if local and pull_request:
        name = f"{git.ask('config', f'branch.{name}.remote') or 'origin'}/{name}"
    shared = remote.named(git, name) if pull_request or not local else None
    if pull_request and not shared:
        hint = "name the remote and its branch, as in --target origin/main"
        raise Refused("no-target", f"a pull request needs a remote, and {name} names none", hint)
    return Target(
        name, shared, bool(shared) and (pull_request or settings.landing == "pull-request")
    )
