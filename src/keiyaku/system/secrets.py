"""What a secret is, and keeping its value out of journals, logs, commits and reports."""

import re
from collections.abc import Iterable, Iterator, Mapping

# Such as SSHPASS and DBPWD, less the ordinary words and variables that end the same way.
_SHORT_PASSWORD = r"(?!BYPASS|COMPASS|MULTIPASS|ASKPASS|OLDPWD)([A-Z0-9]*PASS|[A-Z0-9]+PWD)"
# A variable named like this holds a secret for certain, so its value is looked for in text.
_HOLDS_A_SECRET = (
    r"(?i)(.*_)?(API_?KEY|(ACCESS|SECRET|PRIVATE)_KEY|TOKEN|SECRET|[A-Z0-9]*PASS(WORD|WD|PHRASE)"
    rf"|{_SHORT_PASSWORD})|.+_PWD"
)
# A variable or a setting with one of these words in its name is taken for a secret...
_SECRET_WORD = (
    r"(.*_)?([A-Z0-9]*(TOKEN|SECRETS?|PASSWORDS?|PASSWD|(API|ACCESS|SECRET|PRIVATE)KEY)"
    rf"|{_SHORT_PASSWORD}"
    r"|PASSPHRASE|PAT|KEYS?|AUTH|AUTHORIZATION|BEARER|CREDENTIALS?|CREDS|WEBHOOK)\d*(_.*)?"
    r"|.+_(PWD|PW|JWT|COOKIE)"
)
# ...unless the name goes on to say that it only describes one, or is another kind of key.
_ONLY_DESCRIBES = (
    r".*_(PREFIX|SUFFIX|SEPARATOR|LENGTH|SIZE|BITS|LIMIT|COUNT|BUDGET|TTL|TIMEOUT|LIFETIME|EXPIRY"
    r"|EXPIRATION|SECONDS|MINUTES|HOURS|DAYS|ROUNDS|ALGORITHM|TYPE|FORMAT|MODE|METHOD|MODEL"
    r"|BACKEND|PROVIDER|ENABLED|DISABLED|REQUIRED|NAME|FIELD|COLUMN|HOST|PORT|DOMAIN)"
)
_OTHER_KIND_OF_KEY = (
    r"(?<![A-Z0-9])(CACHE|SORT|PARTITION|FOREIGN|ROUTING|IDEMPOTENCY|PUBLIC|PUBLISHABLE)_KEYS?"
)
# These lead to a login, to the user's desktop or to a service that acts as the user.
_LEADS_TO_ACCESS = (
    r"(SSH|GH|AZURE|DBUS|GIT_SSH|OP_SESSION)_.*|AWS_(?!REGION|DEFAULT_REGION|CA_BUNDLE).*"
    r"|GIT_(SSH|ASKPASS|CONFIG_(COUNT|PARAMETERS|VALUE_\d+))|DOCKER_(HOST|CERT_PATH)|KUBECONFIG"
    r"|TMUX(_PANE)?|STY|(WAYLAND_)?DISPLAY|XAUTHORITY|XDG_RUNTIME_DIR|GPG_AGENT_INFO"
    r"|OPENCODE_CONFIG_CONTENT|BW_SESSION"
)
# A password may hold a raw `@` or `/`, but in `host:8080/@scope` the digits are a port.
_URL_PASSWORD = r"(?<=://)[^\s/:\"'\[]*:(?!\d+/)([^\s/\"]+|[^\s@\"]+)@"
_URL_TOKEN = r"(?:(?<=https://)|(?<=http://))([^\s/:@\"']+):?@"
# The first group of each is the password.
_PASSWORD_FORMS = (
    _URL_PASSWORD,
    _URL_TOKEN,
    r"^\w+:(\S+)@(?:tcp|unix)\(",
    r"(?i)(?:password|passwd|(?<![a-z])pwd|secret|token|(?:api|account|access)[_-]?key|[?&]sig)"
    r"(?:\s*=|\"\s*:(?=\s*\"))\s*[\"']?([^\s;&\"']+)",
    r"(?i)authorization\W{1,4}(?:bearer|basic)(?: |%20)([\w.~+/=-]+)",
    r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n)*([^\s\\]+)",
)
# One named like this could pay for a model, so even an unconfined agent gets only its own.
_MODEL_KEY = r".*_(API_KEY|AUTH_TOKEN|OAUTH_TOKEN)"
SHORTEST = 12  # A shorter value is a placeholder such as `ollama`, and may well be a word.


def names_a_secret(variable: str) -> bool:
    return bool(re.fullmatch(_HOLDS_A_SECRET, variable))


def may_name_a_secret(name: str) -> bool:
    """For a variable, or for a setting such as `npmAuthToken` or `signing.password`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]", "_", name).upper()
    if not re.fullmatch(_SECRET_WORD, words) or re.fullmatch(_ONLY_DESCRIBES, words):
        return False
    return bool(re.fullmatch(_SECRET_WORD, re.sub(_OTHER_KIND_OF_KEY, "", words)))


def passwords_in(text: str) -> list[str]:
    """Those in URLs, connection strings and options, and the first line of a private key."""
    found: list[str] = []
    if "@" in text or "=" in text or " " in text or '"' in text:
        for form in _PASSWORD_FORMS:
            found += re.findall(form, text)
    return found


def without_logins(text: str) -> str:
    """The same text, with no user or password in its URLs."""
    if "@" not in text:
        return text
    return re.sub(_URL_TOKEN, "", re.sub(_URL_PASSWORD, "", text))


def may_give_access(variable: str, value: str) -> bool:
    """Whether a sandbox withholds this variable."""
    if may_name_a_secret(variable) or re.fullmatch(_LEADS_TO_ACCESS, variable):
        return True
    return bool(passwords_in(value))


def names_a_model_key(variable: str) -> bool:
    return bool(re.fullmatch(_MODEL_KEY, variable))


class Secrets:
    """The values of the variables that are named like secrets, and of those in `also`.

    The passwords inside other variables, such as a database's URL, are redacted too.
    """

    def __init__(self, env: Mapping[str, str], *also: str | None) -> None:
        found = {}
        for name, value in env.items():
            if len(value) >= SHORTEST and (name in also or names_a_secret(name)):
                found[value] = name
        self.names = _longest_first(found)
        masks = {}
        for name, value in env.items():
            masks.update(_password_masks(name, value))
        for value, name in found.items():
            masks[value] = f"[${name}]"
        self._masks = _longest_first(masks)

    def redact(self, text: str) -> str:
        for value, mask in self._masks.items():
            text = text.replace(value, mask)
        return text

    def redact_stream(self, chunks: Iterable[str]) -> Iterator[str]:
        """Text that could be the start of a secret is held back until the next chunk comes."""
        starts: set[str] = set()
        for value in self._masks:
            starts.update(value[:length] for length in range(1, len(value)))
        held = ""
        for chunk in chunks:
            text = self.redact(held + chunk)
            held = max(filter(text.endswith, starts), key=len, default="")
            yield text.removesuffix(held)
        yield held


def _password_masks(name: str, value: str) -> dict[str, str]:
    masks = {}
    for password in passwords_in(value):
        if len(password) >= SHORTEST:
            masks[password] = f"[${name}]"
        elif f":{password}@" in value:  # It may be a word, so it is masked only inside a URL.
            masks[f":{password}@"] = f":[${name}]@"
    return masks


def _longest_first(by_value: Mapping[str, str]) -> dict[str, str]:
    """One value may be a part of another."""
    return {value: by_value[value] for value in sorted(by_value, key=len, reverse=True)}
