"""Asking for a check's verdict on some edits, without a contract or the command line."""

from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.verdict import MergedTree, run_all
from keiyaku.git.trees import Tree
from keiyaku.world import World


class Target:
    """A commit on main, on which any number of deliveries can be judged."""

    def __init__(self, project, files):
        self.commit = project.commit(files)
        self.repo = Repository(World.at(project.root))
        self.progress = []

    def verdict(self, check, files, test_changes=()):
        """`files` maps each path to its new text, or to None if it is removed."""
        tree = Tree(self.repo.git, self.commit)
        edits = dict.fromkeys(files)
        for path, text in files.items():
            if text is not None:
                edits[path] = tree.entry_for(text)
        merged = MergedTree(self.commit, tree.edited(edits), test_changes=tuple(test_changes))
        context = CheckContext(self.repo.world, self.repo.settings(), progress=self.progress.append)
        return run_all(self.repo, context, [[Check("check 1", check)]], merged)[0][0]


def blamed(result):
    """The files that a verdict says to list under Test Changes."""
    assert not result.passed
    assert result.lapses, (result.verdict, result.tail)
    return sorted({lapse.file for lapse in result.lapses})
