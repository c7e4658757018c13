"""Reading and making commits. Nothing here touches a checkout."""

from collections.abc import Sequence

from msgspec import Struct

from keiyaku.errors import Fault
from keiyaku.git.run import Git, GitError
from keiyaku.system.text import storable

KEIYAKU_IDENTITY = {
    "GIT_AUTHOR_NAME": "Keiyaku",
    "GIT_AUTHOR_EMAIL": "keiyaku@localhost",
    "GIT_COMMITTER_NAME": "Keiyaku",
    "GIT_COMMITTER_EMAIL": "keiyaku@localhost",
}
# The modes that a tree gives to a submodule and to a symbolic link.
GITLINK = "160000"
SYMLINK = "120000"
SIGNING_SECONDS = 120  # Enough to type a passphrase, or to touch a key.


class Change(Struct, frozen=True):
    """One path that differs between two trees. A rename is a deletion and an addition."""

    path: str
    status: str  # A, D, M, or T for a change of type.
    old_mode: str
    new_mode: str
    old: str
    new: str


class Merge(Struct, frozen=True):
    tree: str  # With conflict markers, where there are conflicts.
    stages: tuple[str, ...] = ()  # The conflicts, as `update-index --index-info` reads them.

    @property
    def conflicts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(stage.partition("\t")[2] for stage in self.stages))


def resolve(git: Git, name: str) -> str | None:
    return git.ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")


def tree_of(git: Git, commit: str) -> str:
    return git.about(f"{commit}^{{tree}}", asking=("rev-parse",))


def is_ancestor(git: Git, ancestor: str, commit: str) -> bool:
    if ancestor == commit:
        return True
    return git.ask("merge-base", "--is-ancestor", ancestor, commit) is not None


def refs(git: Git, *patterns: str) -> dict[str, str]:
    lines = git("for-each-ref", "--format=%(refname) %(objectname)", *patterns).split("\n")
    return dict(line.split(" ") for line in lines if line)


def changes(git: Git, old: str, new: str) -> list[Change]:
    diff = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none")
    fields = git.about(old, new, asking=diff).split("\0")[:-1]
    found = []
    for record, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, status = record.removeprefix(":").split()
        found.append(Change(path, status, old_mode, new_mode, old_id, new_id))
    return found


class FileStat(Struct, frozen=True):
    path: str
    added: int | None  # Lines. A binary file has none.
    removed: int | None
    renamed_from: str | None = None


def file_stats(git: Git, old: str, new: str) -> list[FileStat]:
    fields = iter(git.fields("diff-tree", "-r", "-z", "-M", "--numstat", old, new))
    found = []
    for record in fields:
        added, removed, path = record.split("\t", 2)
        renamed_from = None
        if not path:  # The two names of a renamed file follow.
            renamed_from = storable(next(fields))
            path = next(fields)
        if added == "-":
            found.append(FileStat(storable(path), None, None, renamed_from))
        else:
            found.append(FileStat(storable(path), int(added), int(removed), renamed_from))
    return found


def patch(git: Git, old: str, new: str) -> str:
    """A diff for people to read."""
    diff = git("-c", "core.quotePath=false", "diff-tree", "-p", "-M", "--no-color", old, new)
    return storable(diff)


def files_holding(git: Git, commit: str, text: str, named: Sequence[str] = ()) -> list[str]:
    """The files that contain `text`. It goes by stdin, since arguments show in a process list.

    With `named`, only files that have one of those words in their path, in any case, are read.
    """
    globs = [f":(icase)*{word}*" for word in named]
    git = git.using(GIT_LITERAL_PATHSPECS="0")
    found = git.attempt("grep", "-lzF", "-f", "-", commit, "--", *globs, stdin=text).stdout
    return [name.removeprefix(f"{commit}:") for name in found.split("\0") if name]


def private_commit(git: Git, tree: str, parents: Sequence[str], message: str) -> str:
    """A commit for Keiyaku's own refs: unsigned, and in its own name."""
    return _commit(git.using(**KEIYAKU_IDENTITY), tree, parents, message)


def public_commit(git: Git, tree: str, parent: str, message: str) -> str:
    """A commit for the user's branch: in their name, and signed if they sign."""
    signs = git.ask("config", "--type=bool", "commit.gpgSign") == "true"
    hint = "commit.gpgSign is on: make `git commit` work here without a prompt"
    try:
        if signs:
            signed = ("commit-tree", "-S", "-p", parent, tree)
            return git.within(SIGNING_SECONDS, *signed, stdin=message)
        return _commit(git, tree, [parent], message, "--no-gpg-sign")
    except TimeoutError:
        why = f"the signing program gave no answer in {SIGNING_SECONDS} seconds"
        raise Fault("signing", f"the landing could not be signed: {why}", hint) from None
    except GitError as error:
        if git.attempt("var", "GIT_COMMITTER_IDENT").code:  # The user has given git no name.
            return public_commit(git.using(**KEIYAKU_IDENTITY), tree, parent, message)
        if not signs:
            raise
        raise Fault("signing", f"the landing could not be signed: {error}", hint) from error


def _commit(git: Git, tree: str, parents: Sequence[str], message: str, *options: str) -> str:
    flags = []
    for parent in dict.fromkeys(parents):
        flags += ["-p", parent]
    return git("commit-tree", *options, *flags, tree, stdin=message)


def merge(git: Git, onto: str, head: str, base: str) -> Merge:
    """What changed from `base` to `head`, applied to `onto`."""
    if onto == base:
        return Merge(tree_of(git, head))
    # Git 2.39 cannot be told the base. Left to find one, it would bring back commits that a
    # reset took off the target. A stand-in whose only parent is `base` leaves it no choice.
    stand_in = private_commit(git, f"{onto}^{{tree}}", [base], "The target")
    arguments = ("merge-tree", "--write-tree", "-z", "--no-messages", head, stand_in)
    code, stdout, stderr = git.attempt(*arguments)
    fields = [field for field in stdout.split("\0") if field]
    if code not in (0, 1) or not fields:
        raise GitError(arguments, stderr)
    tree, *stages = fields
    if code and not stages:  # Such as a directory that was renamed two ways.
        stages = [f"0 {'0' * len(tree)} 0\t(a directory rename)"]
    return Merge(tree, tuple(stages))


def swap(git: Git, ref: str, old: str, new: str, reason: str) -> bool:
    """Move `ref` only if it is still at `old`."""
    arguments = ("update-ref", "-m", reason, ref, new, old)
    code, _, stderr = git.attempt(*arguments)
    if code and resolve(git, ref) == old:
        raise GitError(arguments, stderr)
    return code == 0
