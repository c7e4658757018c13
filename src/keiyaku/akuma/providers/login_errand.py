"""Start an agent outside the sandbox, send it requests that refresh its login, and let it exit.

    python -I -S login_errand.py REQUESTS PROGRAM [ARGUMENT]...

REQUESTS is a JSON list. Each is sent as a line, once the one before has been answered. This is a
process of its own, so that the agent's input stays open even if the worker is killed meanwhile.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO

LONGEST_SECONDS = 90


def wait_for_reply(output: IO[bytes], request: object) -> None:
    for line in output:
        with suppress(ValueError):
            match json.loads(line):
                case {"id": replied} as reply if replied == request and "method" not in reply:
                    return


def main(requests: str, *argv: str) -> None:
    # This process leads its group, so the signal ends the agent and its children too.
    watchdog = threading.Timer(LONGEST_SECONDS, os.killpg, (os.getpid(), signal.SIGKILL))
    watchdog.daemon = True
    watchdog.start()
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        assert agent.stdin
        assert agent.stdout
        for request in json.loads(requests):
            agent.stdin.write(json.dumps(request).encode() + b"\n")
            agent.stdin.flush()
            wait_for_reply(agent.stdout, request["id"])
        agent.communicate()


if __name__ == "__main__":
    main(*sys.argv[1:])
