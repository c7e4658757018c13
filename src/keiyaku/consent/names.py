"""Checking the hosts, ports, paths and variables that a person opens to sandboxes.

Each function raises ValueError with a whole explanation, which fits a command and a file alike.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_LABEL = r"(?!-)[a-z0-9_-]{1,63}(?<!-)"
_HOST_NAME = rf"(\*\.)?{_LABEL}(\.{_LABEL})*"
_WORDS_FOR_A_WHOLE_NETWORK = ("web", "enabled", "disabled", "host")


def port(number: int) -> int:
    if not 1 <= number <= 65535:
        raise ValueError(f"{number} is not a port: ports are from 1 to 65535")
    return number


def host(text: str) -> str:
    """A name, `*.` and a name, or an address, in the form in which it is compared."""
    name = text.lower().removesuffix(".")
    address = _address(name.removeprefix("[").removesuffix("]"))
    if address:
        return address
    in_url = re.match(r"(?:[a-z+]+://)?(?:[^/@]*@)?([\w.*-]+|\[[0-9a-f:]+\])(?::\d+)?(?:/|$)", name)
    if in_url and in_url[1] != name:
        raise ValueError(f"a host has no scheme, port or path: write just {in_url[1]}")
    if not name.isascii():
        raise ValueError(f"{text!r} is not ASCII: write the host in its xn-- form")
    is_number = name.rpartition(".")[2].isdigit()
    if len(name) > 253 or is_number or not re.fullmatch(_HOST_NAME, name):
        examples = "example.com, *.example.com or 10.0.0.5"
        raise ValueError(f"{text!r} is not a host, such as {examples}")
    return name


def network_hosts(hosts: Iterable[str]) -> None:
    """Check a `network` that is given as a list."""
    for name in hosts:
        if name in _WORDS_FOR_A_WHOLE_NETWORK:
            raise ValueError(f"a list in `network` holds hosts: write {name!r} with no list")
        host(name)


def is_this_machine(name: str) -> bool:
    if name == "localhost" or name.endswith(".localhost"):
        return True
    return name in ("::1", "::", "0.0.0.0") or bool(re.fullmatch(r"127(\.\d+){3}", name))


def variable(name: str) -> str:
    """A name, or a glob for names."""
    if "=" in name:
        # The value may be a secret, so it is not repeated.
        raise ValueError(f"give only the variable's name, {name.partition('=')[0]}, with no value")
    if not re.fullmatch(r"[A-Za-z_*][\w*?.-]*", name, re.ASCII):
        raise ValueError("that is not a variable's name: write it with no $, such as DATABASE_URL")
    if not name.strip("*?_"):
        raise ValueError(f"{name!r} would hand over every secret: name the variables")
    return name


def path(text: str, start: Path) -> Path:
    """The real place that `text` names, when it is typed in the directory `start`."""
    if not text or "\0" in text:
        raise ValueError("a path cannot be empty, or hold a NUL")
    expanded = os.path.expanduser(text)
    if expanded.startswith("~"):
        raise ValueError(f"{text} names the home of a user that this machine does not have")
    return Path(os.path.realpath(start / expanded))


def _address(text: str) -> str | None:
    if not re.fullmatch(r"[0-9.]+|[0-9a-f.]*:[0-9a-f:.]*", text):
        return None
    import ipaddress  # Every command reads the settings, and few settings hold an address.

    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        return None
