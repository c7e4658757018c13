"""How Keiyaku was installed, and so which command adds an extra to it.

Keiyaku is on no package index. A command that asked for it by name would fail, or would fetch a
stranger's package, so each one names the place that it came from, or only the extra's libraries.
"""

import json
import re
import shlex
import sys
import tomllib
from collections.abc import Iterable
from importlib.metadata import Distribution, distribution
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct

NAME = "keiyaku"


class Installation(Struct, frozen=True):
    prefix: Path
    python: str
    package: Distribution


def current() -> Installation:
    return Installation(Path(sys.prefix), sys.executable, distribution(NAME))


def command_to_add(extra: str, installed: Installation) -> str:
    try:
        words = _from_its_source(extra, installed)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        # Other programs wrote those records, and may come to write them in another way.
        words = []
    return shlex.join(words or _libraries_alone(extra, installed))


def _from_its_source(extra: str, installed: Installation) -> list[str]:
    """Nothing if the source is unknown, or is gone."""
    origin = json.loads(installed.package.read_text("direct_url.json") or "{}")
    if not origin:
        return []
    address = urlsplit(origin["url"])
    if address.scheme == "file" and not Path(unquote(address.path)).exists():
        return []
    receipt = installed.prefix / "uv-receipt.toml"
    if receipt.exists():
        return _with_uv_tool(extra, origin, tomllib.loads(receipt.read_text())["tool"])
    metadata = installed.prefix / "pipx_metadata.json"
    if metadata.exists():
        return _with_pipx(extra, origin, json.loads(metadata.read_text())["main_package"])
    # In an ordinary environment, installing removes nothing, so the other extras need no naming.
    return [*_pip_install(installed), *_source(origin, [extra])]


def _with_uv_tool(extra: str, origin: dict[str, Any], tool: dict[str, Any]) -> list[str]:
    """uv removes whatever the command does not name again."""
    words = ["uv", "tool", "install"]
    if "python" in tool:
        words += ["--python", tool["python"]]
    extras = [extra]
    for requirement in tool["requirements"]:
        if requirement["name"] == NAME:
            extras += requirement.get("extras", [])
        else:
            words += _companion(requirement)
    return [*words, *_source(origin, extras)]


def _companion(requirement: dict[str, Any]) -> list[str]:
    """The option that brought another package into a uv tool's environment."""
    extras = _bracketed(requirement.get("extras", []))
    name = requirement["name"] + extras
    if "editable" in requirement:
        return ["--with-editable", requirement["editable"] + extras]
    for key in ("directory", "path"):
        if key in requirement:
            return ["--with", requirement[key] + extras]
    if "url" in requirement:
        return ["--with", f"{name} @ {_without_secrets(requirement['url'])}"]
    if "git" in requirement:
        url = "git+" + _without_secrets(requirement["git"])
        query = urlsplit(requirement["git"]).query
        for revision in re.findall(r"(?:^|&)(?:rev|tag|branch)=([^&]+)", query):
            url += f"@{unquote(revision)}"
        for folder in re.findall(r"(?:^|&)subdirectory=([^&]+)", query):
            url += f"#subdirectory={unquote(folder)}"
        return ["--with", f"{name} @ {url}"]
    return ["--with", name + requirement.get("specifier", "")]


def _with_pipx(extra: str, origin: dict[str, Any], package: dict[str, Any]) -> list[str]:
    words = ["pipx", "install", "--force"]
    if package.get("suffix"):
        words.append(f"--suffix={package['suffix']}")
    extras = [extra]
    for listed in re.findall(r"\[([\w, -]+)\](?= ?@|$)", package["package_or_url"]):
        extras += listed.replace(",", " ").split()
    return [*words, *_source(origin, extras)]


def _source(origin: dict[str, Any], extras: Iterable[str]) -> list[str]:
    """The arguments that name a clone, a wheel or an address, from its `direct_url.json`."""
    wanted = _bracketed(extras)
    address = urlsplit(origin["url"])
    control = origin.get("vcs_info")
    folder = origin.get("subdirectory", "")
    if address.scheme == "file" and not control:
        path = f"{Path(unquote(address.path), folder)}{wanted}"
        if origin.get("dir_info", {}).get("editable"):
            return ["--editable", path]
        return [path]
    url = _without_secrets(origin["url"])
    if control:
        url = f"{control['vcs']}+{url}"
        if control.get("requested_revision"):
            url += f"@{control['requested_revision']}"
    if folder:
        url += f"#subdirectory={folder}"
    return [f"{NAME}{wanted} @ {url}"]


def _without_secrets(url: str) -> str:
    """A token can stand as the password, as the user's name or in the query. SSH needs its user."""
    address = urlsplit(url)
    login, _, host = address.netloc.rpartition("@")
    if login and address.scheme == "ssh":
        host = f"{login.partition(':')[0]}@{host}"
    return f"{address.scheme}://{host}{address.path}"


def _bracketed(extras: Iterable[str]) -> str:
    names = ",".join(sorted(set(extras)))
    if not names:
        return ""
    return f"[{names}]"


def _pip_install(installed: Installation) -> list[str]:
    installer = installed.package.read_text("INSTALLER") or ""
    if installer.strip() == "uv":
        return ["uv", "pip", "install", "--python", installed.python]
    return [installed.python, "-m", "pip", "install"]


def _libraries_alone(extra: str, installed: Installation) -> list[str]:
    libraries = []
    for requirement in installed.package.requires or ():
        library, _, marker = requirement.partition(";")
        if re.search(rf"""extra == ['"]{re.escape(extra)}['"]""", marker):
            libraries.append(library.strip())
    if (installed.prefix / "pipx_metadata.json").exists():
        return ["pipx", "inject", "--force", installed.prefix.name, *libraries]
    return [*_pip_install(installed), *libraries]
