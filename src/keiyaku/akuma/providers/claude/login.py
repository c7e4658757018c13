"""What a confined Claude Code gets of the user's login.

A key that lasts is added at the proxy. A token that expires is handed in as a file, and renewed
from outside for as long as the agent runs.
"""

import json
import shlex
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keiyaku.akuma.model.records import Archetype, Birth
from keiyaku.akuma.model.variables import CLAUDE_LEAD_VARIABLE
from keiyaku.akuma.providers.base import Launcher
from keiyaku.akuma.providers.claude import clouds, keychain, outside, subscription
from keiyaku.akuma.providers.claude.config import DEFAULT_URL, WORKERS_TOKEN, Config
from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.akuma.providers.programs import find_agent
from keiyaku.errors import Refused

BUNDLED = "claude_agent_sdk/_bundled/claude"
INSTALL = "npm install -g @anthropic-ai/claude-code"
FILE_SECONDS = 0.5  # How often the user's login is read. Their own agent may have refreshed it.
KEYCHAIN_SECONDS = 10
RETRY_SECONDS = 30
CLOUD_SECONDS = 120  # A cloud's program renews a token only in its last minutes.


class Key(Struct, frozen=True):
    """A secret that pays, and the variable in which Claude Code takes that kind."""

    variable: str
    source: str  # The variable that holds it.


def key_in_variables(archetype: Archetype, config: Config) -> Key | None:
    """Claude Code prefers these to `apiKeyHelper`, in this order."""
    if archetype.api_key_env and config.env.get(archetype.api_key_env):
        if archetype.api_key_env == "ANTHROPIC_AUTH_TOKEN":
            return Key("ANTHROPIC_AUTH_TOKEN", archetype.api_key_env)
        return Key("ANTHROPIC_API_KEY", archetype.api_key_env)
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"):
        if config.env.get(name):
            return Key(name, name)
    return None


def token_in_variables(config: Config) -> Key | None:
    for name in ("CLAUDE_CODE_OAUTH_TOKEN", WORKERS_TOKEN):
        if config.env.get(name):
            return Key("CLAUDE_CODE_OAUTH_TOKEN", name)
    return None


def base_url(archetype: Archetype, config: Config) -> str:
    return archetype.base_url or config.env.get("ANTHROPIC_BASE_URL") or DEFAULT_URL


