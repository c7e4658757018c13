"""Secrets in a process's variables, which must not reach a journal, a log, a commit or a report."""

import re
from collections.abc import Iterable, Iterator, Mapping

_NAME = r"(?i)(.*_)?(API_?KEY|(ACCESS|SECRET|PRIVATE)_KEY|TOKEN|SECRET|PASSWORD|PASSWD)"
SHORTEST = 12  # A shorter value is a placeholder such as `ollama`, and may well be a word.


def names_a_secret(variable: str) -> bool:
    return bool(re.fullmatch(_NAME, variable))


class Secrets:
    """The values of the variables that are named like keys, and of the one named `also`."""

    def __init__(self, env: Mapping[str, str], also: str | None = None) -> None:
        found = {
            value: name
            for name, value in env.items()
            if len(value) >= SHORTEST and (name == also or names_a_secret(name))
        }
        self.names = {value: found[value] for value in sorted(found, key=len, reverse=True)}

    def redact(self, text: str) -> str:
        for value, name in self.names.items():
            text = text.replace(value, f"[${name}]")
        return text

    def redact_stream(self, chunks: Iterable[str]) -> Iterator[str]:
        """What could be the start of a key is held back until the next chunk shows."""
        starts = {value[:length] for value in self.names for length in range(1, len(value))}
        held = ""
        for chunk in chunks:
            text = self.redact(held + chunk)
            held = max(filter(text.endswith, starts), key=len, default="")
            yield text.removesuffix(held)
        yield held
