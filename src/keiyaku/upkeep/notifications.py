"""What `doctor` says of notifications."""

from collections.abc import Iterator

from keiyaku import settings
from keiyaku.errors import KeiyakuError
from keiyaku.notify import channels, ledger
from keiyaku.system import extras
from keiyaku.system.text import counted
from keiyaku.world import World


def troubles(world: World) -> Iterator[str]:
    """A sentence for each channel whose letters have failed."""
    try:
        notify = settings.notify(world)
    except KeiyakuError:  # That is reported with the settings.
        return
    if notify and notify.urls:
        extras.require("notify", "apprise")
    kept = ledger.read(world)
    if not kept:
        return
    for key, channel in channels.of(notify, world.home).items():
        letters = [letter for letter in kept.outbox if letter.channel == key]
        errors = [letter.error for letter in letters if letter.error]
        if errors:
            yield f"{counted(len(letters), 'notification')} kept for {channel.name}: {errors[0]}"
