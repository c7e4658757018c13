"""Reading git's patch into files, hunks and numbered lines."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from keiyaku.git.commits import FileStat
from keiyaku.system.patterns import lazy_pattern

_HUNK = lazy_pattern(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_MODES = {
    "100644": "a plain file",
    "100755": "executable",
    "120000": "a symbolic link",
    "160000": "a submodule",
}


class Line(Struct):
    kind: Literal["same", "add", "del"]
    old: int  # Its number on each side, or 0 where it is not on that side.
    new: int
    text: str
    crlf: bool = False
    unended: bool = False  # No newline follows it.
    html: str = ""


class Hunk(Struct):
    header: str
    lines: list[Line] = field(default_factory=list)


class File(Struct):
    stat: FileStat
    added: bool = False
    removed: bool = False
    old_mode: str = ""
    new_mode: str = ""
    hunks: list[Hunk] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(len(hunk.lines) for hunk in self.hunks)

    @property
    def labels(self) -> list[str]:
        """What has happened to it, apart from its lines."""
        labels = []
        if self.added and not self.removed:
            labels.append("added")
        if self.removed and not self.added:
            labels.append("removed")
        if self.stat.renamed_from:
            labels.append("renamed")
        mode = _MODES.get(self.new_mode, self.new_mode)
        if self.old_mode and self.new_mode:
            labels.append(f"was {_MODES.get(self.old_mode, self.old_mode)}, now {mode}")
        elif self.new_mode not in ("", "100644"):
            labels.append(mode)
        if self.stat.added is None:
            labels.append("binary")
        elif (self.added or self.removed) and not self.hunks:
            labels.append("empty")
        return labels


def parse(patch: str, stats: Sequence[FileStat]) -> list[File]:
    """Git lists `stats` in the patch's order, so no name is read from a header, which quotes it."""
    files = [File(stat) for stat in stats]
    index = -1
    last_header = ""
    for section in f"\n{patch}".split("\ndiff --git ")[1:]:
        header, *rows = section.split("\n")
        # A file that becomes a link has two sections: its removal and its addition.
        if header != last_header or _has_namesake(stats, index):
            index += 1
        last_header = header
        _read(files[index], rows)
    return files


def _has_namesake(stats: Sequence[FileStat], index: int) -> bool:
    """Two names that are not UTF-8 may be shown alike."""
    return index + 1 < len(stats) and stats[index + 1].path == stats[index].path


def _read(file: File, rows: Sequence[str]) -> None:
    lines: list[Line] | None = None
    old = 0
    new = 0
    for row in rows:
        start = row.startswith("@@") and _HUNK.match(row)
        if start:
            old = int(start[1])
            new = int(start[2])
            file.hunks.append(Hunk(row.removesuffix("\r")))
            lines = file.hunks[-1].lines
        elif lines is None:
            _read_header(file, row)
        elif row.startswith("\\"):
            lines[-1].unended = True
        else:
            line = Line("same", old, new, row[1:].removesuffix("\r"), row.endswith("\r"))
            if row.startswith("+"):
                line.kind = "add"
                line.old = 0
            elif row.startswith("-"):
                line.kind = "del"
                line.new = 0
            old += line.kind != "add"
            new += line.kind != "del"
            lines.append(line)


def _read_header(file: File, row: str) -> None:
    words, _, mode = row.rpartition(" ")
    if words in ("old mode", "deleted file mode"):
        file.old_mode = mode
    if words in ("new mode", "new file mode"):
        file.new_mode = mode
    file.added |= words == "new file mode"
    file.removed |= words == "deleted file mode"
