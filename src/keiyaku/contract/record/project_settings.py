"""Reading the settings on which decisions about contracts rest."""

from keiyaku import settings
from keiyaku.consent import trust
from keiyaku.errors import Refused
from keiyaku.git.discover import git_dir_of
from keiyaku.git.run import Git
from keiyaku.settings import PROJECT_FILE, Settings
from keiyaku.world import World


def read(world: World, git: Git) -> Settings:
    """Refuse if a sparse checkout hides the project's settings, since its gates would be lost."""
    if not (world.root / PROJECT_FILE).exists():
        sparse = (git_dir_of(world.root) / "info/sparse-checkout").exists()
        if sparse and git("ls-files", "-t", PROJECT_FILE).startswith("S"):
            message = f"the sparse checkout in {world.root} leaves out {PROJECT_FILE}"
            raise Refused("sparse-settings", message, "run there: git sparse-checkout add .keiyaku")
    return settings.load(world)


def untrusted_notes(world: World) -> tuple[str, ...]:
    return tuple(map(settings.describe_untrusted, settings.untrusted(world)))


def require_runnable_checks(world: World) -> None:
    """Refuse before a worker is paid to pass a check that will not be run."""
    for request in settings.untrusted(world):
        if settings.is_held_check(request):
            raise Refused("untrusted", settings.describe_untrusted(request), trust.HOW_TO_TRUST)
