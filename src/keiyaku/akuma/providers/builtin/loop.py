"""The built-in agent's loop: ask the model, carry out its calls, and hold it to the goal."""

import os
import time
from collections import Counter

import msgspec
import openai

from keiyaku.akuma.model.events import Acknowledged, Conversation, Outcome, Text
from keiyaku.akuma.model.file_facts import file_facts
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.builtin.actions import BadReply, Interrupted, Workplace
from keiyaku.akuma.providers.builtin.memory import Memory, Message, tokens_in
from keiyaku.akuma.providers.builtin.model import failure, is_too_long
from keiyaku.akuma.providers.builtin.tools import CALLS, Call, Finish, Tools, definition
from keiyaku.evidence.transcript.requirements import Finding, judge
from keiyaku.system.text import one_line

MOST_CALLS_AT_ONCE = 8
MOST_STEPS = 400
# Drift grows with each call that changes nothing, and faster when the call is a repeat.
NARROW_AT, END_AT, REPEAT_WEIGHT = 24, 40, 4
RULES = """\
You are a coding agent. Use the tools, a few calls at a time, and check your work by running it. \
Run a test command by itself, with no pipe. When the goal is reached, or cannot be, call finish."""
TOO_MANY = f"Not run: make at most {MOST_CALLS_AT_ONCE} calls at once."
NUDGE = "You are not making progress. Change something, or finish as blocked."


