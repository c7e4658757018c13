"""Scripts run straight in a sandbox, with no worker around them."""

import os

from keiyaku import World
from keiyaku.sandbox.model import Grant
from keiyaku.sandbox.site import Site


class Sandboxes:
    """Each script gets a new private home. All share a working directory outside the project."""

    def __init__(self, project, tmp_path):
        self.world = World.at(project.root)
        self.workdir = tmp_path / "work"
        self.workdir.mkdir()
        self._count = 0

    def succeed(self, script, env=None, **asked):
        """What the script printed."""
        self._count += 1
        place = self.world.home / f"scratch/{self._count}"
        grant = Grant(workdir=self.workdir, writable=[self.workdir], place=place, **asked)
        with Site(self.world, grant, os.environ | (env or {})) as site:
            done = site.run(["bash", "-c", script], 300, bool)
        assert done.exit_code == 0, done.output
        return done.output.strip()

    def readable(self, paths, **options):
        """Those of these files that have any content inside."""
        each = [f"grep -qs . '{path}' && echo {number}" for number, path in enumerate(paths)]
        said = self.succeed("; ".join([*each, "true"]), **options)
        return [paths[int(number)] for number in said.split()]
