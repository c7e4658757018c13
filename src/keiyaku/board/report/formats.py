"""A report as text, Markdown or HTML. In each of them, whatever an agent wrote stays text."""

import re
from html import escape

from keiyaku.board.report.model import Item, Report
from keiyaku.contract.terms.parse import fenced
from keiyaku.system.text import one_line, printable

LONGEST_LINE = 2000
STYLE = """
:root { color-scheme: light dark; }
body { font: 16px/1.45 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; }
body { padding: 0 1rem; overflow-wrap: anywhere; }
h2 { margin: 2rem 0 0; border-bottom: 1px solid #8884; }
h3 { font-size: 1rem; margin: 1rem 0 0; }
h3 small { font-weight: normal; opacity: .7; margin-left: .5rem; }
p, blockquote { margin: .25rem 0; }
blockquote { white-space: pre-wrap; border-left: 3px solid #8886; padding-left: .75rem; }
code { font-size: .85rem; background: #8882; padding: .15rem .4rem; user-select: all; }
"""


def as_text(report: Report) -> str:
    lines = [f"{report.heading()}: {report.summary()}", *_faults(report)]
    for title, items in report.sections():
        lines += ["", f"{title.lower()}: {len(items)}"]
        for item in items:
            lines.append("  " + "  ".join(filter(None, map(_line, _names(item)))))
            if item.what:
                lines.append(f"    {_line(item.what)}")
            lines += [f"    > {line}".rstrip() for line in item.words.splitlines()]
            lines.append(f"    {_line(item.next)}")
    return printable("\n".join(lines))


def as_markdown(report: Report) -> str:
    blocks = [f"# {report.heading()}", _inert(report.summary()), *map(_inert, _faults(report))]
    for title, items in report.sections():
        blocks.append(f"## {title}")
        for item in items:
            blocks.append("### " + " · ".join(filter(None, map(_inert, _names(item)))))
            if item.what:
                blocks.append(_inert(item.what))
            if item.words:
                blocks.append(fenced(printable(item.words), "text").rstrip())
            blocks.append(fenced(_line(item.next), "sh").rstrip())
    return "\n\n".join(blocks) + "\n"


def as_html(report: Report) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _tag("title", f"Keiyaku: {report.summary()}"),
        f"<style>{STYLE}</style>",
        _tag("h1", report.heading()),
        *(_tag("p", line) for line in (report.summary(), *_faults(report))),
    ]
    for title, items in report.sections():
        parts.append(_tag("h2", title))
        for item in items:
            first, *others = filter(None, (item.title, item.id, item.spent()))
            small = _tag("small", " · ".join(others))
            parts.append(f"<h3>{escape(printable(first))} {small}</h3>")
            if item.what:
                parts.append(_tag("p", item.what))
            if item.words:
                parts.append(_tag("blockquote", item.words))
            parts.append(f"<p>{_tag('code', item.next)}</p>")
    return "\n".join(parts) + "\n</html>\n"


def _names(item: Item) -> tuple[str, ...]:
    return item.id, item.title, item.spent()


def _faults(report: Report) -> list[str]:
    return [f"could not be read: {_line(fault)}" for fault in report.unreadable]


def _line(text: str) -> str:
    return one_line(printable(text), LONGEST_LINE)


def _inert(text: str) -> str:
    """One line with no markup in it."""
    marks = r"[\\`*_\[\]<>&#|~$@]|:(?=//)|(?<=www)\.|^[-+=]"
    escaped = re.sub(marks, r"\\\g<0>", _line(text))
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", escaped)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(printable(text))}</{name}>"
