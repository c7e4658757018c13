"""Which tool's tasks a path holds."""

from pathlib import Path

from keiyaku.errors import Refused
from keiyaku.task.importing import backlog, beads, spec_kit
from keiyaku.task.importing.model import Batch

KNOWN = (
    "give a Backlog.md folder, a Beads issues.jsonl, a spec-kit tasks.md, or a URL with https://"
)


def read(path: Path, root: Path) -> Batch:
    """`root` is the project's, from which a task's text names the file that it came from."""
    if not path.exists():
        raise Refused("unreadable", f"there is no {path}", KNOWN)
    if path.is_dir():
        return _read_folder(path, root)
    if path.suffix.lower() == ".jsonl":
        return beads.read(path)
    if backlog.holds(path):
        message = f"{path} is one task of Backlog.md, and may depend on the others"
        raise Refused("bad-import", message, "give the whole backlog folder")
    if path.suffix.lower() == ".md":
        return spec_kit.read(path, root)
    raise Refused("bad-import", f"{path} is in no format that can be imported", KNOWN)


def _read_folder(folder: Path, root: Path) -> Batch:
    folders = [folder / "backlog", folder / ".backlog"]
    found = [each for each in folders if backlog.is_folder(each)]
    if not found and backlog.is_folder(folder):
        found = [folder]
    if not found and folder.name == "tasks":
        found = [folder.parent]
    files = [folder / "issues.jsonl", folder / ".beads/issues.jsonl", folder / "tasks.md"]
    found += [each for each in files if each.is_file()]
    if not found:
        raise Refused("bad-import", f"{folder} holds no tasks that can be imported", KNOWN)
    if len(found) > 1:
        message = f"{folder} holds both {found[0]} and {found[1]}"
        raise Refused("ambiguous", message, "name one of them")
    if found[0].is_dir():
        return backlog.read(found[0])
    return read(found[0], root)
