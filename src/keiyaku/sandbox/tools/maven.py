"""Maven's settings for a sandbox: the user's without their logins, and the sandbox's own places.

The user's local repository is named as a remote one. So it serves builds with no network, is never
written, and needs no feature that an older Maven or one of the back ends lacks.
"""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, tostring

from keiyaku.sandbox.tools import user_settings
from keiyaku.sandbox.tools.outfit import Outfit
from keiyaku.system.secrets import may_give_access, may_name_a_secret, passwords_in, without_logins

_USERS = "users-own-repository"
_KEPT = ("offline", "interactiveMode", "pluginGroups", "mirrors", "profiles", "activeProfiles")


def add(outfit: Outfit) -> None:
    room = outfit.room
    users = _parse(outfit.read(f"{outfit.user_home}/.m2/settings.xml"))
    settings = Element("settings")
    settings.extend(part for part in users if part.tag in _KEPT)
    _clean(outfit, settings)
    _add_values(settings, localRepository=str(room.cache / "maven"))
    if room.proxy_port is not None:
        _add_proxies(settings, room.proxy_port)

    repository = _expand(outfit, users.findtext("localRepository") or "").strip()
    repository = repository or f"{outfit.user_home}/.m2/repository"
    if outfit.show(repository):
        _add_users_repository(settings, Path(repository).as_uri())
        options = room.user_env.get("MAVEN_OPTS", "")
        if may_give_access("MAVEN_OPTS", options):
            options = ""
        outfit.env["MAVEN_OPTS"] = f"{options} -Daether.offline.protocols=file".strip()
    outfit.home_files[".m2/settings.xml"] = tostring(settings)

    toolchains = _parse(outfit.read(f"{outfit.user_home}/.m2/toolchains.xml"))
    if len(toolchains):
        _clean(outfit, toolchains)
        outfit.home_files[".m2/toolchains.xml"] = tostring(toolchains)


def _parse(text: str | None) -> Element:
    """Without comments, attributes or namespaces. It is empty if it cannot be understood."""
    try:
        root = fromstring(text or "<settings/>")
    except ParseError:
        return Element("settings")
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib.clear()
    return root


def _clean(outfit: Outfit, parent: Element) -> None:
    for element in list(parent):
        text = without_logins(_expand(outfit, element.text or ""))
        is_login = re.search(r"(?i)login$", element.tag) or may_name_a_secret(element.tag)
        if is_login or passwords_in(text):
            parent.remove(element)
            continue
        element.text = text
        if element.tag in ("url", "jdkHome"):
            user_settings.show_index(outfit, text.strip())
        _clean(outfit, element)


def _expand(outfit: Outfit, text: str) -> str:
    return re.sub(r"\$\{(user\.home|env\.HOME)\}", lambda _: outfit.user_home, text)


def _add_proxies(settings: Element, port: int) -> None:
    for scheme in ("http", "https"):
        _add_values(
            SubElement(_part(settings, "proxies"), "proxy"),
            id=f"sandbox-{scheme}",
            protocol=scheme,
            host="127.0.0.1",
            port=str(port),
            nonProxyHosts="localhost|127.0.0.1",
        )


def _add_users_repository(settings: Element, url: str) -> None:
    for mirrored in settings.iterfind("mirrors/mirror/mirrorOf"):
        mirrored.text = f"!{_USERS},{(mirrored.text or '').strip()}"
    profile = SubElement(_part(settings, "profiles"), "profile")
    _add_values(profile, id=_USERS)
    kinds = {"repositories": "repository", "pluginRepositories": "pluginRepository"}
    for group, kind in kinds.items():
        repository = SubElement(SubElement(profile, group), kind)
        _add_values(repository, id=_USERS, url=url)
        for versions in ("releases", "snapshots"):
            # What `mvn install` puts there has no checksum, and may be installed again.
            policy = SubElement(repository, versions)
            _add_values(policy, checksumPolicy="ignore", updatePolicy="always")
    _add_values(_part(settings, "activeProfiles"), activeProfile=_USERS)


def _part(parent: Element, tag: str) -> Element:
    found = parent.find(tag)
    if found is None:
        return SubElement(parent, tag)
    return found


def _add_values(parent: Element, **values: str) -> None:
    for tag, text in values.items():
        SubElement(parent, tag).text = text
