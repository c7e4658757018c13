"""Eight real Codex workers start at once on an expired login, whose refresh token works once.

python benchmarks/logins_codex.py [ROUNDS]

The token service is slow in every second round. $KEIYAKU_SANDBOX picks the back end.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from keiyaku import Akumas, World
from support import network
from support.codex_login import TokenService
from support.model import Model
from support.project import Project, clean_environment

WORKERS = 8
SLOW_SECONDS = 5


def one_round(akumas, model, service, delay):
    """Print what happened, and return whether all of it was right."""
    service.log_in(seconds_left=-60)
    service.before_answer = partial(time.sleep, delay)
    service.refreshes = 0
    service.refused.clear()
    model.script(*[service.answer_if_logged_in] * (WORKERS + 1))
    workers = [akumas.call("codex", readonly=True) for _ in range(WORKERS)]
    with ThreadPoolExecutor(WORKERS) as pool:
        results = list(pool.map(lambda worker: worker.ask("Hello."), workers))
    answered = [result.answer for result in results].count("In.")
    users_answer, _ = service.start_users_codex().communicate()
    login_works = service.login_is_good() and "In." in users_answer
    print(
        f"delay {delay} s, answered {answered} of {WORKERS}, refreshes {service.refreshes}, "
        f"spent tokens sent {len(service.refused)}, the user's login works: {login_works}",
        flush=True,
    )
    for result in results:
        if result.error:
            print(f"  {result.error}")
    return answered == WORKERS and service.refreshes == 1 and not service.refused and login_works


def main(rounds="20"):
    if not network.isolate():
        sys.exit("this needs a network namespace of its own")
    with tempfile.TemporaryDirectory() as scratch, Model() as model:
        home = Path(scratch, "home")
        env = clean_environment(home)
        if "KEIYAKU_SANDBOX" in os.environ:
            env["KEIYAKU_SANDBOX"] = os.environ["KEIYAKU_SANDBOX"]
        os.environ.clear()
        os.environ.update(env)
        project = Project.create(Path(scratch, "project"))
        akumas = Akumas.of(World.at(project.root))
        failed = 0
        with TokenService(model, home) as service:
            project.archetype("codex", provider="codex", env=service.env)
            for number in range(int(rounds)):
                if not one_round(akumas, model, service, SLOW_SECONDS * (number % 2)):
                    failed += 1
                akumas.kill(["aku/*/*"])
    if failed:
        sys.exit(f"{failed} of {rounds} rounds went wrong")


if __name__ == "__main__":
    main(*sys.argv[1:])
