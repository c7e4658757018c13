"""pnpm's store, and keeping one node_modules fit for use both inside a sandbox and outside.

pnpm notes its store in node_modules, and `pnpm add` refuses to go on with any other. A setup
command, a worker and the user each have a different one. So a script that pnpm loads in a sandbox
names the sandbox's store there while pnpm runs, and the user's once it ends. The packages are
copies, so they need neither store.
"""

import re
import sys
from pathlib import Path

from keiyaku.sandbox.tools import user_settings
from keiyaku.sandbox.tools.cleaning import expand_home
from keiyaku.sandbox.tools.outfit import Outfit

_CONFIG = ".config/pnpm"
_DATA = ".local/share/pnpm"
if sys.platform == "darwin":
    _CONFIG = "Library/Preferences/pnpm"
    _DATA = "Library/pnpm"


def add(outfit: Outfit) -> None:
    room = outfit.room
    config = f"{outfit.user_home}/{_CONFIG}"
    if room.user_env.get("XDG_CONFIG_HOME"):
        config = f"{room.user_env['XDG_CONFIG_HOME']}/pnpm"
    users_rc = outfit.read(f"{config}/rc") or ""
    store = str(room.cache / "pnpm/store")
    script = Path(__file__).with_name("pnpm_store.cjs")
    ours = {
        "store-dir": store,
        # Through a hard link, a worker could change a file of the shared cache.
        "package-import-method": "clone-or-copy",
        "global-pnpmfile": str(script),
    }
    # npm warns of settings that it does not know, so these go where only pnpm looks. From version
    # 11 on, pnpm reads the variables in place of the file.
    rc = user_settings.cleaner(outfit).lines(users_rc)
    for name, value in ours.items():
        rc += f"{name}={value}\n"
        outfit.env[f"pnpm_config_{name.replace('-', '_')}"] = value
    outfit.home_files[f"{_CONFIG}/rc"] = rc.encode(errors="surrogateescape")
    outfit.env["KEIYAKU_PNPM_STORE"] = _users_store(outfit, users_rc)


def _users_store(outfit: Outfit, users_rc: str) -> str:
    env = outfit.room.user_env
    for name, value in env.items():
        if name.lower() in ("npm_config_store_dir", "pnpm_config_store_dir"):
            return value
    for text in (outfit.read(user_settings.npmrc_of(outfit)) or "", users_rc):
        named = re.search(r"(?m)^store-dir\s*=\s*(.*\S)", text)
        if named:
            return expand_home(named[1].strip('"'), outfit.user_home)
    if env.get("PNPM_HOME"):
        return f"{env['PNPM_HOME']}/store"
    if env.get("XDG_DATA_HOME"):
        return f"{env['XDG_DATA_HOME']}/pnpm/store"
    return f"{outfit.user_home}/{_DATA}/store"