class ConfinedLogin:
    def __init__(self, birth: Birth, launcher: Launcher) -> None:
        self.env: dict[str, str] = {}  # Variables for Claude Code.
        self.settings: Json = {}  # Settings for it, which outrank the user's and the project's.
        self._birth = birth
        self._launcher = launcher
        self._config = Config(launcher.user_env)
        self._url = base_url(birth.archetype, self._config)
        self._uses_subscription = False
        self._next_refresh = 0.0
        self._handed_in: Json | None = None
        self._closed = threading.Event()

    def open(self) -> None:
        """Hand the login in, and keep it fresh until `close`. This blocks, or raises `NoLogin`."""
        config = self._config
        state = config.state_for([Path(self._birth.workdir)])
        if self._birth.readonly:  # It starts no MCP server, so it needs none of their secrets.
            state = {**state, "mcpServers": {}, "projects": {}}
        self._put(".claude.json", json.dumps(state))
        cloud = clouds.chosen(config)
        if cloud == clouds.BEDROCK:
            self._open_bedrock()
        elif cloud == clouds.VERTEX:
            self._open_vertex()
        elif cloud is None:
            self._open_anthropic()
        self._hand_in_tokens()
        if self._uses_subscription:
            self._require_live_token()
        seconds = FILE_SECONDS
        if subscription.IN_KEYCHAIN:
            seconds = KEYCHAIN_SECONDS
        self._repeat(self._hand_in_tokens, seconds)

    def close(self) -> None:
        self._closed.set()

    def _open_anthropic(self) -> None:
        config = self._config
        self.env["ANTHROPIC_BASE_URL"] = self._url
        key = key_in_variables(self._birth.archetype, config)
        helper = config.settings.get("apiKeyHelper")
        token = token_in_variables(config)
        if key:
            self.env[key.variable] = self._route(config.env[key.source])
        elif helper:
            printed = outside.output(config, ["/bin/sh", "-c", str(helper)], "apiKeyHelper")
            self._put("api-key", self._route(printed))
            self.settings["apiKeyHelper"] = self._command_to_print("api-key")
        elif token:
            self.env[token.variable] = self._route(config.env[token.source])
        elif table(subscription.read(config), "claudeAiOauth").get("accessToken"):
            self._uses_subscription = True
        else:
            saved = self._saved_key()
            if saved:
                self.env["ANTHROPIC_API_KEY"] = self._route(saved)

    def _saved_key(self) -> str:
        saved = ""
        if subscription.IN_KEYCHAIN:
            saved = keychain.read(keychain.API_KEY, self._config.env)
        return saved or str(self._config.state.get("primaryApiKey") or "")

    def _route(self, key: str) -> str:
        url, stand_in = self._launcher.route(self._url, key)
        self.env["ANTHROPIC_BASE_URL"] = url
        return stand_in

    def _hand_in_tokens(self) -> None:
        saved = subscription.read(self._config)
        is_due = self._uses_subscription and subscription.is_due(saved)
        if is_due and time.monotonic() >= self._next_refresh:
            subscription.refresh(self._config, _own_program())
            self._next_refresh = time.monotonic() + RETRY_SECONDS
            saved = subscription.read(self._config)
        tokens: Json = {"mcpOAuth": {}}
        if not self._birth.readonly:
            for name in table(saved, "mcpOAuth"):
                tokens["mcpOAuth"][name] = subscription.access_only(table(saved, "mcpOAuth", name))
        if self._uses_subscription:
            tokens["claudeAiOauth"] = subscription.access_only(table(saved, "claudeAiOauth"))
            # The user's agent may be in the middle of saving. The last token stays good meanwhile.
            if not tokens["claudeAiOauth"] and self._handed_in:
                return
        if tokens != self._handed_in:
            self._put(".credentials.json", json.dumps(tokens))
            self._handed_in = tokens

    def _require_live_token(self) -> None:
        tokens = table(self._handed_in)
        if subscription.seconds_left(tokens) <= 0:
            raise outside.NoLogin(
                "Claude Code's login has expired, and could not be refreshed. "
                f"Check the network, or log in with `{_command_to_log_in()}`."
            )

    def _open_bedrock(self) -> None:
        config = self._config
        if not clouds.uses_aws_profile(config):
            return

        def renew() -> None:
            self._put("aws-login.json", json.dumps(clouds.aws_credentials(config)))

        renew()
        self._repeat(renew, CLOUD_SECONDS)
        command = self._command_to_print("aws-login.json")
        self._put("aws-config", f"[profile worker]\ncredential_process = {command}\n")
        self.env["AWS_CONFIG_FILE"] = str(self._own("aws-config"))
        self.env["AWS_PROFILE"] = "worker"
        self.env["AWS_REGION"] = clouds.aws_region(config)

    def _open_vertex(self) -> None:
        config = self._config
        if config.is_on("CLAUDE_CODE_SKIP_VERTEX_AUTH"):
            return
        account = clouds.google_service_account(config)
        if account:
            self._put("google-account.json", account.decode())
            self.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(self._own("google-account.json"))
            return

        def renew() -> None:
            self._put("google-token", clouds.google_token(config))

        renew()
        self._repeat(renew, CLOUD_SECONDS)
        # Told to skip Google's library, Claude Code sends what its helper prints as the token.
        self.env["CLAUDE_CODE_SKIP_VERTEX_AUTH"] = "1"
        self.env["CLAUDE_CODE_API_KEY_HELPER_TTL_MS"] = "30000"
        self.settings["apiKeyHelper"] = self._command_to_print("google-token")

    def _own(self, name: str) -> Path:
        return self._launcher.own(self._config.directory) / name

    def _put(self, name: str, text: str) -> None:
        self._launcher.put(self._config.directory / name, text.encode())

    def _command_to_print(self, name: str) -> str:
        return shlex.join(["cat", str(self._own(name))])

    def _repeat(self, renew: Callable[[], None], seconds: float) -> None:
        def repeat() -> None:
            while not self._closed.wait(seconds):
                # The next round tries again. If the token runs out first, the turn says so.
                with suppress(outside.NoLogin, OSError):
                    renew()

        threading.Thread(target=repeat, daemon=True).start()


def advice(env: Mapping[str, str]) -> str:
    """What to do when Claude Code has no login, or its login is refused."""
    words = f"Log in with `{_command_to_log_in()}`, or set ANTHROPIC_API_KEY."
    if env.get(CLAUDE_LEAD_VARIABLE):
        words += (
            " Claude Code called this worker, and keeps CLAUDE_CODE_OAUTH_TOKEN from the commands"
            " that it runs. If you use that token, start Claude Code after"
            f' `export {WORKERS_TOKEN}="$CLAUDE_CODE_OAUTH_TOKEN"`.'
        )
    return words


def _command_to_log_in() -> str:
    """The program that comes with the `claude` extra is not on PATH."""
    program = "claude"
    if not shutil.which(program):
        with suppress(Refused):
            program = _own_program()
    return shlex.join([program, "auth", "login"])


def _own_program() -> str:
    """Never the archetype's `command`, which a worker may be able to write."""
    plain = Archetype(name="claude", provider="claude")
    (program,) = find_agent(plain, Path("/"), "claude", INSTALL, BUNDLED)
    return program
