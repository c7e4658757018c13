"""The real Pi in a pseudo-terminal, with the extension that `keiyaku install` gives it."""

import os
import re
import select
import subprocess
import termios
import time
import unicodedata
from contextlib import contextmanager

import pytest

from keiyaku import Tasks, World
from support.agents_npm import PI
from support.model import Model

pytestmark = pytest.mark.agent

ROWS = 16
COLUMNS = 80
BOX_COLUMNS = 72
DOWN = "\x1b[B"
PAGE_DOWN = "\x1b[6~"
HOME = "\x1b[H"
END = "\x1b[F"
ESCAPE = "\x1b[27u"  # A bare escape would join the next key, as Alt does.
SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|[\]_].*?(\x07|\x1b\\))")


class Terminal:
    def __init__(self, descriptor):
        self._descriptor = descriptor
        self.received = b""
        self._seen = 0

    def press(self, keys):
        os.write(self._descriptor, keys.encode())

    def shows(self, *patterns):
        """Wait until they have all been drawn since the last wait, and return that text."""
        deadline = time.monotonic() + 60
        while True:
            text = SEQUENCE.sub("", self.received[self._seen :].decode(errors="replace"))
            if all(re.search(pattern, text) for pattern in patterns):
                self._seen = len(self.received)
                return text
            left = max(0, deadline - time.monotonic())
            readable, _, _ = select.select([self._descriptor], [], [], left)
            assert readable, f"{patterns} never came in:\n{text}"
            self.received += os.read(self._descriptor, 65536)


@contextmanager
def pi_in_a_terminal(project, env):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    pi = subprocess.Popen(["pi"], cwd=project.root, env=env, start_new_session=True, **streams)
    os.close(theirs)
    try:
        yield Terminal(ours)
    finally:
        pi.kill()
        pi.wait()
        os.close(ours)


def columns(text):
    return len(text) + sum(unicodedata.east_asian_width(letter) == "W" for letter in text)


def test_the_overlay_has_a_border_follows_the_board_scrolls_and_keeps_words_inert(project):
    tasks = Tasks.of(World.at(project.root))
    tasks.add("First 契約", priority=0)
    with Model() as model:
        env = os.environ | PI.configure(model, project.home.parent) | {"TERM": "xterm-256color"}
        project.run("install", "pi", env=env)
        with pi_in_a_terminal(project, env) as terminal:
            terminal.shows(r"0 workers · 0 contracts · 1 task\b")
            terminal.press("/keiyaku\r")
            box = ["╭─ Keiyaku: .* 1 task ─+╮", "│ +task/first.*?契約 +│", "╰─ Esc closes ─+╯"]
            drawn = terminal.shows(*box)
            assert [columns(re.search(line, drawn)[0]) for line in box] == [BOX_COLUMNS] * 3

            # A worker can write a task's file, and so put anything in its title.
            tasks.add("Last", priority=3)
            (path,) = project.root.glob(".keiyaku/tasks/**/last.md")
            title = r'title: "Last \e]0;taken\a \u202e"'
            path.write_text(re.sub("(?m)^title: .*", lambda _: title, path.read_text()))
            tasks.compose("".join(f"+ Step {number}\n" for number in range(20)))
            terminal.shows("Keiyaku: .* 22 tasks ─", "1-10 of 23", "22 tasks(?! ─)")
            assert b"task/last" not in terminal.received

            terminal.press(DOWN)
            terminal.shows("2-11 of 23")
            terminal.press(PAGE_DOWN)
            terminal.shows("12-21 of 23")
            terminal.press(END)
            terminal.shows("14-23 of 23", re.escape(r"Last \u001b]0;taken\u0007 \u202e"))
            assert b"\x1b]0;taken" not in terminal.received
            assert "\u202e".encode() not in terminal.received
            terminal.press(HOME)
            terminal.shows("1-10 of 23", "task/first")

            terminal.press(ESCAPE)
            terminal.shows(f"─{{{COLUMNS}}}")  # The prompt's rule, which the box had covered.
            terminal.press("back at the prompt")
            terminal.shows("back at the prompt")
    assert not model.requests
