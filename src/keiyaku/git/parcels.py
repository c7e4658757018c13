"""Named files that travel between machines, each set as one commit on a ref of a remote."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from keiyaku.git.commits import private_commit
from keiyaku.git.run import Git


@contextmanager
def _empty_repository() -> Iterator[Git]:
    with TemporaryDirectory(prefix="keiyaku-parcel-") as directory:
        git = Git(Path(directory))
        git("init", "--quiet", "--bare", "--template=")
        yield git


def send(remote: str, files: Mapping[str, bytes]) -> str:
    """Push the files to the remote, and return the new ref that holds them."""
    ref = f"refs/keiyaku/parcels/{os.urandom(16).hex()}"
    with _empty_repository() as git:
        entries = []
        for name, data in files.items():
            blob = git("hash-object", "-w", "--stdin", stdin=os.fsdecode(data))
            entries.append(f"100644 blob {blob}\t{name}\n")
        tree = git("mktree", stdin="".join(entries))
        commit = private_commit(git, tree, [], "A parcel")
        git("push", "--quiet", "--", remote, f"{commit}:{ref}")
    return ref


def receive(remote: str, ref: str) -> dict[str, bytes]:
    with _empty_repository() as git:
        git("fetch", "--quiet", "--no-tags", "--", remote, f"{ref}:refs/parcel")
        names = git.fields("ls-tree", "-z", "--name-only", "refs/parcel")
        return {
            name: os.fsencode(git.attempt("cat-file", "blob", f"refs/parcel:{name}").stdout)
            for name in names
        }


def discard(remote: str, ref: str) -> None:
    with _empty_repository() as git:
        git.attempt("push", "--quiet", "--", remote, f":{ref}")
