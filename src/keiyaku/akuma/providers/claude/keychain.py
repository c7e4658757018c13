"""The Keychain, where Claude Code keeps its login on macOS. Keiyaku only ever reads it."""

import getpass
import hashlib
import subprocess
import unicodedata
from collections.abc import Mapping

LOGIN = "Claude Code-credentials"
API_KEY = "Claude Code"
SECONDS = 30  # A locked Keychain asks for its password.


def service(item: str, env: Mapping[str, str]) -> str:
    """The item's name. Each configuration directory but the default has items of its own."""
    directory = env.get("CLAUDE_SECURESTORAGE_CONFIG_DIR", env.get("CLAUDE_CONFIG_DIR"))
    if not directory:
        return item
    digest = hashlib.sha256(unicodedata.normalize("NFC", directory).encode()).hexdigest()
    return f"{item}-{digest[:8]}"


def read(item: str, env: Mapping[str, str]) -> str:
    """The item's secret, or nothing. See security(1)."""
    account = env.get("USER") or getpass.getuser()
    argv = ["/usr/bin/security", "find-generic-password", "-w"]
    argv += ["-a", account, "-s", service(item, env)]
    try:
        found = subprocess.run(argv, capture_output=True, text=True, timeout=SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return found.stdout.strip()
