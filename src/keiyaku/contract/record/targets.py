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
    def remote(self) -> str:
        if self.shared:
            return self.shared.remote
        return ""

    @property
    def branch(self) -> str:
        """Its name, without the remote's."""
        if self.shared:
            return self.name.removeprefix(f"{self.shared.remote}/")
        return self.name

    @property
    def is_a_workers(self) -> bool:
        """Whether it is the branch of another contract, whose code nobody has checked."""
        return self.branch.startswith("kei/")

    @property
    def ref(self) -> str:
        if self.shared:
            return self.shared.tracking
        return f"refs/heads/{self.name}"


def choose(git: Git, name: str, pull_request: bool, settings: Settings) -> Target:
    """Work goes to a remote only if the caller names one or asks for a pull request.

    The settings decide how work gets there, and never whether it does.
    """
    name = name.removeprefix("refs/heads/")
    local = "/" not in name or resolve(git, f"refs/heads/{name}")
    if local and not pull_request:
        return Target(name)
    if local:
        remote_name = git.ask("config", f"branch.{name}.remote") or "origin"
        name = f"{remote_name}/{name}"
    shared = remote.named(git, name)
    if shared:
        return Target(name, shared, pull_request or settings.landing == "pull-request")
    if pull_request:
        hint = "name the remote and its branch, as in --target origin/main"
        raise Refused("no-target", f"a pull request needs a remote, and {name} names none", hint)
    return Target(name)
