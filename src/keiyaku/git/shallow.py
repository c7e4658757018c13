"""One commit with its files and without its history, as bytes for another machine."""

from pathlib import Path

from keiyaku.git.run import Git


def pack(git_dir: Path, commit: str, scratch: Path) -> bytes:
    git = Git(git_dir)
    objects = git("rev-list", "--objects", "--no-object-names", "--max-count=1", commit)
    name = git("pack-objects", "--quiet", str(scratch / "shallow"), stdin=f"{objects}\n")
    return (scratch / f"shallow-{name}.pack").read_bytes()


def unpack(git_dir: Path, commit: str, data: bytes) -> None:
    """Add the commit to a repository, as a shallow clone would hold it."""
    file = git_dir / "objects/pack/pack-shallow.pack"
    file.write_bytes(data)
    Git(git_dir)("index-pack", str(file))
    (git_dir / "shallow").write_text(f"{commit}\n")
