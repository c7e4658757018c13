"""Eight real Claude Code workers start on an expired login, whose refresh token works once.

python benchmarks/logins_claude.py [ROUNDS]

The model and the token service are mocks on loopback. The service is slow in every other round,
and the user's own Claude Code starts too in every third. $KEIYAKU_SANDBOX picks the back end.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from keiyaku import Akumas, World
from keiyaku.akuma.providers.claude.provider import provider
from support.agents import claude_env
from support.claude_login import TokenService
from support.model import Model, Say

WORKERS = 8
SLOW_SECONDS = 12


def make_project(root, home, env):
    """Leave nothing of the real user's in this process's variables."""
    kept = {name: os.environ[name] for name in ("PATH", "KEIYAKU_SANDBOX") if name in os.environ}
    os.environ.clear()
    os.environ.update(kept, HOME=str(home), KEIYAKU_HOME=str(home / ".keiyaku"))
    git = ["git", "-C", root, "-c", "user.name=Benchmark", "-c", "user.email=b@example.invalid"]
    root.mkdir()
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "Begin", "--allow-empty"], check=True)
    archetype = home / ".keiyaku/akuma/claude.md"
    archetype.parent.mkdir(parents=True)
    archetype.write_text(f"---\nprovider: claude\nenv: {json.dumps(env)}\n---\n")
    os.chdir(root)
    return Akumas.of(World.at(root))


def start_users_agent(akumas, env):
    home = Path(env["HOME"])
    (program,) = provider.locate(akumas.archetype("claude"), home)
    return subprocess.Popen(
        [program, "-p", "Hello."],
        env=env,
        cwd=home,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    )


def one_round(number, akumas, model, tokens, env):
    """What went wrong."""
    delay = 0
    if number % 2 == 0:
        delay = SLOW_SECONDS
    tokens.before_answer = partial(time.sleep, delay)
    tokens.log_in(seconds_left=-1)
    before = tokens.refreshes
    model.requests.clear()
    model.script(*[Say("In.")] * (WORKERS + 2))

    workers = [akumas.call("claude", readonly=True) for _ in range(WORKERS)]
    messages = [worker.tell("Hello.").message for worker in workers]
    if number % 3 == 1:
        start_users_agent(akumas, env).wait()
    results = [akumas.result(message) for message in messages]

    faults = [f"a worker: {result.error}" for result in results if result.answer != "In."]
    if tokens.refreshes != before + 1:
        faults.append(f"{tokens.refreshes - before} refreshes")
    if tokens.spent:
        faults.append(f"{len(tokens.spent)} spent tokens were sent")
    if tokens.saved().get("refreshToken") != tokens.refresh_token:
        faults.append("the user's refresh token is lost")
    if start_users_agent(akumas, env).wait() != 0:
        faults.append("the user's own agent fails")
    bearer = f"Bearer {tokens.access_token}"
    if any(bearer not in request.headers.values() for request in model.requests):
        faults.append("an expired access token was sent")
    return faults


def main(rounds):
    with tempfile.TemporaryDirectory() as directory, Model() as model:
        scratch = Path(directory).resolve()
        home = scratch / "home"
        with TokenService(home, scratch) as tokens:
            env = claude_env(model, home) | tokens.env
            akumas = make_project(scratch / "project", home, env)
            try:
                for number in range(1, rounds + 1):
                    started = time.monotonic()
                    faults = one_round(number, akumas, model, tokens, env)
                    if faults:
                        sys.exit(f"round {number}: {'; '.join(faults)}")
                    print(f"round {number}: {time.monotonic() - started:.0f} s", flush=True)
            finally:
                akumas.kill(["aku/*/*"])
            print(
                f"{rounds} rounds: {tokens.refreshes} refreshes, {len(tokens.spent)} spent tokens"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
