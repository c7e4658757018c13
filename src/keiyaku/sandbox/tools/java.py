"""What Java and Gradle need. Java reads neither $HOME, $TMPDIR nor the proxy's variables."""

import os
from contextlib import suppress

from keiyaku.sandbox import credentials, private
from keiyaku.sandbox.tools import user_settings
from keiyaku.sandbox.tools.outfit import Outfit, names_in
from keiyaku.system.secrets import may_give_access

_OPTIONS = "JAVA_TOOL_OPTIONS"


def add(outfit: Outfit) -> None:
    _add_properties(outfit)
    if _may_use_maven(outfit):
        from keiyaku.sandbox.tools import maven  # Its XML library is slow to load.

        maven.add(outfit)
    _add_gradle(outfit)


def _may_use_maven(outfit: Outfit) -> bool:
    room = outfit.room
    directories = room.user_env.get("PATH", "").split(os.pathsep)
    signs = [f"{outfit.user_home}/.m2", f"{room.grant.workdir}/mvnw"]
    signs += [f"{directory}/mvn" for directory in directories]
    return any(os.path.lexists(path) for path in signs)


def _add_properties(outfit: Outfit) -> None:
    room = outfit.room
    properties = {}
    if not room.can_remap:  # Bubblewrap gives it an /etc/passwd and a /tmp of its own.
        properties["user.home"] = str(room.home)
        properties["java.io.tmpdir"] = str(private.short_name((room.grant.place / "tmp").resolve()))
    if room.proxy_port is not None:
        for scheme in ("http", "https"):
            properties[f"{scheme}.proxyHost"] = "127.0.0.1"
            properties[f"{scheme}.proxyPort"] = str(room.proxy_port)
    options = [f'-D{name}="{value}"' for name, value in properties.items()]
    users = room.user_env.get(_OPTIONS)
    if users and not may_give_access(_OPTIONS, users):
        options.insert(0, users)
    if properties:
        outfit.env[_OPTIONS] = " ".join(options)


def _add_gradle(outfit: Outfit) -> None:
    """Gradle keeps its settings and its downloads in one directory, so the downloads are links."""
    users = outfit.place("GRADLE_USER_HOME", ".gradle")
    if outfit.resolve(users) is None:
        return
    outfit.env["GRADLE_USER_HOME"] = str(outfit.room.home / ".gradle")
    for name in ("caches", "wrapper", "jdks"):
        outfit.link_to_cache(f".gradle/{name}", f"gradle/{name}")

    clean = user_settings.cleaner(outfit).lines
    user_settings.copy(outfit, ".gradle/gradle.properties", f"{users}/gradle.properties", clean)
    scripts = [f"init.d/{name}" for name in names_in(f"{users}/init.d")]
    for name in ("init.gradle", "init.gradle.kts", *scripts):
        text = outfit.read(f"{users}/{name}")
        # A script cannot be taken apart, so one that may hold a login is left out whole.
        if text and not credentials.script_may_hold_a_login(text):
            outfit.home_files[f".gradle/{name}"] = text.encode()
            for line in text.splitlines():
                if "url" in line or "dirs" in line:
                    user_settings.show_index(outfit, line)

    if outfit.show(f"{users}/caches/modules-2"):
        outfit.env["GRADLE_RO_DEP_CACHE"] = f"{users}/caches"
    if outfit.show(f"{users}/wrapper/dists"):
        for version in names_in(f"{users}/wrapper/dists"):
            for digest in names_in(f"{users}/wrapper/dists/{version}"):
                _offer_distribution(outfit, users, ["wrapper", "dists", version, digest])


def _offer_distribution(outfit: Outfit, users: str, place: list[str]) -> None:
    """The wrapper writes a lock beside a Gradle that it has unpacked, so that gets a link."""
    source = os.path.join(users, *place)
    names = names_in(source)
    if not any(name.endswith(".ok") for name in names):
        return
    with private.opened(outfit.room.cache, ["gradle", *place]) as directory:
        for name in names:
            if not name.endswith((".lck", ".part", ".zip")):
                with suppress(FileExistsError):
                    os.symlink(f"{source}/{name}", name, dir_fd=directory)
