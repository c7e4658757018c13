"""What a sandboxed process sees of git."""

from keiyaku.sandbox import credentials
from keiyaku.sandbox.model import Needs, Room, Rule

# Commits are signed when they land.
GIT_SETTINGS = {
    "commit.gpgSign": "false",
    "tag.gpgSign": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}


def needs(room: Room) -> Needs:
    rules = []
    if room.world.git_dir and (room.can_remap or not room.grant.by_user):
        rules.append(Rule("protect", room.world.git_dir))
    files = {}
    if (room.user_home / ".gitconfig").exists():
        text = (room.user_home / ".gitconfig").read_text()
        files[".gitconfig"] = credentials.redact(text).encode()
    settings = " ".join(f"'{key}={value}'" for key, value in GIT_SETTINGS.items())
    return Needs(rules=rules, home_files=files, env={"GIT_CONFIG_PARAMETERS": settings})
