"""The operation that installs Keiyaku into hosts."""

from collections.abc import Sequence

from msgspec import Struct

from keiyaku.api.operation import Operations, operation
from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.upkeep import install


class Installed(Struct, frozen=True):
    host: str
    changed: bool
    error: str | None = None


class Installations(Struct, frozen=True):
    rows: list[Installed]
    total: int

    def failure(self) -> KeiyakuError | None:
        failed = [row.host for row in self.rows if row.error]
        if not failed:
            return None
        return Refused("host", f"it failed for {', '.join(failed)}")


class Hosts(Operations):
    @operation("host.install", needs="host.install")
    def install(self, hosts: Sequence[str], *, remove: bool = False) -> Installations:
        """Install into each host, or `remove` from it. One that fails does not stop the rest."""
        if not hosts or set(hosts) - set(install.HOSTS):
            raise Usage("usage", f"name some of {', '.join(install.HOSTS)}, or --all")
        rows = []
        for host in dict.fromkeys(hosts):
            try:
                rows.append(Installed(host, changed=self._change(host, remove=remove)))
            except (KeiyakuError, OSError) as error:
                rows.append(Installed(host, changed=False, error=str(error)))
        return Installations(rows, len(rows))

    def _change(self, host: str, *, remove: bool) -> bool:
        if remove:
            return install.uninstall(host)
        return install.install(host, self.session.world)
