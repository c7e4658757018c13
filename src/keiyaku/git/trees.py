"""Reading a tree's files, and making a tree that differs in some of them.

Both cost in proportion to the directories that they touch, and not to the size of the tree.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from keiyaku.git.commits import GITLINK
from keiyaku.git.run import MOST_ARGUMENTS, Git

Entry = tuple[str, str]  # A mode and an object.
Directory = dict[str, Entry]  # By name, with its subdirectories.

_DIRECTORY = "040000"
_DRAFTED = (_DIRECTORY, "")  # A directory that is being edited has no id yet.
_TYPES = {_DIRECTORY: "tree", GITLINK: "commit"}
_MOST_LISTINGS = 24  # Each takes a process, so beyond this it is quicker to list the whole tree.


class Entries(Mapping[str, Entry]):
    """A tree's files by path. Looking one up is cheap, but going through them all is not."""

    def __init__(self, git: Git, tree: str) -> None:
        self._git = git
        self._tree = tree
        self._directories: dict[str, Directory] = {}

    def __getitem__(self, path: str) -> Entry:
        parent, _, name = path.rpartition("/")
        entry = self.directory(parent).get(name)
        if entry is None or entry[0] == _DIRECTORY or path.startswith("/"):
            raise KeyError(path)
        return entry

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def directory(self, path: str) -> Directory:
        """What lies directly in it, which is nothing if it is no directory. The top is ""."""
        if path in self._directories:
            return self._directories[path]
        if len(self._directories) >= _MOST_LISTINGS:
            return self._all_directories.get(path, {})
        id = self._tree
        if path:
            parent, _, name = path.rpartition("/")
            mode, id = self.directory(parent).get(name, ("", ""))
            if mode != _DIRECTORY or path.startswith("/"):
                return {}
        # It is asked for by its id, so trees that share a directory share the answer.
        listing = self._git.about(id, asking=("ls-tree", "-z", "--full-tree"))
        self._directories[path] = dict(_parsed(listing))
        return self._directories[path]

    @cached_property
    def _paths(self) -> list[str]:
        return self._git.fields("ls-tree", "-r", "-z", "--full-tree", "--name-only", self._tree)

    @cached_property
    def _all_directories(self) -> dict[str, Directory]:
        found: dict[str, Directory] = {}
        for path, entry in _parsed(self._git("ls-tree", "-rtz", "--full-tree", self._tree)):
            parent, _, name = path.rpartition("/")
            found.setdefault(parent, {})[name] = entry
        return found


class Tree:
    def __init__(self, git: Git, name: str) -> None:
        self._git = git
        self.name = name
        self.entries = Entries(git, name)

    def read(self, path: str) -> str | None:
        """A file's text, or None if the tree has no such file."""
        if path not in self.entries:
            return None
        mode, id = self.entries[path]
        if mode == GITLINK:
            return None
        return self._git.attempt("cat-file", "blob", id).stdout

    def has_directory(self, path: str) -> bool:
        return bool(path and self.entries.directory(path))

    def mentions(self, pattern: str) -> bool:
        """Whether some text file matches this extended expression, in any case."""
        return self._git.ask("grep", "-qiIE", "-e", pattern, self.name) is not None

    def mentioning(self, pattern: str, paths: Sequence[str]) -> set[str]:
        """Those of `paths` that are text and match this extended expression, in any case."""
        found: set[str] = set()
        for start in range(0, len(paths), MOST_ARGUMENTS):
            some = paths[start : start + MOST_ARGUMENTS]
            names = self._git.ask("grep", "-lziIE", "-e", pattern, self.name, "--", *some) or ""
            found.update(name.removeprefix(f"{self.name}:") for name in names.split("\0"))
        return found.intersection(paths)

    def entry_for(self, text: str, mode: str = "100644") -> Entry:
        return mode, self._git("hash-object", "-w", "--stdin", stdin=text)

    def edited(self, edits: Mapping[str, Entry | None]) -> str:
        """The id of this tree with some entries replaced, or with None removed.

        A new file takes the place of a directory of its name, or of a file above it.
        """
        drafts = {"": dict(self.entries.directory(""))}
        for path, entry in edits.items():
            if entry is None and path in self.entries:
                del self._draft_around(path, drafts)[path.rpartition("/")[2]]
        for path, entry in edits.items():
            if entry is not None and _may_be_tracked(path):
                self._draft_around(path, drafts)[path.rpartition("/")[2]] = entry
        return self._write(drafts)

    def _draft_around(self, path: str, drafts: dict[str, Directory]) -> Directory:
        """The draft of the directory that holds `path`. Those above it get drafts too."""
        directory = path.rpartition("/")[0]
        if not directory:
            return drafts[""]
        name = directory.rpartition("/")[2]
        above = self._draft_around(directory, drafts)
        if above.get(name) != _DRAFTED:
            drafts[directory] = {}
            if name in above and above[name][0] == _DIRECTORY:
                drafts[directory] = dict(self.entries.directory(directory))
            above[name] = _DRAFTED
        return drafts[directory]

    def _write(self, drafts: dict[str, Directory]) -> str:
        """The deepest directories come first, since their parents need their ids."""
        levels: dict[int, list[str]] = {}
        for path in filter(None, drafts):
            levels.setdefault(path.count("/"), []).append(path)
        for depth in sorted(levels, reverse=True):
            ids = self._store([drafts[path] for path in levels[depth]])
            for path, id in zip(levels[depth], ids, strict=True):
                parent, _, name = path.rpartition("/")
                if drafts[parent].get(name) != _DRAFTED:
                    continue  # A file has taken its place.
                drafts[parent][name] = (_DIRECTORY, id)
                if not drafts[path]:
                    del drafts[parent][name]
        return self._store([drafts[""]])[0]

    def _store(self, directories: Sequence[Directory]) -> list[str]:
        records = []
        for directory in directories:
            for name, (mode, id) in directory.items():
                records.append(f"{mode} {_TYPES.get(mode, 'blob')} {id}\t{name}\0")
            records.append("\0")
        # A partial clone lacks some objects, and need not fetch them for this.
        return self._git("mktree", "-z", "--batch", "--missing", stdin="".join(records)).split()


def _parsed(listing: str) -> Iterator[tuple[str, Entry]]:
    for record in listing.split("\0")[:-1]:
        details, _, path = record.partition("\t")
        mode, _, id = details.split()
        yield path, (mode, id)


def _may_be_tracked(path: str) -> bool:
    """Git leaves any other path out of an index, but `mktree` does not look."""
    return {"", ".", "..", ".git"}.isdisjoint(path.casefold().split("/"))
