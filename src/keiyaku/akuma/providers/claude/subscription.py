"""The user's subscription login: reading it, and having Claude Code refresh it outside.

A refresh token works once, so Keiyaku never sends one. It starts the real program, with no prompt,
and that refreshes under its own lock, as it would beside any other Claude Code of the user's.

The process that does so is `python -m` this module. It outlives a worker that is killed, because
a refresh that is cut short loses the login.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from keiyaku.akuma.providers import loose_json
from keiyaku.akuma.providers.claude import keychain
from keiyaku.akuma.providers.claude.config import Config
from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.system.locks import Lock

IN_KEYCHAIN = sys.platform == "darwin"
# Claude Code refreshes a token that has five minutes left, and will not do so sooner.
MARGIN_SECONDS = 290
POLL_SECONDS = 0.1
IDLE_SECONDS = 15  # If Claude Code's lock has been free for this long, no refresh is coming.
LONGEST_SECONDS = 120
# It waits for a prompt, with none of the user's hooks, servers or tools. Shorter commands, such as
# `auth status`, refresh too, but they exit before a slow service has answered.
WAITING = [
    *("--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"),
    *("--setting-sources", "", "--strict-mcp-config", "--tools", "", "--no-session-persistence"),
]


def read(config: Config) -> Json:
    """All that Claude Code has saved: its own login, and those of MCP servers."""
    if IN_KEYCHAIN:
        saved = loose_json.read(keychain.read(keychain.LOGIN, config.env))
        if saved:
            return saved
    return loose_json.read(_directory(config) / ".credentials.json")


def seconds_left(saved: Json) -> float:
    expires = table(saved, "claudeAiOauth").get("expiresAt")
    if not isinstance(expires, int | float):
        return float("inf")
    return expires / 1000 - time.time()


def is_due(saved: Json) -> bool:
    can_refresh = bool(table(saved, "claudeAiOauth").get("refreshToken"))
    return can_refresh and seconds_left(saved) < MARGIN_SECONDS


def access_only(login: Json) -> Json:
    """Only the fields that are known to be short-lived, or no secret."""
    fields = """
        accessToken expiresAt scopes scope subscriptionType rateLimitTier serverName serverUrl
    """.split()
    return {name: login[name] for name in fields if name in login}


def refresh(config: Config, program: str) -> None:
    """Return once somebody has refreshed the login, or the attempt has failed."""
    # Keiyaku finds the processes that it ends with a worker by a variable of its own.
    env = {name: value for name, value in config.env.items() if not name.startswith("KEIYAKU_")}
    for name in config.login_variables():
        if name != "CLAUDE_SECURESTORAGE_CONFIG_DIR":
            env.pop(name, None)
    # This reads to the end of the output, which comes when the detached process exits.
    subprocess.run(
        [sys.executable, "-P", "-m", __name__, program],
        cwd="/",
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )


def _directory(config: Config) -> Path:
    return Path(config.env.get("CLAUDE_SECURESTORAGE_CONFIG_DIR") or config.directory)


def _refresh_in_turn(config: Config, program: str) -> None:
    asked = time.time()
    # Claude Code's own lock makes this safe. Ours saves a crowd from starting a program each.
    with Lock(_directory(config) / ".keiyaku-refresh.lock") as lock:
        last_attempt = float(lock.path.read_text() or 0)
        # Those who waited for an attempt share its result, even if it failed.
        if asked < last_attempt <= time.time() or not is_due(read(config)):
            return
        with subprocess.Popen(
            [program, *WAITING],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as claude:
            _wait_for_refresh(config, claude)
            try:
                claude.communicate(timeout=IDLE_SECONDS)
            except subprocess.TimeoutExpired:
                claude.kill()
        lock.path.write_text(str(time.time()))


def _wait_for_refresh(config: Config, claude: subprocess.Popen[bytes]) -> None:
    began = time.monotonic()
    last_held = began
    while claude.poll() is None and is_due(read(config)):
        now = time.monotonic()
        if (_directory(config) / ".oauth_refresh.lock").exists():
            last_held = now
        if now - last_held > IDLE_SECONDS or now - began > LONGEST_SECONDS:
            return
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    if os.fork() == 0:
        _refresh_in_turn(Config(os.environ), sys.argv[1])
