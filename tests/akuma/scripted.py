"""A provider as a third party would write it. A prompt is its script, one step to a line.

Its conversation holds what it has said and the steps that are left, so a resumed turn goes on.
"""

import os
import time
from queue import SimpleQueue
from threading import Thread

from keiyaku.akuma.model import events
from keiyaku.akuma.model.events import Conversation, Outcome
from keiyaku.akuma.providers.base import Capabilities, Footprint
from keiyaku.akuma.store.pauses import GO_ON


class Provider:
    def __init__(self, **can):
        self.capabilities = Capabilities(**can)

    def locate(self, archetype, workdir):
        return ("sh",)

    def footprint(self, archetype, env):
        return Footprint(variables=("SCRIPTED_API_KEY",))

    def payer(self, archetype, env):
        return "API key in $SCRIPTED_API_KEY" if "SCRIPTED_API_KEY" in env else "subscription"

    def open(self, setup, launcher, emit):
        return Agent(setup, launcher, emit)


class Agent:
    def __init__(self, setup, launcher, emit):
        self.launcher, self.emit, self.orders = launcher, emit, SimpleQueue()
        self.script = setup.birth.archetype.model  # For a caller that writes its own prompts.
        notes = setup.conversation.notes if setup.conversation else {"said": [], "left": []}
        self.said, self.left = notes["said"], notes["left"]
        if setup.fork_point:
            del self.said[int(setup.fork_point) :]

    def send(self, prompt):
        self.orders = SimpleQueue()
        if GO_ON not in prompt.text:
            self.left = (self.script or prompt.text).split("\n\n")[0].splitlines()
        self.save()
        self.emit(events.Acknowledged(prompt.id))
        Thread(target=self.turn, daemon=True).start()

    def interrupt(self):
        self.orders.put(None)

    def permit(self, request, allowed):
        self.orders.put(allowed)

    def close(self):
        pass

    def save(self):
        self.emit(Conversation("talk", {"said": list(self.said), "left": list(self.left)}))

    def turn(self):
        ending = None
        while self.left and not ending:
            verb, _, argument = self.left[0].partition(" ")
            ending = getattr(self, verb)(argument)
            del self.left[0]
            self.save()
        answer = self.said[-1] if self.said else ""
        self.emit(ending or Outcome("answered", answer, fork_point=str(len(self.said))))

    def say(self, words):
        self.said.append(words)

    def recall(self, _):
        self.said.append(" ".join(self.said))

    def sh(self, script):
        out, errors = self.launcher.spawn(["sh", "-c", script]).communicate()
        self.said.append((out + errors).decode().strip())

    def keep(self, words):
        with (self.launcher.state / "kept").open("a+") as kept:
            kept.write(words)
            kept.seek(0)
            self.said.append(kept.read())

    def edit(self, path):
        self.emit(events.FileChange(path))

    def ask(self, action):
        self.emit(events.PermissionRequest(os.urandom(4).hex(), action))
        if (allowed := self.orders.get()) is None:
            return Outcome("interrupted")
        return self.say(f"{action}={'yes' if allowed else 'no'}")

    def spend(self, usd):
        self.emit(events.Usage(10, 1, float(usd)))

    def write(self, tokens):
        self.emit(events.Usage(0, int(tokens)))

    def hang(self, _):
        self.orders.get()
        return Outcome("interrupted")

    def runaway(self, usd):
        while self.orders.empty():
            self.spend(usd)
            time.sleep(0.01)
        return Outcome("interrupted")

    def limit(self, seconds):
        return Outcome("failed", "slow down", "usage-limit", resets_at=time.time() + float(seconds))

    def fail(self, failure):
        return Outcome("failed", f"a {failure} error", failure)


full = Provider(fork=True, reports_cost=True, reports_tokens=True, readonly=True, asks=True)
plain = Provider(reports_tokens=True)
