"""What a secret is, and keeping its value out of journals, logs, commits and reports."""

import re
from collections.abc import Iterable, Iterator, Mapping

# A variable named like this holds a secret for certain, so its value is looked for in text.
_HOLDS_A_SECRET = r"(?i)(.*_)?(API_?KEY|(ACCESS|SECRET|PRIVATE)_KEY|TOKEN|SECRET|PASSWORD|PASSWD)"
# One named like this may hold a secret, or lead to one, so a sandbox withholds it.
_MAY_GIVE_ACCESS = (
    r"(?i)(.*_)?(\w*(TOKEN|SECRET|PASSWORD|PASSWD|APIKEY)|PASSPHRASE|PASS|PAT|KEY|AUTH|CREDENTIALS?)(_.*)?"
    r"|(SSH|GH|AZURE|DBUS|GIT_SSH)_.*|AWS_(?!REGION|DEFAULT_REGION|CA_BUNDLE).*"
    r"|GIT_(SSH|ASKPASS|CONFIG_(COUNT|PARAMETERS|VALUE_\d+))|DOCKER_(HOST|CERT_PATH)|KUBECONFIG"
    r"|TMUX(_PANE)?|STY|(WAYLAND_)?DISPLAY|XAUTHORITY|XDG_RUNTIME_DIR|GPG_AGENT_INFO"
    r"|OPENCODE_CONFIG_CONTENT"
)
# One named like this could pay for a model, so even an unconfined agent gets only its own.
_MODEL_KEY = r".*_(API_KEY|AUTH_TOKEN|OAUTH_TOKEN)"
SHORTEST = 12  # A shorter value is a placeholder such as `ollama`, and may well be a word.


def names_a_secret(variable: str) -> bool:
    return bool(re.fullmatch(_HOLDS_A_SECRET, variable))


def may_give_access(variable: str) -> bool:
    return bool(re.fullmatch(_MAY_GIVE_ACCESS, variable))


def names_a_model_key(variable: str) -> bool:
    return bool(re.fullmatch(_MODEL_KEY, variable))


class Secrets:
    """The values of the variables that are named like secrets, and of the one named `also`."""

    def __init__(self, env: Mapping[str, str], also: str | None = None) -> None:
        found = {}
        for name, value in env.items():
            if len(value) >= SHORTEST and (name == also or names_a_secret(name)):
                found[value] = name
        # The longest comes first, in case one value is a part of another.
        self.names = {value: found[value] for value in sorted(found, key=len, reverse=True)}

    def redact(self, text: str) -> str:
        for value, name in self.names.items():
            text = text.replace(value, f"[${name}]")
        return text

    def redact_stream(self, chunks: Iterable[str]) -> Iterator[str]:
        """Text that could be the start of a secret is held back until the next chunk comes."""
        starts: set[str] = set()
        for value in self.names:
            starts.update(value[:length] for length in range(1, len(value)))
        held = ""
        for chunk in chunks:
            text = self.redact(held + chunk)
            held = max(filter(text.endswith, starts), key=len, default="")
            yield text.removesuffix(held)
        yield held
