"""Random binds, edits, deliveries, reviews, hand commits and crashes, from fixed seeds."""

import random

import pytest

from support.contracts import Bound, landings
from support.crashes import Crash, settle

# A tree with more than one poison file fails, so deliveries can pass alone and fail together.
CHECK = "test $(find . -name 'poison-*' | wc -l) -le 1"


class Model:
    def __init__(self, project, seed, tmp_path):
        self.project, self.random, self.tmp_path = project, random.Random(seed), tmp_path
        self.written = {}  # By contract: the files that are in its worktree.
        self.by_hand = []
        self.steps = 0

    def step(self):
        self.steps += 1
        open_ones = [c for c in self.written if c.path.exists()]
        if len(open_ones) < 3:
            gates = self.random.choice(["verified", "verified,reviewed"])
            contract = Bound(self.project, "--gates", gates, check=CHECK)
            self.written[contract] = set()
            return self.edit(contract)
        actions = [
            self.edit,
            self.deliver,
            self.deliver,
            self.deliver,
            self.review,
            self.review,
            self.commit,
            self.abandon,
        ]
        return self.random.choice(actions)(self.random.choice(open_ones))

    def edit(self, contract):
        if settle(self.project)[contract.id]["worktree"]:
            name = f"{self.random.choice(['file', 'file', 'poison'])}-{self.steps}"
            self.random.choice([contract.write, contract.commit])({name: name})
            self.written[contract].add(name)

    def deliver(self, contract):
        self.run(
            "deliver", contract.id, "--include-dirty", "--wait", self.random.choice(["0", "1m"])
        )

    def review(self, contract):
        self.run("review", contract.id, "--satisfied")

    def abandon(self, contract):
        self.run("abandon", contract.id)

    def commit(self, _):
        settle(self.project)  # Git refuses a commit while a landing holds the index.
        self.by_hand.append(self.project.commit({f"hand-{self.steps}": ""}))

    def run(self, *arguments):
        crash = Crash(self.tmp_path / f"steps-{self.steps}", self.random.randint(1, 30))
        assert self.project.run(*arguments, env=crash.env, exit=None).returncode in (0, 1, 124, -9)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_nothing_is_lost_nothing_lands_twice_and_every_tip_passed(project, tmp_path, seed):
    model = Model(project, seed, tmp_path)
    for _ in range(32):
        model.step()
    rows = settle(project)

    def files(commit):
        return set(project.git("ls-tree", "--name-only", commit).split())

    landed = landings(project)
    assert landed
    assert sorted(landed) == sorted(id for id, row in rows.items() if row["state"] == "landed")
    assert set(model.by_hand) <= set(project.git("rev-list", "main").split())
    assert project.git("status", "--short") == ""
    for contract, names in model.written.items():
        row = rows[contract.id]
        kept = files("main") | (files(row["rescued"]) if row["rescued"] else set())
        assert names <= kept | {path.name for path in contract.path.glob("*")}
    for line in project.git("reflog", "--format=%H %gs", "main").splitlines():
        tip, reason = line.split(" ", 1)
        assert not reason.startswith("keiyaku") or sum("poison" in name for name in files(tip)) <= 1
