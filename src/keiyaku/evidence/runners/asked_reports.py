"""The JUnit XML that the script before a runner has asked it for. See `planted/stand_in.sh`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from keiyaku.evidence.runners.directory import Directory

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def cases_by_report(directory: Directory | None) -> Iterator[list["Element"]]:
    """A run that wrote no whole report is left to be known by what it printed."""
    if directory is None or not directory.paths:
        return
    from xml.etree import ElementTree  # Slow to load, and seldom needed.

    for path in directory.paths:
        if not path.endswith(".xml"):
            continue
        try:
            root = ElementTree.fromstring(directory.read(path) or "")
        except (SyntaxError, ValueError, LookupError):
            continue
        yield list(root.iter("testcase"))
