"""A live Codex. One thread makes the requests, which block; the SDK's own reads the replies."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Literal
from uuid import uuid4

from openai_codex.client import CodexClient, CodexConfig
from openai_codex.errors import CodexError, JsonRpcError
from openai_codex.models import Notification, UnknownNotification

from keiyaku.akuma.model.events import Failure, Outcome, PermissionRequest
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.codex import options as options
from keiyaku.akuma.providers.codex import provider
from keiyaku.akuma.providers.codex.events import FIXES, Json, Translator
from keiyaku.akuma.providers.codex.login import Mirror
from keiyaku.errors import Refused

START_SECONDS = 45
APPROVALS = ("item/commandExecution/requestApproval", "item/fileChange/requestApproval")
REFUSALS: dict[str, Json] = {  # for questions that nobody is there to answer
    "item/permissions/requestApproval": {"permissions": {}, "scope": "turn"},
    "item/tool/requestUserInput": {"answers": {}},
    "mcpServer/elicitation/request": {"action": "decline"},
}

Order = Prompt | Outcome | Exception | Literal["interrupt", "close"]


class Client(CodexClient):
    """Hands on notifications in their order. The SDK would deal them into a queue for each turn."""

    notified: Callable[[str, Json], None]

    def _coerce_notification(self, method: str, params: object) -> Notification:
        self.notified(method, params if isinstance(params, dict) else {})
        return Notification(method, UnknownNotification({}))

    def call(self, method: str, params: Json) -> Any:
        return self._request_raw(method, params)

    def last_words(self) -> str:
        if self._stderr_thread:
            self._stderr_thread.join(0.5)
        return self._stderr_tail(20)


class CodexAgent:
    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self._setup, self._launcher, self._emit = setup, launcher, emit
        self._translator = Translator(setup.conversation)
        self._orders: SimpleQueue[Order] = SimpleQueue()
        self._decisions: dict[str, SimpleQueue[str]] = {}
        self._sent: dict[str, Prompt] = {}
        self._turn: str | None = None
        self._stage: Failure = "start"  # what it would be, to fail now
        home = provider.directory(launcher.env)
        self._login = Mirror(home, launcher.own(home)) if setup.birth.mode == "confined" else None
        config = CodexConfig(
            launch_args_override=(str(launcher.executable(setup.argv)), "app-server"),
            cwd=setup.birth.workdir,
            env=dict(launcher.env),
            client_name="keiyaku",
            client_title="Keiyaku",
        )
        self._client = Client(config, self._asked)
        self._client.notified = self._notified
        self._client.start()
        for work in self._serve, self._watch:
            threading.Thread(target=work, daemon=True).start()

    def send(self, prompt: Prompt) -> None:
        self._orders.put(prompt)

    def interrupt(self) -> None:
        self._cancel_requests()
        self._orders.put("interrupt")

    def permit(self, request: str, allowed: bool) -> None:
        if decision := self._decisions.get(request):
            decision.put("accept" if allowed else "decline")

    def close(self) -> None:
        self._orders.put("close")
        self._cancel_requests()
        with suppress(OSError):  # it has gone already
            self._client.close()
        if self._login:
            self._login.close()

    def _cancel_requests(self) -> None:
        """The SDK reads nothing, replies included, while a request waits for its decision."""
        for decision in list(self._decisions.values()):
            decision.put("cancel")

    def _asked(self, method: str, params: Json | None) -> Json:
        if method not in APPROVALS or params is None:
            return REFUSALS.get(method, {})
        request = str(uuid4())
        self._decisions[request] = SimpleQueue()
        self._emit(PermissionRequest(request, self._translator.action(params)))
        decision = self._decisions[request].get()
        del self._decisions[request]
        return {"decision": decision}

    def _notified(self, method: str, params: Json) -> None:
        for event in self._translator.translate(method, params):
            if isinstance(event, Outcome):
                self._orders.put(event)
            else:
                self._emit(event)
        if method == "error" and self._translator.hopeless:
            self._orders.put("interrupt")

    def _watch(self) -> None:
        try:
            while True:
                self._client.next_notification()
        except Exception as error:  # whatever ended the SDK's reader
            self._orders.put(error)

    def _serve(self) -> None:
        try:
            self._begin()
            while (order := self._orders.get()) != "close":
                self._obey(order)
        except Exception as error:  # every turn must have its outcome
            self._emit(self._death(error))

    def _begin(self) -> None:
        setup, client = self._setup, self._client
        self._initialize()
        sandboxed = options.needs_own_sandbox(setup.birth) and self._sandbox_works()
        params = options.thread(setup, self._launcher, sandboxed=sandboxed)
        if not params["modelProvider"] and self._lacks_login():
            self._stage = "login"
            raise Refused("no-login", f"Codex is not logged in.\n{FIXES['login']}")
        method = "thread/start"
        if setup.conversation:
            self._stage, method = "resume", "thread/resume"
            params |= {"threadId": setup.conversation.id, "excludeTurns": True}
        if setup.fork_point:
            method, params = "thread/fork", params | {"lastTurnId": setup.fork_point}
        self._translator.thread = client.call(method, params)["thread"]["id"]
        if setup.fork_point and not setup.birth.bare:
            self._call("thread/inject_items", options.reintroduction(setup))
        self._stage = "agent"

    def _initialize(self) -> None:
        words = f"it said nothing in {START_SECONDS}s. Try `codex` by hand."
        silence = Outcome("failed", f"Codex did not start: {words}", "start")
        timer = threading.Timer(START_SECONDS, self._emit, [silence])
        timer.start()
        try:
            self._client.initialize()
        finally:
            timer.cancel()

    def _lacks_login(self) -> bool:
        with suppress(JsonRpcError):  # the turn will show whether that matters
            found = self._client.call("account/read", {})
            return bool(found["requiresOpenaiAuth"] and not found["account"])
        return False

    def _sandbox_works(self) -> bool:
        with suppress(JsonRpcError):
            probe = {"command": ["true"], "sandboxPolicy": {"type": "readOnly"}}
            return bool(self._client.call("command/exec", probe)["exitCode"] == 0)
        return False

    def _obey(self, order: Order) -> None:
        match order:
            case Exception():
                raise order
            case Prompt():
                self._sent[order.id] = order
                self._translator.awaited.add(order.id)
                self._offer(order)
            case Outcome():
                self._conclude(order)
            case "interrupt" if self._turn:
                with suppress(JsonRpcError):  # the turn has just ended
                    self._call("turn/interrupt", {"turnId": self._turn})

    def _offer(self, prompt: Prompt) -> None:
        if self._turn is None:
            self._turn = self._call("turn/start", options.turn(prompt))["turn"]["id"]
            return
        with suppress(JsonRpcError):  # the turn has just ended: `_conclude` offers it again
            self._call("turn/steer", options.turn(prompt) | {"expectedTurnId": self._turn})

    def _conclude(self, outcome: Outcome) -> None:
        self._turn = None
        if outcome.status == "interrupted":  # which leaves its commands running
            self._call("thread/backgroundTerminals/clean", {})
        self._emit(outcome)
        self._sent = {id: p for id, p in self._sent.items() if id in self._translator.awaited}
        if outcome.status != "failed":
            for prompt in self._sent.values():
                self._offer(prompt)

    def _call(self, method: str, params: Json) -> Any:
        return self._client.call(method, params | {"threadId": self._translator.thread})

    def _death(self, error: Exception) -> Outcome:
        if isinstance(error, Refused):
            return Outcome("failed", str(error), self._stage)
        if isinstance(error, JsonRpcError):
            words = error.message
        else:
            gone = isinstance(error, CodexError | OSError)
            words = (gone and self._client.last_words()) or repr(error)
        text = {
            "start": f"Codex did not start: {words}",
            "resume": f"Codex could not resume: {words}\nIf its thread is lost, call a new worker.",
        }.get(self._stage, f"Codex stopped: {words}")
        return Outcome("failed", text, self._stage)
