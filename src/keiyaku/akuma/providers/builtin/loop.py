"""The built-in agent's loop: ask the model, carry out its calls, and hold it to the goal."""

import os
import time
from collections import Counter

import msgspec
import openai

from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.akuma.model.events import Acknowledged, Conversation, Outcome, Text
from keiyaku.akuma.model.file_facts import file_facts
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.builtin.actions import ActingAgent, BadReply, Interrupted
from keiyaku.akuma.providers.builtin.calls import CALLS, FinishCall, ToolCall, definition
from keiyaku.akuma.providers.builtin.memory import Memory, Message, tokens_in
from keiyaku.akuma.providers.builtin.model import failure, is_too_long
from keiyaku.akuma.providers.builtin.tools import Tools
from keiyaku.evidence.transcript.requirements import RequirementResult, judge, listed
from keiyaku.system.text import one_line

MOST_CALLS_AT_ONCE = 8
MOST_STEPS = 400
# Drift measures how long the model has gone without progress. Each call that changes nothing
# adds 1 to it, and a repeated or invalid call adds REPEAT_WEIGHT.
REPEAT_WEIGHT = 4
NARROW_AT = 24  # At this drift, the model is warned and loses the tools that only look.
END_AT = 40  # At this drift, the turn ends as blocked.
RULES = """\
You are a coding agent. Use the tools, a few calls at a time, and check your work by running it. \
Run a test command by itself, with no pipe. When the goal is reached, or cannot be, call finish."""
TOO_MANY = f"Not run: make at most {MOST_CALLS_AT_ONCE} calls at once."
NUDGE = "You are not making progress. Change something, or finish as blocked."


class CallResult(msgspec.Struct, frozen=True):
    for_model: str
    answer: str | None = None  # The turn's answer, if this call ends the turn.


