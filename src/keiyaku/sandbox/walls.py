"""Saying what the sandbox refused a process that then failed, and how to allow it.

The gateway knows which hosts it refused. The kernel tells us nothing, so the rest is inferred from
the output. That is the process's own text: a hint is given only if this machine bears it out.
"""

import re
from collections.abc import Iterator, Sequence

from keiyaku.sandbox import path_walls
from keiyaku.sandbox.model import Policy, Room
from keiyaku.sandbox.network import access, services
from keiyaku.sandbox.network.gateway import Gateway
from keiyaku.sandbox.network.targets import Target
from keiyaku.system.text import printable

OUTPUT_READ = 64 << 10
LONGEST_LINE = 2000
MOST_OF_A_KIND = 3
LINES_OF_CONTEXT = 100  # A traceback names the address far above the error.

NO_NETWORK = "the sandbox gives this process no network"
HIDDEN_HAS_NO_NETWORK = (
    "the sandbox gives a hidden check no network; install what it needs in `worktree.create`"
)
DIRECT_CONNECTION = (
    "the sandbox refused a direct connection: the web is in reach only through $HTTPS_PROXY. "
    'For a program that cannot use a proxy, set "sandbox": {"network": "host"} in your settings'
)

_NOT_CONNECTED = (
    r"(?i)connection ?refused|ECONNREFUSED|(failed to|could ?n.?t|can.?t|cannot|unable to) connect"
    r"|connect call failed"
)
_DENIED = r"(?i)permission denied|operation not permitted|EACCES|EPERM"
_LOOPBACK_PORT = (
    r"(?i)(?:localhost|127\.0\.0\.1|0\.0\.0\.0|::1)"
    r"[\]'\")]*(?:[:/]|,? ?port[ =]|, ?| \()(\d{1,5})\b"
)
_NO_WAY_OUT = (
    r"(?i)could not resolve host|failure in name resolution|EAI_AGAIN|getaddrinfo ENOTFOUND"
    r"|network is unreachable|ENETUNREACH|UnknownHostException|nodename nor servname"
    r"|name or service not known|dial udp .*:53"
)
_CONNECTION_DENIED = (
    r"(?i)connect (EACCES|EPERM) [\d\[]|(connect to host|dial tcp|/dev/tcp/|new connection).*"
    r"(permission denied|operation not permitted)"
)
_VARIABLE_IS_MISSING = (
    r"(?i)KeyError|unbound variable|\b(not|n't|be) (set|defined|found|provided|present)|NotPresent"
    r"|\b(unset|undefined|missing|required?|requires|needs?|empty)\b|\b(set|export) (the )?\W?NAME"
    r"|\bno \W?NAME|\d: NAME: "
)


def explain(
    output: str, room: Room, policy: Policy, withheld: Sequence[str], gateway: Gateway
) -> list[str]:
    """One line for each wall. `withheld` names the variables that the process did not get."""
    text = printable(output[-OUTPUT_READ:])
    lines = [line[:LONGEST_LINE] for line in text.splitlines()]
    set_anyway = {*room.grant.needs.env, *gateway.variables(room.proxy_port)}
    kinds = [
        _on_the_network(lines, room, gateway),
        path_walls.explain(lines, room, policy),
        _on_variables(lines, room, [name for name in withheld if name not in set_anyway]),
    ]
    found = []
    for kind in kinds:
        found += list(dict.fromkeys(kind))[-MOST_OF_A_KIND:]
    return found


def _on_the_network(lines: Sequence[str], room: Room, gateway: Gateway) -> list[str]:
    reach = gateway.network.reach
    if reach == "host":
        return []
    refusals = gateway.take_refusals("\n".join(lines))
    ports = _closed_ports(lines, room, gateway)
    went_direct = any(_is_direct_connection(line, room, gateway) for line in lines)
    if reach == "disabled":  # No `keiyaku allow` would change that.
        if not (refusals or ports or went_direct):
            return []
        if room.grant.sealed:
            return [HIDDEN_HAS_NO_NETWORK]
        return [str(refusal) for refusal in refusals] or [NO_NETWORK]
    refusals += [access.machine_port(Target("localhost", port)) for port in ports]
    found = list({refusal.allow or refusal.target: str(refusal) for refusal in refusals}.values())
    if went_direct:
        found.append(DIRECT_CONNECTION)
    return found


def _closed_ports(lines: Sequence[str], room: Room, gateway: Gateway) -> list[int]:
    """The ports that it failed to connect to, although this machine listens on them."""
    named: set[int] = set()
    for number, line in enumerate(lines):
        is_denied = not room.can_remap and re.search(_DENIED, line)
        if not is_denied and not re.search(_NOT_CONNECTED, line):
            continue
        context = "\n".join(lines[max(number - LINES_OF_CONTEXT, 0) : number + 1])
        if is_denied and not re.search("(?i)connect|/dev/tcp/", context):
            continue
        ports = re.findall(_LOOPBACK_PORT, line) or re.findall(_LOOPBACK_PORT, context)
        named.update(map(int, ports))
    if not named:
        return []
    in_reach = {*gateway.machine_ports, room.proxy_port, gateway.network.own_port}
    return sorted(port for port in named & services.listening_ports() if port not in in_reach)


def _is_direct_connection(line: str, room: Room, gateway: Gateway) -> bool:
    if re.search(_LOOPBACK_PORT, line) and ":53" not in line:
        return False
    if not room.can_remap and re.search(_CONNECTION_DENIED, line):
        return True
    # Where the resolver is in reach, a name that it does not know is an ordinary failure.
    has_resolver = not room.can_remap and gateway.network.reach == "web"
    return not has_resolver and bool(re.search(_NO_WAY_OUT, line))


def _on_variables(lines: Sequence[str], room: Room, withheld: Sequence[str]) -> Iterator[str]:
    for name in withheld:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            continue
        missing = _VARIABLE_IS_MISSING.replace("NAME", name)
        naming = [line for line in lines if name in line and re.search(rf"\b{name}\b", line)]
        is_missed = any(re.search(missing, line) for line in naming)
        if is_missed or _lacked_its_login(lines, room.user_env.get(name, "")):
            yield f"the sandbox withholds ${name}. To allow it: keiyaku allow --variable {name}"


def _lacked_its_login(lines: Sequence[str], value: str) -> bool:
    """A package index's URL is passed on without its login, and the index then answers 401."""
    url = re.search(r"https?://[^/@\s]+@([^/\s]+)", value)
    if not url:
        return False
    return any(url[1] in line and re.search(r"\bE?401\b", line) for line in lines)
