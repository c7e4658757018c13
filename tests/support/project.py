"""A scratch repository, and the real command line run in it."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from keiyaku import settings
from keiyaku.consent import trust
from keiyaku.errors import Refused
from keiyaku.world import World

TOOLS = Path(__file__).parents[2] / ".tools" / "bin"
PATH = os.pathsep.join([str(Path(sys.executable).parent), str(TOOLS), os.environ["PATH"]])


def clean_environment(home):
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    return {
        "PATH": PATH,
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "KEIYAKU_DEBUG": "1",
    }


def wait_until(condition, timeout=60):
    """The first truthy value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def write(directory, files):
    """Write files by relative name; None removes one."""
    for name, text in files.items():
        path = Path(directory, name)
        if text is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def git(directory, *arguments):
    done = subprocess.run(["git", *arguments], cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.rstrip("\n")


def commit(directory, files, message="change"):
    write(directory, files)
    git(directory, "add", "-A", "--", *files)
    git(directory, "commit", "-qm", message, "--", *files)
    return git(directory, "rev-parse", "HEAD")


class Project:
    def __init__(self, root):
        self.root = root
        self.home = Path(os.environ["HOME"], ".keiyaku")
        self._ports = []

    @classmethod
    def create(cls, root):
        root.mkdir(parents=True)
        git(root, "init", "-qb", "main")
        commit(root, {"README.md": "A project.\n"}, "Begin")
        return cls(root)

    def git(self, *arguments):
        return git(self.root, *arguments)

    def commit(self, files, message="change"):
        return commit(self.root, files, message)

    def run(self, *arguments, stdin="", exit=0, cwd=None, env=None):
        """Run `keiyaku`, and insist on its exit code (unless that is None)."""
        done = subprocess.run(
            ["keiyaku", *map(str, arguments)],
            cwd=cwd or self.root,
            env=os.environ | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert exit in (None, done.returncode), f"{done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run("--json", *arguments, **options).stdout)

    def start(self, *arguments, env=None):
        """Start `keiyaku` and leave it running."""
        return subprocess.Popen(
            ["keiyaku", *map(str, arguments)],
            cwd=self.root,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def archetype(self, name, body="", **keys):
        """Define one of the user's archetypes."""
        lines = [f"{key}: {json.dumps(value)}" for key, value in keys.items()]
        write(self.home, {f"akuma/{name}.md": "\n".join(["---", *lines, "---", body])})

    def settings(self, *, trusted=True, **keys):
        """Write the project's settings, and trust them as their author would."""
        write(self.root, {".keiyaku/settings.json": json.dumps(keys)})
        if trusted:
            world = World.at(self.root)
            with suppress(Refused):  # Some tests write faulty settings on purpose.
                trust.accept(world, settings.requests(world))

    def user_settings(self, **keys):
        if self._ports and not isinstance(keys.get("sandbox"), str):
            keys["sandbox"] = {"ports": self._ports, **keys.get("sandbox", {})}
        write(self.home, {"settings.json": json.dumps(keys)})

    def open_port(self, port):
        """Let sandboxes reach a server of the test's, whatever settings are written later."""
        self._ports.append(port)
        path = self.home / "settings.json"
        keys = json.loads(path.read_text()) if path.exists() else {}
        if isinstance(keys.get("sandbox"), dict):
            keys["sandbox"].pop("ports", None)
        self.user_settings(**keys)
