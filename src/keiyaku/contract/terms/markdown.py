"""A Markdown document, cut into its title and its `##` sections."""

import re

from markdown_it import MarkdownIt
from msgspec import Struct

from keiyaku.errors import Refused
from keiyaku.system.text import DOCUMENT_LIMIT, NESTING_LIMIT, check_size, too_deep


class Heading(Struct, frozen=True):
    level: int
    text: str
    key: str
    start: int  # Lines count from 0, and a range excludes its end.
    body: int  # The first line after the heading.


class Fence(Struct, frozen=True):
    info: str
    content: str
    start: int
    end: int
    closed: bool


class Section(Struct, frozen=True):
    heading: Heading
    end: int


class Outline:
    def __init__(self, text: str) -> None:
        check_size(len(text.encode(errors="replace")), "the document", DOCUMENT_LIMIT)
        if "\0" in text:
            raise Refused("not-utf8", "the document holds NUL bytes", "save it as UTF-8 text")
        self.lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff").rstrip())
        # Option-space after the hashes is a no-break space, which Markdown takes for a letter.
        self.lines = [re.sub("^(#+)\u00a0", r"\1 ", line) for line in self.lines]
        self.headings: list[Heading] = []
        self.fences: list[Fence] = []
        parser = MarkdownIt("commonmark", {"maxNesting": 2 * NESTING_LIMIT + 2}).disable("inline")
        tokens = parser.parse(self.text(0, len(self.lines)))
        for index, token in enumerate(tokens):
            start, end = token.map or (0, 0)
            if token.level > 2 * NESTING_LIMIT:  # A list takes two levels for each one seen.
                raise too_deep("the document")
            if token.type == "heading_open" and token.level == 0:
                words = " ".join(tokens[index + 1].content.split())
                self.headings.append(Heading(int(token.tag[1]), words, key_of(words), start, end))
            elif token.type == "fence":
                closed = end - start == token.content.count("\n") + 2
                self.fences.append(Fence(token.info.strip(), token.content, start, end, closed))

    def text(self, start: int, end: int) -> str:
        return "".join(f"{line}\n" for line in self.lines[start:end])

    def body(self, section: Section) -> str:
        return self.text(section.heading.body, section.end).strip("\n").rstrip()

    def sections(self, level: int = 2) -> list[Section]:
        """Each runs to the next heading of its own level or a higher one."""
        bounds = [heading for heading in self.headings if heading.level <= level]
        ends = [heading.start for heading in bounds[1:]] + [len(self.lines)]
        pairs = zip(bounds, ends, strict=False)
        return [Section(heading, end) for heading, end in pairs if heading.level == level]

    def find(self, name: str) -> Section | None:
        key = key_of(name)
        for section in self.sections():
            if section.heading.key == key:
                return section
        return None

    def fences_in(self, section: Section) -> list[Fence]:
        return [fence for fence in self.fences if section.heading.start < fence.start < section.end]

    @property
    def title(self) -> str:
        for heading in self.headings:
            if heading.level == 1:
                return heading.text
        return ""


def key_of(heading: str) -> str:
    """A heading without its letter case and ornament: `**2. Test changes:**` is `test changes`."""
    unnumbered = re.sub(r"^\W*\d+[.)]\s", "", heading)
    words = re.findall(r"[^\W_]+", unnumbered)
    return " ".join(words).casefold()