class ApiAgent(Workplace):
    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        known = None if setup.fork_point else setup.conversation
        saved = setup.fork_point or (known and known.notes["memory"])
        self.memory = msgspec.json.decode(saved, type=Memory) if saved else Memory()
        self.id = known.id if known else os.urandom(8).hex()
        self.tools = Tools(self, setup.birth, self.memory, emit)
        self.room = setup.birth.archetype.context_tokens
        self.drift = 0
        self.seen: Counter[tuple[Call, str]] = Counter()
        self.corrected = False  # And it has done nothing about that yet.
        super().__init__(setup, launcher, emit)

    def turn(self) -> Outcome:
        try:
            outcome = self._loop()
        except Interrupted:
            outcome = Outcome("interrupted")
        except BadReply as error:
            outcome = Outcome("failed", str(error), "model")
        except openai.OpenAIError as error:
            outcome = failure(error)
        self.memory.close_open_calls()
        return msgspec.structs.replace(outcome, fork_point=self._save())

    def _loop(self) -> Outcome:
        self.memory.close_open_calls()
        for _ in range(MOST_STEPS):
            while self.prompts:
                self._hear(self.prompts.popleft())
            if self.drift >= END_AT:
                break
            offered = self._offered()
            reply = self._ask_model(offered)
            self.memory.messages.append(reply)
            if reply["content"].strip():
                self.emit(Text(reply["content"]))
            answer = self._carry_out(reply, offered)
            if answer is not None and not self.prompts:
                return Outcome("answered", answer)
            self._save()
        return Outcome("answered", f"{self._evidence()}\nBLOCKED: I made no progress".strip())

    def _ask_model(self, offered: list[str]) -> Message:
        memory, tools = self.memory, [definition(name) for name in offered]
        rules = "" if self.setup.birth.archetype.system_prompt_mode == "replace" else RULES
        system = {"role": "system", "content": f"{rules}\n\n{self.setup.system_prompt}".strip()}
        while True:
            memory.compact(self.room, self._evidence())
            try:
                return self.complete(self.model, [system, *memory.messages], tools)
            except openai.OpenAIError as error:
                size = tokens_in(memory.messages)
                if not is_too_long(error) or size >= self.room:
                    raise
                self.room = size  # The model has less than we were told.

    def _hear(self, prompt: Prompt) -> None:
        memory, text = self.memory, prompt.text
        self.drift, self.corrected = 0, prompt.goal is None and bool(memory.goal)
        self.seen.clear()
        if self.corrected:
            memory.corrections.append(text)
        else:
            requires = self.setup.birth.archetype.require if prompt.goal is None else prompt.goal
            memory.begin(text, requires, time.time(), self.tools.dirty())
            if requires:
                text += f"\n\nYou cannot finish without evidence of: {', '.join(requires)}"
        memory.messages.append({"role": "user", "content": text})
        self._save()
        self.emit(Acknowledged(prompt.id))

    def _offered(self) -> list[str]:
        birth, findings = self.setup.birth, self._findings()
        if findings and all(finding.met for finding in findings) and not self.corrected:
            return ["finish"]
        barred = {"read", "image"} if self.drift >= NARROW_AT else set()
        if birth.readonly:
            barred |= {"edit", "commit"}
        if birth.readonly and birth.mode != "confined":  # Only the lack of a shell keeps it so.
            barred |= {"shell", "job"}
        return [name for name in CALLS if name not in barred]

    def _carry_out(self, reply: Message, offered: list[str]) -> str | None:
        """The turn's answer, if this reply ends it."""
        calls = reply.get("tool_calls")
        if not calls:
            return self._take_as_answer(reply["content"])
        answer = None
        for call in calls:
            if len(calls) > MOST_CALLS_AT_ONCE:
                words = self._correct(TOO_MANY, weight=1)
            elif answer is not None or self.prompts:
                words = "Not run: the turn has ended, or a new message has come."
            else:
                words, answer = self._call(call["function"], offered)
            self.memory.answer(call["id"], words)
        return answer

    def _take_as_answer(self, text: str) -> str | None:
        blocked = text.rstrip().rpartition("\n")[2].startswith("BLOCKED:")
        if refusal := self._refusal(Finish(text, blocked)):
            self.memory.messages.append({"role": "user", "content": refusal})
            return None
        return text

    def _call(self, function: Message, offered: list[str]) -> tuple[str, str | None]:
        """What the model is told, and the turn's answer if this call ends it."""
        name, arguments = function["name"], function["arguments"] or "{}"
        if name not in offered:
            function["arguments"] = "{}"
            return self._correct(f"Not run: the tools now are {', '.join(offered)}."), None
        try:
            call = msgspec.json.decode(arguments, type=CALLS[name], strict=False)
        except msgspec.DecodeError as error:
            function["arguments"] = "{}"  # Some servers refuse a history that is not JSON.
            return self._correct(f"Not run: bad arguments for {name}: {error}"), None
        if not isinstance(call, Finish):
            return self._use(call), None
        if refusal := self._refusal(call):
            return refusal, None
        if call.blocked:
            return "Finished.", f"{call.answer}\nBLOCKED: {one_line(call.answer, 300)}"
        return "Finished.", call.answer

    def _use(self, call: Call) -> str:
        self._save()
        words = self.tools.use(call)
        self.seen[call, words] += 1
        times = self.seen[call, words]
        if self.tools.progressed and times < 3:
            self.drift = 0
            # Evidence that was already whole says nothing of the correction.
            self.corrected &= all(finding.met for finding in self._findings())
        else:
            self.drift += REPEAT_WEIGHT if times > 1 else 1
        return words if self.drift < NARROW_AT else f"{words}\n\n{NUDGE}"

    def _refusal(self, finish: Finish) -> str | None:
        if not finish.answer.strip():
            return self._correct("Call a tool, or give your answer.")
        if finish.blocked or all(finding.met for finding in self._findings()):
            return None
        return self._correct(f"You cannot finish yet.\n{self._evidence()}")

    def _correct(self, words: str, weight: int = REPEAT_WEIGHT) -> str:
        self.drift += weight
        return words

    def _findings(self) -> list[Finding]:
        memory, workdir = self.memory, self.setup.birth.workdir
        return judge(memory.measured, memory.requires, workdir, file_facts(memory.since))

    def _evidence(self) -> str:
        findings = self._findings() or filter(None, [self.memory.measured.test])
        return "\n".join(
            f"{f.requirement}: {'met' if f.met else 'not met'}: {f.reason}" for f in findings
        )

    def _save(self) -> str:
        saved = msgspec.json.encode(self.memory).decode()
        self.emit(Conversation(self.id, {"memory": saved}))
        return saved
