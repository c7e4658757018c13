"""Reading a tree's files, and making a tree that differs in some of them."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from keiyaku.git.commits import GITLINK
from keiyaku.git.run import Git

Entry = tuple[str, str]  # A mode and an object.


class Tree:
    def __init__(self, git: Git, name: str) -> None:
        self._git = git
        self.name = name

    @cached_property
    def entries(self) -> dict[str, Entry]:
        found = {}
        for record in self._git.fields("ls-tree", "-r", "-z", "--full-tree", self.name):
            details, _, path = record.partition("\t")
            mode, _, id = details.split()
            found[path] = (mode, id)
        return found

    def read(self, path: str) -> str | None:
        """A file's text, or None if the tree has no such file."""
        if path not in self.entries:
            return None
        mode, id = self.entries[path]
        if mode == GITLINK:
            return None
        return self._git.attempt("cat-file", "blob", id).stdout

    def mentions(self, pattern: str) -> bool:
        """Whether some text file matches this extended expression, in any case."""
        return self._git.ask("grep", "-qiIE", "-e", pattern, self.name) is not None

    def entry_for(self, text: str, mode: str = "100644") -> Entry:
        return mode, self._git("hash-object", "-w", "--stdin", stdin=text)

    def edited(self, edits: Mapping[str, Entry | None]) -> str:
        """The id of this tree with some entries replaced, or with None removed."""
        removals = []
        replacements = []
        for path, entry in edits.items():
            if entry is None:
                removals.append(f"0 {'0' * len(self.name)}\t{path}\0")
            else:
                mode, id = entry
                replacements.append(f"{mode} {id}\t{path}\0")
        lines = "".join(removals + replacements)
        with TemporaryDirectory(prefix="keiyaku-index-") as directory:
            git = self._git.using(GIT_INDEX_FILE=str(Path(directory, "index")))
            git = git.configured({"core.sparseCheckout": "false", "core.splitIndex": "false"})
            git("read-tree", self.name)
            git("update-index", "-z", "--replace", "--index-info", stdin=lines)
            return git("write-tree")
