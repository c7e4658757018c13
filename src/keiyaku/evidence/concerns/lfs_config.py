"""Git LFS takes its server from `.lfsconfig`, so that file decides where the next push goes."""

from collections.abc import Sequence

from keiyaku.evidence.concerns.model import Concern, quoting
from keiyaku.git.added_lines import AddedLine


def find(path: str, lines: Sequence[AddedLine]) -> Concern:
    with_a_url = [line for line in lines if "url" in line.text.casefold()]
    quotable = with_a_url or lines
    if not quotable:
        return quoting("lfs-config", path, 1, "(lines were removed)", True)
    return quoting("lfs-config", path, quotable[0].number, quotable[0].text, True)
