"""How terms change while work goes on: by an answer, or by an edit of the task behind them."""

from keiyaku.contract.terms.markdown import Outline
from keiyaku.contract.terms.model import Terms
from keiyaku.contract.terms.parse import fenced

ANSWERS = "Questions and answers"
# These say where the work may go and how it is judged, and not what it must do.
LIMITS = ("region", "protected", "test changes", "proof")


def what_is_asked(terms: Terms) -> list[str]:
    """The lines of the terms that say what the work must do."""
    outline = Outline(terms.public)
    lines = list(outline.lines)
    for section in reversed(outline.sections()):
        if section.heading.key in LIMITS:
            del lines[section.heading.start : section.end]
    return [line for line in lines if line.strip()]


def must_be_seen(old: Terms, new: Terms) -> bool:
    """Whether the new terms ask for something else, or allow less. More leave needs no turn."""
    if old.public == new.public:
        return False
    if new.region and not (old.region and set(old.region) <= set(new.region)):
        return True
    if set(new.protected) - set(old.protected) or set(old.test_changes) - set(new.test_changes):
        return True
    return what_is_asked(old) != what_is_asked(new)


def with_answer(document: str, question: str, answer: str) -> str:
    """Both texts stand in fences, where nothing is a heading, a check or a path."""
    text = f"Asked:\n\n{fenced(question, 'text')}\nAnswered:\n\n{fenced(answer, 'text')}"
    earlier = _body(Outline(document), ANSWERS)
    return _with_section(document, ANSWERS, f"{earlier}\n\n{text}")


def keeping_answers(old: str, new: str) -> str:
    """A whole new document has the answers of the old one, unless it has that section itself."""
    if Outline(new).find(ANSWERS):
        return new
    return _with_section(new, ANSWERS, _body(Outline(old), ANSWERS))


def with_edit(document: str, old: str, new: str) -> str:
    """Make in `document` the edit that led from `old` to `new`, and keep all else that it has."""
    before = Outline(old)
    after = Outline(new)
    headings = {each.heading.key: each.heading for each in (*before.sections(), *after.sections())}
    for heading in headings.values():
        was = _body(before, heading.text)
        now = _body(after, heading.text)
        if was == now:
            continue
        body = _body(Outline(document), heading.text)
        if was and was in body:
            body = body.replace(was, now, 1)
        elif now not in body:
            body = f"{body}\n\n{now}"
        document = _with_section(document, heading.text, body)
    current = Outline(document)
    if before.title == after.title or current.title != before.title:
        return document
    title = next(heading for heading in current.headings if heading.level == 1)
    rest = current.text(title.body, len(current.lines))
    return f"{current.text(0, title.start)}# {after.title}\n{rest}"


def _body(outline: Outline, name: str) -> str:
    section = outline.find(name)
    if not section:
        return ""
    return outline.body(section)


def _with_section(document: str, name: str, body: str) -> str:
    """With an empty body, the section goes."""
    outline = Outline(document)
    text = ""
    if body.strip():
        text = f"## {name}\n" + body.strip("\n") + "\n\n"
    section = outline.find(name)
    end = len(outline.lines)
    if not section:
        return f"{outline.text(0, end)}\n{text}"
    return outline.text(0, section.heading.start) + text + outline.text(section.end, end)
