"""On PYTHONPATH, this kills Keiyaku just before its Nth durable step, counted across processes.

$CRASH_AT is N, and $CRASH_LOG gets a line for each step.

With $CRASH_BEFORE instead, the steps are those SQL statements and HTTP requests in which that
expression is found. Each is killed the first time, and goes through when it is tried again.
"""

import os
import re
import signal
import sqlite3
import sys

WRITING = {"update-ref", "add", "read-tree", "pack-objects", "push"}


def step(what):
    with open(os.environ["CRASH_LOG"], "a+") as log:
        log.write(f"{what}\n")
        log.seek(0)
        if len(log.readlines()) == int(os.environ["CRASH_AT"]):
            os.kill(os.getpid(), signal.SIGKILL)


def audit(event, arguments):
    if event == "subprocess.Popen":
        words = set(map(str, arguments[1]))
        if "keiyaku.processes.driver" in words or ("git" in words and words & WRITING):
            step(" ".join(words & WRITING) or "driver")
    elif event == "os.fork":
        step("driver")
    elif event in ("os.rename", "os.link", "os.remove", "shutil.rmtree"):
        path = str(arguments[0])
        if any(part in path for part in ("/.git/index", "/worktrees/", "/claims/")):
            step(f"{event} {os.path.basename(path)}")


def trace(sql):
    if sql == "COMMIT":
        step("commit")


def every_other_time(text):
    found = re.search(os.environ["CRASH_BEFORE"], text)
    if found:
        with open(os.environ["CRASH_LOG"], "a+") as log:
            log.write(f"{found[0]}\n")
            log.seek(0)
            if log.readlines().count(f"{found[0]}\n") % 2:
                os.kill(os.getpid(), signal.SIGKILL)


def audit_requests(event, arguments):
    if event == "http.client.send":
        every_other_time(str(arguments[1]))


def connect(*arguments, real=sqlite3.connect, **options):
    connection = real(*arguments, **options)
    connection.set_trace_callback(every_other_time if "CRASH_BEFORE" in os.environ else trace)
    return connection


if "CRASH_LOG" in os.environ and any(
    word.endswith(("/keiyaku", ".driver")) for word in sys.orig_argv
):
    sys.addaudithook(audit_requests if "CRASH_BEFORE" in os.environ else audit)
    sqlite3.connect = connect
