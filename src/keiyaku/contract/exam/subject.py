"""What of a contract's terms an exam is about, and the criteria that its tests are tied to."""

import re
from collections.abc import Sequence

from keiyaku.contract.terms.markdown import Outline, key_of
from keiyaku.contract.terms.model import Terms
from keiyaku.contract.terms.revise import what_is_asked
from keiyaku.evidence.tests.reports import Test
from keiyaku.system.digests import digest
from keiyaku.system.text import one_line


def subject_of(terms: Terms) -> str:
    """Changes whenever the terms do in a way that the examiner must look at."""
    return digest(what_is_asked(terms))


def criteria_of(terms: Terms) -> list[str]:
    """The headings under Criteria, or else the items of its list, or else its prose as one."""
    outline = Outline(terms.public)
    section = outline.find("criteria")
    if not section:
        return []
    titles = []
    for heading in outline.headings:
        if heading.level == 3 and section.heading.start < heading.start < section.end:
            titles.append(heading.text)
    body = outline.body(section)
    items = re.findall(r"(?m)^(?:[-*+]|\d+[.)]) +(?:\[[ xX]\] +)?(\S.*)", body)
    return [one_line(text, 200) for text in titles or items or [body] if text]


def failed_criteria(criteria: Sequence[str], failing: Sequence[Test]) -> tuple[str, ...]:
    """Only the terms' own words come back, so a test's name can give nothing away."""
    if len(criteria) == 1:
        return tuple(criteria)
    found = []
    for number, criterion in enumerate(criteria, 1):
        if any(_is_about(test, number, criterion) for test in failing):
            found.append(criterion)
    return tuple(found)


def _is_about(test: Test, number: int, criterion: str) -> bool:
    numbers = re.findall(r"(?i)criterion[\W_]*0*(\d+)", test.id)
    if numbers:
        return str(number) in numbers
    name = test.id.removeprefix(test.file)
    return bool(key_of(criterion)) and f" {key_of(criterion)} " in f" {key_of(name)} "
