"""The user's credentials, in files and in variables, and other agents' logins and transcripts."""

import os
import pwd
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from keiyaku.system.secrets import may_name_a_secret, passwords_in

_IN_HOME = """
    .ssh .gnupg .netrc .git-credentials .git-credential-cache .password-store .vault-token .aws
    .azure .kube .docker .oci .boto .s3cfg .pgpass .my.cnf .terraform.d .pulumi .fly .pypirc
    .gem/credentials .huggingface .mozilla
    .bash_history .zsh_history .python_history .Xauthority .claude .claude.json
    .claude.json.backup .codex .pi .gemini .cursor .qwen .copilot
    .m2/settings-security.xml
""".split()
_IN_TOOLS_PLACES = {
    ("XDG_CONFIG_HOME", ".config"): """git/credentials gh hub glab-cli gcloud doctl op rclone
        containers/auth.json google-chrome chromium opencode github-copilot claude""".split(),
    ("XDG_DATA_HOME", ".local/share"): ["keyrings", "opencode", "fish", "uv/credentials"],
    ("XDG_STATE_HOME", ".local/state"): ["opencode"],
    ("XDG_CACHE_HOME", ".cache"): ["git", "huggingface/token", "claude-cli-nodejs"],
    ("CARGO_HOME", ".cargo"): ["credentials", "credentials.toml"],
}
_NAMING_PATHS = """
    AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE AZURE_CONFIG_DIR
    CLOUDSDK_CONFIG GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG DOCKER_CONFIG GH_CONFIG_DIR
    GNUPGHOME NETRC SSH_AUTH_SOCK CLAUDE_CONFIG_DIR CODEX_HOME PI_CODING_AGENT_DIR OPENCODE_CONFIG
""".split()

# Maven's elements, and the token that conda puts in a channel's path.
_OTHER_LOGINS = r"<(password|passphrase|httpHeaders)>|://[^/\s]+/t/[\w-]+/"


def homes(*envs: Mapping[str, str]) -> set[Path]:
    found = {env["HOME"] for env in envs if env.get("HOME")}
    with suppress(KeyError):  # A container's user may have no entry.
        found.add(pwd.getpwuid(os.getuid()).pw_dir)
    return {Path(home).resolve() for home in found}


def paths(*envs: Mapping[str, str]) -> set[Path]:
    return {Path(name) for name in names(*envs)}


def names(*envs: Mapping[str, str]) -> set[str]:
    """The same as `paths`, for a caller that cannot spare the time to make each a `Path`."""
    found: set[str] = set()
    for home in homes(*envs):
        found.update(f"{home}/{name}" for name in _IN_HOME)
        for (_, default), inside in _IN_TOOLS_PLACES.items():
            found.update(f"{home}/{default}/{name}" for name in inside)
    for env in envs:
        for (variable, _), inside in _IN_TOOLS_PLACES.items():
            if env.get(variable):
                found.update(os.path.join(env[variable], name) for name in inside)
        for variable in _NAMING_PATHS:
            parts = env.get(variable, "").split(":")
            found.update(os.path.normpath(part) for part in parts if part.startswith("/"))
    return found


def holds_a_login(text: str) -> bool:
    """Whether a file of settings, in any of the usual formats, has a password or a token."""
    text = re.sub(r"(?s)<!--.*?-->", "", text)
    if passwords_in(text) or re.search(_OTHER_LOGINS, text):
        return True
    assigned = re.findall(r"(?m)^[ \t]*(?:export )?\"?([^\s=#;\"]+?)\"?[ \t]*(?:=|: )", text)
    return any(may_name_a_secret(name) for name in assigned)


def script_may_hold_a_login(text: str) -> bool:
    """A script can pass one in many ways, so any word for one counts."""
    words = set(re.findall(r"\w+", text))
    return holds_a_login(text) or any(may_name_a_secret(word) for word in words)
