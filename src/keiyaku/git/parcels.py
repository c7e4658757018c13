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
    ref = f"refs/keiyaku/parcels/{os.urandom(16).hex()}"
    with _empty_repository() as git:
        blobs = {
            name: git("hash-object", "-w", "--stdin", stdin=os.fsdecode(data))
            for name, data in files.items()
        }
        tree = git(
            "mktree", stdin="".join(f"100644 blob {id}\t{name}\n" for name, id in blobs.items())
        )
        git("push", "--quiet", "--", remote, f"{private_commit(git, tree, [], 'A parcel')}:{ref}")
    return ref


def receive(remote: str, ref: str) -> dict[str, bytes]:
    with _empty_repository() as git:
        git("fetch", "--quiet", "--no-tags", "--", remote, f"{ref}:refs/parcel")
        names = git.fields("ls-tree", "-z", "--name-only", "refs/parcel")
        return {
            name: os.fsencode(git.attempt("cat-file", "blob", f"refs/parcel:{name}")[1])
            for name in names
        }


def discard(remote: str, ref: str) -> None:
    with _empty_repository() as git:
        git.attempt("push", "--quiet", "--", remote, f":{ref}")
