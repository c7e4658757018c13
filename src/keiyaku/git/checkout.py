"""Throwaway checkouts, and the untracked files that are copied into a checkout."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from keiyaku.git import config, plumbing, ref_files, submodules
from keiyaku.git.ignored import is_built
from keiyaku.git.run import Git
from keiyaku.git.untrusted import Untrusted

CHECKED_BRANCH = "refs/heads/keiyaku-check"


def throwaway(git_dir: Path, directory: Path, commit: str) -> None:
    """Check out `commit` and its submodules in a repository of its own.

    What runs there cannot touch our refs, and removing the directory cleans up everything.
    """
    # Checks compare with branches, and tools that work out a version read the tags.
    shared = ref_files.as_packed(ref_files.shared_refs(git_dir))
    plumbing.check_out_borrowing(git_dir, directory, commit, shared)
    _make_like(git_dir, directory / ".git")
    _keep_old_line_endings(git_dir, directory)
    submodules.fill(git_dir, directory, commit, trusted="HEAD")


def give_repository(git_dir: Path, directory: Path, commit: str, index: Path) -> None:
    """Give the files of `commit`, which `index` lists, the repository that a throwaway has."""
    shared = ref_files.as_packed(ref_files.shared_refs(git_dir))
    plumbing.init_borrowing(git_dir, directory, commit, shared)
    shutil.copy2(index, directory / ".git/index")  # Git compares its time with the files' times.
    _make_like(git_dir, directory / ".git")
    _keep_old_line_endings(git_dir, directory)


def _make_like(git_dir: Path, own: Path) -> None:
    """Checks need the filters and line endings of the repository."""
    settings = config.for_another_directory(config.read(Git(git_dir)))
    # With a path of the user's for hooks, installing some would be refused.
    settings = [each for each in settings if each.key != "core.hookspath"]
    with (own / "config").open("ab") as file:
        file.write(config.harmless_text(settings))
    for name in ("info/exclude", "info/attributes"):
        if (git_dir / name).is_file():
            (own / "info").mkdir(exist_ok=True)
            shutil.copyfile(git_dir / name, own / name)


def _keep_old_line_endings(git_dir: Path, directory: Path) -> None:
    """Git takes a file that was committed with CRLF, and is `text` now, for modified.

    The main checkout does not, but only because git has no reason to read the file there again.
    """
    own = directory / ".git"
    attributes = own / "info/attributes"
    if not attributes.exists() and b".gitattributes" not in (own / "index").read_bytes():
        return
    git = plumbing.on_tree(git_dir, directory, own / "index").using(GIT_LITERAL_PATHSPECS="0")
    lines = []
    for record in git.fields("ls-files", "-z", "--eol", ":(attr:text)", ":(attr:!text eol=lf)"):
        endings, _, path = record.partition("\t")
        if endings.split()[:2] in (["i/crlf", "w/crlf"], ["i/mixed", "w/mixed"]):
            pattern = re.sub(r"[][*?\\]", r"\\\g<0>", path)
            lines.append(re.sub(r"\s", "?", f"/{pattern}") + " -text")
    if lines:
        attributes.parent.mkdir(exist_ok=True)
        with attributes.open("ab") as file:
            file.write(os.fsencode("\n".join(["", *lines, ""])))


def stand_on(directory: Path, commit: str, base: str, branch: str, remote: str = "") -> list[str]:
    """Put a new throwaway checkout on a branch, and the target's branches at `base`.

    The real ones may be elsewhere by now, and a comparison with them would show others' work.
    Returns the refs that now stand at `base`.
    """
    own = directory / ".git"
    refs = ref_files.packed(Untrusted(own))
    names = {}
    if branch:
        names[f"refs/heads/{branch}"] = base
        for name in refs:
            if re.fullmatch(f"refs/remotes/[^/]+/{re.escape(branch)}", name):
                names[name] = base
    if remote:
        names[f"refs/remotes/{remote}/{branch}"] = base
    refs |= names | {CHECKED_BRANCH: commit}
    (own / "packed-refs").write_bytes(ref_files.as_packed(refs))
    (own / "HEAD").write_text(f"{ref_files.SYMBOLIC}{CHECKED_BRANCH}\n")
    return list(names)


def untracked(directory: Path, patterns: Path) -> list[str]:
    """The untracked files that a gitignore-style file names."""
    if not patterns.is_file():
        return []
    names = Git(directory).fields("ls-files", "-z", "-o", "-i", f"--exclude-from={patterns}")
    return [name for name in names if not name.endswith("/")]


def copy_untracked(
    source: Path, names: Sequence[str], destination: Path, resolve: Callable[[Path], Path | None]
) -> tuple[str, ...]:
    """Copy the untracked files with these names, and return the names of those copied.

    `resolve` says where a link leads, or None if it must not be followed. Such a link stays a link.
    """
    source = source.resolve()
    copied = []
    for name in names:
        copy = destination / name
        if os.path.lexists(copy):
            continue
        # A link in the delivered work must not lead the copy out of the checkout.
        if copy.resolve() != destination.resolve() / name:
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        path = source / name
        real = None
        if path.is_symlink() and not _is_in_a_build(source, name):
            real = resolve(path)
        if real and real.is_file():
            _copy_file(Path("/"), str(real.relative_to("/")), copy)
        elif path.is_symlink():
            copy.symlink_to(path.readlink())
        else:
            _copy_file(source, name, copy)
        copied.append(name)
    return tuple(copied)


def _is_in_a_build(root: Path, name: str) -> bool:
    """A program that `node_modules/.bin` links to finds its package by where it really lies."""
    return any(is_built(root, str(above)) for above in Path(name).parents[:-1])


def _copy_file(root: Path, name: str, copy: Path) -> None:
    """No link is followed, since a worker may have put one on the way just now."""
    with Untrusted(root).open(name) as original, copy.open("xb") as file:
        status = os.fstat(original.fileno())
        os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))
        shutil.copyfileobj(original, file)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
