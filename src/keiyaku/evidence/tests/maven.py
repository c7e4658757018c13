"""The part of a `pom.xml` that judges: the settings of the plugins that test, measure and lint."""

import re
from collections.abc import Iterator
from copy import deepcopy
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from keiyaku.evidence.tests.settings_files import Setting

_TOOLS = "surefire|failsafe|jacoco|cobertura|pitest|checkstyle|pmd|spotbugs|spotless"
_PROPERTY = rf"(?i).*({_TOOLS}).*|skip\w*(Tests|ITs)|maven\.test\..*|test|(excluded)?groups|argLine"
_PROPERTY += r"|enableAssertions|testFailureIgnore"
_PLUGIN_LISTS = ("build/plugins", "build/pluginManagement/plugins")
_OF_THE_DEPENDENCY = ("groupId", "artifactId", "version", "dependencies")


def with_runner_of(donor: str, body: str) -> str:
    """`body` with the judging settings of `donor`. The plugins' versions stay as they are."""
    given = _parsed(donor)
    grafted = _parsed(body)
    had = _canonical(grafted)
    used = _used_properties(given)
    _graft_scope(given, grafted, used)
    profiles = _profiles(given)
    for name, profile in _profiles(grafted).items():
        _graft_scope(profiles.pop(name, Element("profile")), profile, used)
    for profile in profiles.values():
        if any(_plugins(profile, place) for place in _PLUGIN_LISTS):
            _made(grafted, "profiles").append(deepcopy(profile))
    if _canonical(grafted) == had:
        return body
    grafted.set("xmlns", "http://maven.apache.org/POM/4.0.0")
    return ElementTree.tostring(grafted, encoding="unicode") + "\n"


def settings(text: str) -> Iterator[Setting]:
    """The judging settings, with the values of the properties that they name."""
    project = _parsed(text)
    values = _properties(project)
    for name, value in values.items():
        if re.fullmatch(_PROPERTY, name):
            yield Setting((name,), value)
    for scope in (project, *_profiles(project).values()):
        for place in _PLUGIN_LISTS:
            for name, plugin in _plugins(scope, place).items():
                for configuration in plugin.iter("configuration"):
                    for element in configuration.iter():
                        value = (element.text or "").strip()
                        if value.startswith("${"):
                            value = values.get(value[2:-1], value)
                        if value:
                            yield Setting((name, element.tag), value)


def _parsed(text: str) -> Element:
    root = ElementTree.fromstring(text.removeprefix("\ufeff"))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _canonical(root: Element) -> str:
    return ElementTree.canonicalize(ElementTree.tostring(root, encoding="unicode"), strip_text=True)


def _profiles(project: Element) -> dict[str, Element]:
    found = project.iterfind("profiles/profile")
    return {profile.findtext("id", str(number)): profile for number, profile in enumerate(found)}


def _plugins(scope: Element, place: str) -> dict[str, Element]:
    found = {}
    for plugin in scope.iterfind(f"{place}/plugin"):
        name = plugin.findtext("artifactId", "").strip()
        if re.search(_TOOLS, name):
            found[name] = plugin
    return found


def _properties(scope: Element) -> dict[str, str]:
    return {each.tag: (each.text or "").strip() for each in scope.iterfind("properties/*")}


def _used_properties(project: Element) -> set[str]:
    texts: list[str] = []
    for scope in (project, *_profiles(project).values()):
        for place in _PLUGIN_LISTS:
            for plugin in _plugins(scope, place).values():
                for part in plugin:
                    if part.tag not in _OF_THE_DEPENDENCY:
                        texts += part.itertext()
    return set(re.findall(r"[$@]\{([^}]+)\}", "".join(texts)))


def _graft_scope(donor: Element, body: Element, used: set[str]) -> None:
    """A scope is the project, or one of its profiles."""
    _graft_child(donor, body, "build/testSourceDirectory")
    for name in sorted({*_properties(donor), *_properties(body)}):
        judges = name in used or re.fullmatch(_PROPERTY, name)
        if judges and "version" not in name.lower():
            _graft_child(donor, body, f"properties/{name}")
    for place in _PLUGIN_LISTS:
        given = _plugins(donor, place)
        if given:
            _graft_child(donor, body, "activation")
        for name, plugin in _plugins(body, place).items():
            wanted = given.pop(name, Element("plugin"))
            for tag in sorted({part.tag for part in (*wanted, *plugin)}):
                if tag not in _OF_THE_DEPENDENCY:
                    _graft_child(wanted, plugin, tag)
        for plugin in given.values():
            _made(body, place).append(deepcopy(plugin))


def _graft_child(donor: Element, body: Element, path: str) -> None:
    wanted = donor.findall(path)
    had = body.findall(path)
    if list(map(_canonical, wanted)) == list(map(_canonical, had)):
        return
    parent = _made(body, path.rpartition("/")[0])
    for element in had:
        if element in parent:
            parent.remove(element)
    parent.extend(deepcopy(wanted))


def _made(root: Element, path: str) -> Element:
    for tag in filter(None, path.split("/")):
        child = root.find(tag)
        if child is None:
            child = ElementTree.SubElement(root, tag)
        root = child
    return root
