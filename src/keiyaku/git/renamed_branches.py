"""What a branch that is gone is called now, as far as git can tell. Each answer is a guess."""

from keiyaku.git.commits import resolve
from keiyaku.git.remote import RemoteBranch
from keiyaku.git.run import Git


def local(git: Git, name: str) -> str:
    """`git branch -m` takes a branch's log along, and writes the old name into it."""
    wanted = f"--grep-reflog=renamed refs/heads/{name} to "
    options = ("--walk-reflogs", "--branches", "--fixed-strings", "--no-show-signature", "-1")
    selector = git.attempt("log", *options, wanted, "--format=%gD").stdout
    return selector.rpartition("@{")[0].removeprefix("refs/heads/")


def shared(git: Git, branch: RemoteBranch, *, ask_remote: bool) -> str:
    """The one branch that stands where it stood, or else the remote's default branch."""
    if not ask_remote:
        default = git.ask("symbolic-ref", "--quiet", f"refs/remotes/{branch.remote}/HEAD")
        if not default or not resolve(git, default):
            return ""
        return default.removeprefix("refs/remotes/")
    default, heads = branch.others(git)
    last_seen = resolve(git, branch.tracking)
    alike = [name for name, commit in heads.items() if commit == last_seen]
    if len(alike) == 1:
        return f"{branch.remote}/{alike[0]}"
    if default in heads:
        return f"{branch.remote}/{default}"
    return ""
