"""The edits to a build file that only name added, moved or removed files of the product.

The second run takes the target's build files, which would not build code whose files have changed
their names. So these edits carry over. Every other edit might change what is tested, and does not.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import SequenceMatcher

from msgspec import Struct

from keiyaku.system.patterns import lazy_pattern

_MOST_WORDS = 2000  # In one changed passage. Comparing takes quadratic time.
_NAME = r"(?:\$[({]\w+[)}]|[\w./*@+-])+"
_WORD = rf"""{_NAME}|"{_NAME}"|'{_NAME}'|\S"""
_COMPILED = tuple(".c .cc .cpp .cxx .h .hh .hpp .m .s .S .o .f90 .cu .go .rs .java .kt".split())
# Lines that do nothing but hand files to the build.
_LISTING = lazy_pattern(
    r"""\s*(?:
        \w+ \s* \+= (?P<appended>[^#;]*)
      | (?: target_sources\(\s*[\w${}]+ | target_link_libraries\(\s*[\w${}]+
          | list\(APPEND\s+\w+ | add_library\(\s*(?P<library>\w+) ) (?P<listed>[^()#]*) \)
      | (?P<object>[\w./-]+\.o) \s*: [\w./ -]*
    )\s*""",
    re.VERBOSE,
)
# In these, a list of scripts says what a tool loads or leaves out, and not what is built.
_SETTINGS = lazy_pattern(r".*(\.(toml|ini|cfg|ya?ml|jsonc?|[cm]?[jt]s)|rc|ignore|\.flake8)")
_LEAVES_OUT = lazy_pattern(r"-[\w-]*(omit|exclude|ignore|skip)[\w-]*|OMIT|EXCLUDES?|IGNORE")
_KEYWORDS = ("PRIVATE", "PUBLIC", "INTERFACE", "STATIC", "SHARED", "OBJECT")
_COMPILES = lazy_pattern(
    r"\t(\$[({](CC|CXX)[)}]|cc|gcc|g\+\+|clang)( (\$\(\w+\)|\$[<@^]|[\w./=-]+))+\n"
)


class Moves(Struct, frozen=True):
    """The product's files that a delivery adds and removes. A moved file is in both."""

    added: Collection[str]
    removed: Collection[str]
    emptied: Collection[str] = ()  # Directories that held only the product, and are gone.
    new_tests: Collection[str] = ()  # The second run leaves these out, and so their names too.
    new_places: Mapping[str, str] = {}  # Of the tests that have moved with their package.
    # The added file that has a removed file's content. It is asked for only where it matters.
    successor: Callable[[str], str | None] = lambda _: None


class _Word(Struct, frozen=True):
    gap: str  # The white space before it.
    text: str


class _Names:
    """The ways in which a build file may spell some paths."""

    def __init__(self, paths: Collection[str]) -> None:
        self._files: set[str] = set()
        self._places: set[str] = set()
        for path in paths:
            stem, ending = posixpath.splitext(path)
            self._files.update(_tails(path))
            if ending in _COMPILED:
                self._files.add(posixpath.basename(stem) + ".o")
            if ending == ".py":
                self._places.update(tail.replace("/", ".") for tail in _tails(stem))
        self.libraries: set[str] = set()

    def add_directories(self, directories: Collection[str]) -> None:
        for directory in directories:
            self._places.update(_tails(directory))

    def has_file(self, word: str) -> bool:
        name = _plain(word)
        if name.endswith(".o"):
            name = posixpath.basename(name)
        return name in self._files or name in self.libraries

    def has_place(self, word: str) -> bool:
        """A file, a module, a directory, or a pattern within a directory."""
        directory = _plain(word.removeprefix("-I")).partition("/*")[0]
        return self.has_file(word) or directory in self._places


def with_moves(path: str, before: str, after: str, moves: Moves) -> str:
    """`before`, with those of the edits in `after` that only follow the moves."""
    if not (moves.added or moves.removed):
        return before
    return _Carrier(path, moves).carry(before, after)


def directories_of(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]


class _Carrier:
    def __init__(self, path: str, moves: Moves) -> None:
        self._path = path
        self._moves = moves
        added = [*moves.added, *moves.new_places.values()]
        self._added = _Names(added)
        for file in added:
            self._added.add_directories(directories_of(file))
        self._removed = _Names([*moves.removed, *moves.new_places])
        self._removed.add_directories(moves.emptied)
        self._new_tests = _Names(set(moves.new_tests).difference(moves.new_places.values()))
        # In a Makefile or a script the end of a line ends a command, so it counts as a word.
        self._words = re.compile(rf"((?:[ \t\r]|\\\n)*)({_WORD}|\n|\Z)")
        if path.endswith(("CMakeLists.txt", ".cmake", ".build", ".json", ".toml", ".js", ".ts")):
            self._words = re.compile(rf"(\s*)({_WORD}|\Z)")

    def carry(self, before: str, after: str) -> str:
        old = _lines(before)
        new = _lines(after)
        self._added.libraries = _libraries(new, self._added) - set(re.findall(r"\w+", before))
        self._removed.libraries = _libraries(old, self._removed) - set(re.findall(r"\w+", after))
        carried = []
        rules = []
        for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            if tag == "equal":
                carried += old[start:end]
                continue
            _, old_rest = _without_listings(old[start:end], self._removed)
            listings, new_rest = _without_listings(new[new_start:new_end], self._added)
            preceding = "".join(old[max(0, start - 1) : start])
            carried.append(self._word_by_word(old_rest, new_rest, preceding))
            for line in listings:
                # A rule goes last. In the middle of a recipe, it would take the rest for its own.
                if ".o:" in line.replace(" ", "") or _COMPILES.fullmatch(line):
                    rules.append(line)
                else:
                    carried.append(line)
        if rules:
            carried += ["\n", *rules]
        return "".join(carried)

    def _word_by_word(self, before: str, after: str, preceding: str) -> str:
        old = self._split(before)
        new = [word for word in self._split(after) if not self._new_tests.has_file(word.text)]
        if len(old) + len(new) > _MOST_WORDS:
            return before
        matcher = SequenceMatcher(None, _texts(old), _texts(new), autojunk=False)
        kept: list[_Word] = []
        for tag, start, end, new_start, new_end in matcher.get_opcodes():
            lost = old[start:end]
            gained = new[new_start:new_end]
            earlier = _names(self._split(preceding) + kept)
            if tag != "equal" and self._follows_moves(_names(lost), _names(gained), earlier):
                kept += gained
            else:
                kept += lost
        text = "".join(word.gap + word.text for word in kept)
        if not before and text and not text.endswith("\n"):
            text += "\n"
        return text

    def _follows_moves(self, lost: list[str], gained: list[str], earlier: list[str]) -> bool:
        if lost and gained:
            if not all(self._removed.has_place(word) for word in lost):
                return False
            if len(gained) > len(lost) and not all(self._may_grow(w, earlier) for w in gained):
                return False
            if not all(self._added.has_place(word) for word in gained):
                return False
            return self._names_the_same_code(lost, gained)
        if lost:
            return all(self._removed.has_file(word) for word in lost)
        return bool(gained) and all(self._joins_a_list(word, earlier) for word in gained)

    def _names_the_same_code(self, lost: list[str], gained: list[str]) -> bool:
        """Or else `--cov=calc` could become `--cov=tiny` when `calc.py` becomes `sums.py`."""
        if all(_plain(word).endswith(_COMPILED) for word in lost + gained):
            return True  # Sources may be split, joined or written anew. The linker decides.
        followed = False
        for word in lost:
            places = self._new_places_of(word)
            kept = [place for place in places if any(_covers(each, place) for each in gained)]
            if places and 2 * len(kept) <= len(places):
                return False
            followed |= bool(places)
        return followed

    def _new_places_of(self, word: str) -> list[str]:
        moves = self._moves
        places = [moves.successor(path) for path in moves.removed if _covers(word, path)]
        places += [new for old, new in moves.new_places.items() if _covers(word, old)]
        return [place for place in places if place]

    def _joins_a_list(self, word: str, earlier: list[str]) -> bool:
        """A new script must follow another, or `sh gate.sh` could become `sh new.sh gate.sh`."""
        if not self._added.has_file(word) or not self._may_grow(word, earlier):
            return False
        name = _plain(word)
        if name.endswith(_COMPILED) or name in self._added.libraries:
            return True
        ending = posixpath.splitext(name)[1]
        return bool(ending and earlier) and _plain(earlier[-1]).endswith(ending)

    def _may_grow(self, word: str, earlier: list[str]) -> bool:
        """Whether this is a list of what is built. In any other, one more file weakens a check."""
        line = " ".join(earlier).rpartition("\n")[2]
        if any(_LEAVES_OUT.fullmatch(each) for each in line.split()):
            return False
        if self._path.endswith("package.json"):
            return not word.startswith('"')  # Only a script has several words in one string.
        return _plain(word).endswith(_COMPILED) or not _SETTINGS.fullmatch(self._path)

    def _split(self, text: str) -> list[_Word]:
        return [_Word(gap, word) for gap, word in self._words.findall(text) if gap or word]


def _covers(word: str, path: str) -> bool:
    names = _Names([path])
    names.add_directories(directories_of(path))
    return names.has_place(word)


def _lines(text: str) -> list[str]:
    """A line that ends in a backslash is one with the next."""
    return re.findall(r"(?:\\\n|[^\n])*\n|(?:\\\n|[^\n])+", text)


def _texts(words: Sequence[_Word]) -> list[str]:
    return [word.text for word in words]


def _names(words: Sequence[_Word]) -> list[str]:
    return [word.text for word in words if word.text not in (",", "")]


def _without_listings(lines: Sequence[str], names: _Names) -> tuple[list[str], str]:
    """The lines that only list these files or compile one of them, and the rest of the text."""
    listings = []
    rest = []
    in_rule = False
    for line in lines:
        if in_rule and _COMPILES.fullmatch(line):
            listings.append(line)
            continue
        listing = _listing(line, names)
        in_rule = bool(listing and listing["object"])
        if listing:
            listings.append(line)
        else:
            rest.append(line)
    return listings, "".join(rest)


def _listing(line: str, names: _Names) -> re.Match[str] | None:
    listing = _LISTING.fullmatch(line)
    if not listing:
        return None
    words = (listing["appended"] or listing["listed"] or listing["object"] or "").split()
    files = [word for word in words if word not in _KEYWORDS]
    if files and all(names.has_file(word) for word in files):
        return listing
    return None


def _libraries(lines: Sequence[str], names: _Names) -> set[str]:
    """The CMake libraries that are made of nothing but these files."""
    found = set()
    for line in lines:
        listing = _listing(line, names)
        if listing and listing["library"]:
            found.add(listing["library"])
    return found


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _plain(word: str) -> str:
    """Without its quotes, and without a start such as `./` or `$(SOURCES)/`."""
    return re.sub(r"^(\$[({]\w+[)}]/|\.\.?/)+", "", word.strip("\"'")).rstrip("/")
