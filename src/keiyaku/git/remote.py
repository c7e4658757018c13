"""A branch of a remote: fetching it, and moving it by compare-and-swap."""

import os
from pathlib import Path

from msgspec import Struct

from keiyaku.errors import Fault, Refused
from keiyaku.git.run import Git, GitResult
from keiyaku.system.locks import Lock

# A transfer that stalls for a minute has failed.
_HTTP_TIMEOUTS = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}
_SSH_WITH_TIMEOUTS = "ssh -o ConnectTimeout=60 -o ServerAliveInterval=20"
_NO_DIALOGS = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}


class RemoteBranch(Struct, frozen=True):
    remote: str
    name: str

    @property
    def tracking(self) -> str:
        return f"refs/remotes/{self.remote}/{self.name}"

    def fetch(self, git: Git, git_dir: Path) -> None:
        self._fetch_from(self.remote, git, git_dir)

    def _fetch_from(self, source: str, git: Git, git_dir: Path) -> None:
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        refspec = f"+refs/heads/{self.name}:{self.tracking}"
        with Lock(git_dir / "keiyaku" / "fetching.lock"):  # Two would race for the one ref.
            code, _, stderr = _transfer(git, "fetch", *options, "--", source, refspec)
        if code and "couldn't find remote ref" in stderr:
            raise Refused("no-target", f"{self.remote} has no branch {self.name}")
        if code:
            raise Fault("remote", f"could not fetch from {self.remote}: {stderr.strip()}")

    def others(self, git: Git) -> tuple[str, dict[str, str]]:
        """Ask the remote for its default branch, and for the commit of each of its branches."""
        asking = ("ls-remote", "--symref", "--", self.remote, "HEAD", "refs/heads/*")
        default = ""
        heads = {}
        for line in _transfer(git, *asking).stdout.splitlines():
            value, _, ref = line.partition("\t")
            if ref == "HEAD" and value.startswith("ref: "):
                default = value.removeprefix("ref: refs/heads/")
            elif ref.startswith("refs/heads/"):
                heads[ref.removeprefix("refs/heads/")] = value
        return default, heads

    def push(self, git: Git, git_dir: Path, commit: str, *, only_from: str | None) -> str | None:
        """Move the branch, if it is still at `only_from`. Returns the remote's words if it did not.

        With None, the branch must not exist yet.
        """
        ref = f"refs/heads/{self.name}"
        if any((git_dir / "lfs/objects").glob("*")):  # We run no hooks, so LFS's own is skipped.
            code, _, stderr = _transfer(git, "lfs", "push", self.remote, commit)
            if code:
                return stderr.strip()
        lease = f"--force-with-lease={ref}:{only_from or ''}"
        options = ("--quiet", "--no-follow-tags", "--recurse-submodules=no", lease)
        code, _, stderr = _transfer(git, "push", *options, "--", self.remote, f"{commit}:{ref}")
        if code:
            return stderr.strip()
        return None


class BranchAtPushUrl(RemoteBranch, frozen=True):
    """A branch in the repository that a remote pushes to, where it fetches from another."""

    url: str

    def fetch(self, git: Git, git_dir: Path) -> None:
        # As an argument, a login in the URL would show in the list of processes.
        url = self.url.replace("'", "'\\''")
        git = git.configured({"remote.keiyaku-push-url.url": url})
        self._fetch_from("keiyaku-push-url", git, git_dir)


def _transfer(git: Git, *arguments: str) -> GitResult:
    """Run git with no terminal. On one, ssh would ask for a passphrase whatever its stdin is."""
    chosen = "GIT_SSH" in os.environ or "GIT_SSH_COMMAND" in os.environ
    if not (chosen or git.ask("config", "core.sshCommand")):
        git = git.using(GIT_SSH_COMMAND=_SSH_WITH_TIMEOUTS)
    return git.using(**_HTTP_TIMEOUTS, **_NO_DIALOGS).attempt(*arguments, terminal=False)


def named(git: Git, name: str) -> RemoteBranch | None:
    """The branch that `origin/main` means. A remote's own name may hold a slash."""
    for remote in sorted(git("remote").splitlines(), key=len, reverse=True):
        if name.startswith(f"{remote}/"):
            return RemoteBranch(remote, name.removeprefix(f"{remote}/"))
    return None
