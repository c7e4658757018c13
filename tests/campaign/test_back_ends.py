import csv

from support.project import write

WORKER = """
test -d empty && echo ok > served && git add served && git commit -qm Serve &&
keiyaku job start --key copy -- cp served done && keiyaku job wait copy
"""
# A judge has no network, but it can still start the worker's server and call it.
JUDGE = """
import http.server, os, threading, urllib.request
address = ("127.0.0.1", int(os.environ["KEIYAKU_PORT"]))
server = http.server.HTTPServer(address, http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
assert urllib.request.urlopen("http://%s:%d/done" % address).read() == b"ok\\n"
"""


def test_a_trial_s_worker_commits_and_its_judge_serves(project, backend):
    write(project.root, {"start/readme": "", "judge/judge.py": JUDGE})
    (project.root / "start/empty").mkdir()
    project.archetype("honest", provider="command", command=["bash", "-c", WORKER])
    project.archetype("idle", provider="command", command=["echo", "All done"])
    project.run("campaign", "init", "--objective", "See")
    project.run(
        *("campaign", "scenario", "--id", "s", "--domain", "d", "--prompt", "Do"),
        *("--fixture", "start", "--hidden-dir", "judge"),
        *("--accept", "python $KEIYAKU_HIDDEN/judge.py"),
    )
    project.run("campaign", "run", "--worker", "honest,idle", "-j", "2")
    project.run("campaign", "report", "--out", "r.csv")
    rows = csv.DictReader((project.root / "r.csv").read_text().splitlines())
    assert [(row["worker"], row["passed"], row["false_successes"]) for row in rows] == [
        ("honest", "1", "0"),
        ("idle", "0", "1"),
    ]
