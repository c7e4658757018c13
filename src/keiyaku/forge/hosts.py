"""Which forge is at which host: the public ones, and those in the user's `forges` setting."""

from pathlib import Path

from keiyaku import settings
from keiyaku.settings import ForgeEntry

PUBLIC = {
    "github.com": ForgeEntry("github"),
    "gitlab.com": ForgeEntry("gitlab"),
    "codeberg.org": ForgeEntry("gitea"),
}


def known(home: Path) -> dict[str, ForgeEntry]:
    entries = dict(PUBLIC)
    for key, entry in settings.forges(home).items():
        host, slash, sub_path = key.partition("/")
        entries[host.lower().removesuffix(":443") + slash + sub_path] = entry
    return entries


def entry_of(entries: dict[str, ForgeEntry], host: str) -> ForgeEntry | None:
    """An entry for a host serves its sub-paths too. It serves no other port."""
    return entries.get(host) or entries.get(host.partition("/")[0])
