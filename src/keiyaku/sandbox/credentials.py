"""The user's credentials, in files and in variables, and other agents' logins and transcripts."""

import os
import pwd
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_IN_HOME = """
    .ssh .gnupg .netrc .git-credentials .git-credential-cache .password-store .vault-token .aws
    .azure .kube .docker .oci .boto .s3cfg .pgpass .my.cnf .terraform.d .pulumi .fly .pypirc
    .cargo/credentials .cargo/credentials.toml .gem/credentials .huggingface .mozilla
    .bash_history .zsh_history .python_history .Xauthority .claude .claude.json
    .claude.json.backup .codex .pi .gemini .cursor .qwen .copilot
""".split()
_IN_XDG = {
    ("XDG_CONFIG_HOME", ".config"): """git/credentials gh hub glab-cli gcloud doctl op rclone
        containers/auth.json google-chrome chromium opencode github-copilot claude""".split(),
    ("XDG_DATA_HOME", ".local/share"): ["keyrings", "opencode", "fish", "uv/credentials"],
    ("XDG_STATE_HOME", ".local/state"): ["opencode"],
    ("XDG_CACHE_HOME", ".cache"): ["git", "huggingface/token", "claude-cli-nodejs"],
}
_NAMING_PATHS = """
    AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE AZURE_CONFIG_DIR
    CLOUDSDK_CONFIG GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG DOCKER_CONFIG GH_CONFIG_DIR
    GNUPGHOME NETRC SSH_AUTH_SOCK CLAUDE_CONFIG_DIR CODEX_HOME PI_CODING_AGENT_DIR OPENCODE_CONFIG
""".split()

_SECRET_LINE = re.compile(
    r"(?im)^(\s*(extraheader|token|oauth-?token|\w*pass(word)?)|.*_(auth\w*|password))\s*=.*$"
)
_URL_LOGIN = re.compile(r"(?<=://)[^/@\s\"]*:[^/@\s\"]*@|(?<=https://)[^/@\s\"]+@")
_HELPER_SCRIPT = re.compile(r"(?m)^\s*helper\s*=\s*\"?!.*$")


def homes(*envs: Mapping[str, str]) -> set[Path]:
    found = {env["HOME"] for env in envs if env.get("HOME")}
    with suppress(KeyError):  # A container's user may have no entry.
        found.add(pwd.getpwuid(os.getuid()).pw_dir)
    return {Path(home).resolve() for home in found}


def paths(*envs: Mapping[str, str]) -> set[Path]:
    found = {home / name for home in homes(*envs) for name in _IN_HOME}
    for (variable, default), names in _IN_XDG.items():
        bases = [home / default for home in homes(*envs)]
        bases += [Path(env[variable]) for env in envs if env.get(variable)]
        found |= {base / name for base in bases for name in names}
    named = ":".join(env.get(name, "") for env in envs for name in _NAMING_PATHS)
    return found | {Path(part) for part in named.split(":") if part.startswith("/")}


def redact(text: str) -> str:
    return _URL_LOGIN.sub("", _HELPER_SCRIPT.sub("", _SECRET_LINE.sub("", text)))
