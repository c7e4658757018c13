"""Applying an amendment: a whole new document, or sections such as `## Append: Criteria`."""

from keiyaku.contract.terms.markdown import Outline, Section, key_of
from keiyaku.contract.terms.parse import KNOWN, Faults
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import is_slip_for

_OPERATION = lazy_pattern(r"(?i)(replace|append|add|update|remove)\s*:\s*(\S.*)")
_CRITERION = lazy_pattern(r"(?i)criterion\s+(\S.*)")


def apply(document: str, amendment: str) -> str:
    outline = Outline(amendment)
    faults = Faults()
    sections = outline.sections()
    if not any(_OPERATION.fullmatch(section.heading.text) for section in sections):
        return amendment
    if outline.text(0, sections[0].heading.start).strip() and not outline.title:
        faults.add(0, "this text belongs to no section")
    for section in sections:
        operation = _OPERATION.fullmatch(section.heading.text)
        try:
            if not operation:
                raise LookupError("begin it with Replace:, Append:, Add:, Update: or Remove:")
            verb = operation[1].lower()
            name = operation[2]
            document = _edit(Outline(document), verb, name, outline.body(section))
        except LookupError as error:
            faults.add(section.heading.start, f"{section.heading.text}: {error}")
    faults.refuse_if_any("the amendment")
    if outline.title:
        current = Outline(document)
        title = next(heading for heading in current.headings if heading.level == 1)
        return _splice(current, title.start, title.body, f"# {outline.title}\n")
    return document


def _edit(current: Outline, verb: str, name: str, body: str) -> str:
    if verb == "remove" and body:
        raise LookupError("it takes no text")
    if verb != "remove" and not body:
        raise LookupError("it has no text")
    section = _find(current, name)
    if not section:
        if verb in ("remove", "update"):
            raise LookupError("the contract has no such section")
        return _add_section(current, name, body)
    if verb == "remove":
        return _splice(current, section.heading.start, section.end, "")
    if verb == "add" and section.heading.key != "criteria":
        raise LookupError("the contract has that already; use Replace: or Append:")
    if verb in ("append", "add"):
        body = f"{current.body(section)}\n\n{body}"
    return _splice(current, section.heading.body, section.end, f"{body}\n\n")


def _add_section(current: Outline, name: str, body: str) -> str:
    """A new criterion goes at the end of Criteria, and anything else at the document's end."""
    for known in KNOWN:
        if is_slip_for(key_of(name), known):
            raise LookupError(f"did you mean {known.title()}?")
    criterion = _CRITERION.fullmatch(name)
    criteria = current.find("criteria")
    end = len(current.lines)
    if criterion and criteria:
        heading = f"### {criterion[1]}"
        end = criteria.end
    elif criterion:
        heading = f"## Criteria\n### {criterion[1]}"
    else:
        heading = f"## {name}"
    return _splice(current, end, end, f"\n{heading}\n{body}\n\n")


def _find(current: Outline, name: str) -> Section | None:
    """The `##` section of this name or, for `Criterion X`, the `### X` within Criteria."""
    criterion = _CRITERION.fullmatch(name)
    if not criterion:
        return current.find(name)
    criteria = current.find("criteria")
    if not criteria:
        return None
    for section in current.sections(level=3):
        inside = criteria.heading.start < section.heading.start < criteria.end
        if inside and section.heading.key == key_of(criterion[1]):
            return section
    return None


def _splice(current: Outline, start: int, end: int, text: str) -> str:
    return current.text(0, start) + text + current.text(end, len(current.lines))
