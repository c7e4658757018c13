"""Reading the settings on which decisions about contracts rest."""

from keiyaku import settings
from keiyaku.errors import Refused
from keiyaku.git.discover import git_dir_of
from keiyaku.git.run import Git
from keiyaku.settings import Settings
from keiyaku.world import World

FILE = ".keiyaku/settings.json"


def read(world: World, git: Git) -> Settings:
    """Refuse if a sparse checkout hides the project's settings, since its gates would be lost."""
    if not (world.root / FILE).exists():
        sparse = (git_dir_of(world.root) / "info/sparse-checkout").exists()
        if sparse and git("ls-files", "-t", FILE).startswith("S"):
            message = f"the sparse checkout in {world.root} leaves out {FILE}"
            raise Refused("sparse-settings", message, "run there: git sparse-checkout add .keiyaku")
    return settings.load(world)
