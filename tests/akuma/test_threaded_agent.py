"""The thread and the queue that Claude, Codex, the stdio agents and the built-in agent share."""

from queue import SimpleQueue

import pytest

from keiyaku.akuma.model.events import Outcome
from keiyaku.akuma.providers.base import Prompt
from keiyaku.akuma.providers.threaded_agent import ThreadedAgent


class AskingAgent(ThreadedAgent):
    """Asks permission for each prompt, and answers with what it was told."""

    async def serve(self):
        while True:
            await self.begin_turn()
            prompt = self.prompts.popleft()
            if prompt.text == "crash":
                raise ValueError("it broke")
            allowed = await self.ask_permission(prompt.text)
            self.end_turn(Outcome("answered", str(allowed)))

    def explain(self, error):
        return Outcome("failed", str(error), "agent")


@pytest.fixture
def events():
    return SimpleQueue()


@pytest.fixture
def agent(events):
    agent = AskingAgent(None, None, events.put)
    yield agent
    agent.close()


def test_an_interrupt_ends_the_turn_whose_prompt_came_before_it(agent, events):
    agent.send(Prompt("1", "write"))
    agent.interrupt()
    assert events.get().action == "write"
    assert events.get() == Outcome("answered", "None")


def test_an_interrupt_between_turns_leaves_the_next_turn_alone(agent, events):
    agent.interrupt()
    agent.send(Prompt("1", "write"))
    agent.permit(events.get().id, True)
    assert events.get() == Outcome("answered", "True")


def test_a_crash_ends_the_turn_with_an_outcome(agent, events):
    agent.send(Prompt("1", "crash"))
    assert events.get() == Outcome("failed", "it broke", "agent")