class BuiltinAgent(ActingAgent):
    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self.id = os.urandom(8).hex()
        self.memory = Memory()
        if setup.fork_point:  # A fork point is the whole memory at the end of a turn.
            self.memory = msgspec.json.decode(setup.fork_point, type=Memory)
        elif setup.conversation:
            self.id = setup.conversation.id
            self.memory = msgspec.json.decode(setup.conversation.notes["memory"], type=Memory)
        self.tools = Tools(self, setup.birth, self.memory, emit)
        self.context_tokens = setup.birth.archetype.context_tokens
        self.drift = 0
        self.repeats: Counter[tuple[ToolCall, str]] = Counter()  # By call and result.
        self.correction_pending = False  # The model has not yet acted on a correction.
        super().__init__(setup, launcher, emit)

    async def turn(self) -> Outcome:
        try:
            outcome = await self._work()
        except Interrupted:
            outcome = Outcome("interrupted")
        except BadReply as error:
            outcome = Outcome("failed", str(error), "model")
        except openai.OpenAIError as error:
            outcome = failure(error)
        self.memory.close_open_calls()
        return msgspec.structs.replace(outcome, fork_point=self._save())

    async def _work(self) -> Outcome:
        self.memory.close_open_calls()
        for _ in range(MOST_STEPS):
            while self.prompts:
                await self._take_prompt(self.prompts.popleft())
            if self.drift >= END_AT:
                break
            offered = self._offered_tools()
            reply = await self._ask_model(offered)
            self.memory.messages.append(reply)
            if reply["content"].strip():
                self.emit(Text(reply["content"]))
            answer = await self._carry_out(reply, offered)
            if answer is not None and not self.prompts:
                return Outcome("answered", answer)
            self._save()
        return Outcome("answered", f"{self._evidence()}\nBLOCKED: I made no progress".strip())

    async def _ask_model(self, offered: list[str]) -> Message:
        tools = [definition(name) for name in offered]
        instructions = self.setup.system_prompt
        if self.setup.birth.archetype.system_prompt_mode != "replace":
            instructions = f"{RULES}\n\n{instructions}"
        system = {"role": "system", "content": instructions.strip()}
        while True:
            self.memory.compact(self.context_tokens, self._evidence())
            try:
                return await self.complete(self.model, [system, *self.memory.messages], tools)
            except openai.OpenAIError as error:
                size = tokens_in(self.memory.messages)
                if not is_too_long(error) or size >= self.context_tokens:
                    raise
                self.context_tokens = size  # The model takes less than the archetype says.

    async def _take_prompt(self, prompt: Prompt) -> None:
        """Add a prompt to the conversation, as a new goal or as a correction to the current one."""
        text = prompt.text
        self.drift = 0
        self.repeats.clear()
        self.correction_pending = prompt.goal is None and bool(self.memory.goal)
        if self.correction_pending:
            self.memory.corrections.append(text)
        else:
            requires = prompt.goal
            if requires is None:
                requires = self.setup.birth.archetype.require
            self.memory.begin(text, requires, time.time(), await self.tools.uncommitted_files())
            if requires:
                text += f"\n\nYou cannot finish without evidence of: {listed(requires)}"
        self.memory.messages.append({"role": "user", "content": text})
        self._save()
        self.emit(Acknowledged(prompt.id))

    def _offered_tools(self) -> list[str]:
        if self.memory.requires and self._requirements_met() and not self.correction_pending:
            return ["finish"]
        birth = self.setup.birth
        barred: set[str] = set()
        if self.drift >= NARROW_AT:
            barred |= {"read", "image"}
        if birth.readonly:
            barred |= {"edit", "commit"}
        if birth.readonly and birth.mode != "confined":
            # With no sandbox, only the lack of a shell keeps the worker read-only.
            barred |= {"shell", "job"}
        return [name for name in CALLS if name not in barred]

    async def _carry_out(self, reply: Message, offered: list[str]) -> str | None:
        """Carry out the calls in a reply. Returns the turn's answer, if the reply ends the turn."""
        calls = reply.get("tool_calls")
        if not calls:
            return self._take_as_answer(reply["content"])
        answer = None
        for call in calls:
            if len(calls) > MOST_CALLS_AT_ONCE:
                words = self._count_mistake(TOO_MANY, weight=1)
            elif answer is not None or self.prompts:
                words = "Not run: the turn has ended, or a new message has come."
            else:
                result = await self._call(call["function"], offered)
                words = result.for_model
                answer = result.answer
            self.memory.answer(call["id"], words)
        return answer

    def _take_as_answer(self, text: str) -> str | None:
        """Treat a reply that calls no tool as a call to `finish`."""
        blocked = blocked_reason(text) is not None
        objection = self._objection_to(FinishCall(text, blocked))
        if objection:
            self.memory.messages.append({"role": "user", "content": objection})
            return None
        return text

    async def _call(self, function: Message, offered: list[str]) -> CallResult:
        name = function["name"]
        arguments = function["arguments"] or "{}"
        # Arguments that were not read are blanked below, because some servers refuse a history
        # in which they are not JSON.
        if name not in offered:
            function["arguments"] = "{}"
            words = f"Not run: the tools now are {', '.join(offered)}."
            return CallResult(self._count_mistake(words))
        try:
            call = msgspec.json.decode(arguments, type=CALLS[name], strict=False)
        except msgspec.DecodeError as error:
            function["arguments"] = "{}"
            return CallResult(self._count_mistake(f"Not run: bad arguments for {name}: {error}"))
        if isinstance(call, FinishCall):
            return self._finish(call)
        return CallResult(await self._use_tool(call))

    def _finish(self, call: FinishCall) -> CallResult:
        objection = self._objection_to(call)
        if objection:
            return CallResult(objection)
        if call.blocked:
            return CallResult("Finished.", f"{call.answer}\nBLOCKED: {one_line(call.answer, 300)}")
        return CallResult("Finished.", call.answer)

    async def _use_tool(self, call: ToolCall) -> str:
        self._save()
        words = await self.tools.use(call)
        self.repeats[call, words] += 1
        times = self.repeats[call, words]
        if self.tools.progressed and times < 3:
            self.drift = 0
            # Evidence that was complete before a correction does not show that the model acted
            # on it. The correction counts as taken up once that evidence is out of date.
            if self.correction_pending and not self._requirements_met():
                self.correction_pending = False
        elif times > 1:
            self.drift += REPEAT_WEIGHT
        else:
            self.drift += 1
        if self.drift >= NARROW_AT:
            return f"{words}\n\n{NUDGE}"
        return words

    def _objection_to(self, finish: FinishCall) -> str | None:
        """What to tell the model, if it may not finish like this."""
        if not finish.answer.strip():
            return self._count_mistake("Call a tool, or give your answer.")
        if finish.blocked or self._requirements_met():
            return None
        return self._count_mistake(f"You cannot finish yet.\n{self._evidence()}")

    def _count_mistake(self, words: str, weight: int = REPEAT_WEIGHT) -> str:
        self.drift += weight
        return words

    def _findings(self) -> list[RequirementResult]:
        memory = self.memory
        workdir = self.setup.birth.workdir
        return judge(memory.measured, memory.requires, workdir, file_facts(memory.since))

    def _requirements_met(self) -> bool:
        return all(finding.met for finding in self._findings())

    def _evidence(self) -> str:
        """A line for each requirement or, if the goal has none, for the last test run."""
        findings = self._findings()
        if not findings and self.memory.measured.test:
            findings = [self.memory.measured.test]
        lines = []
        for finding in findings:
            verdict = "met" if finding.met else "not met"
            lines.append(f"{finding.requirement}: {verdict}: {finding.reason}")
        return "\n".join(lines)

    def _save(self) -> str:
        saved = msgspec.json.encode(self.memory).decode()
        self.emit(Conversation(self.id, {"memory": saved}))
        return saved
