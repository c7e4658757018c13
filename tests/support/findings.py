"""Seeking proof for some edits, with real checks but without the command line."""

from types import SimpleNamespace

from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check
from keiyaku.contract.proof.seek import seek
from keiyaku.contract.verify.verdict import MergedTree, run_all
from keiyaku.git.trees import Tree
from support.verdicts import Target


class ProvingTarget(Target):
    def results(self, checks, files):
        """The checks' verdicts. `files` maps each path to its new text."""
        tree = Tree(self.repo.git, self.commit)
        edited = tree.edited({path: tree.entry_for(text) for path, text in files.items()})
        self.merged = MergedTree(self.commit, edited, target_name="main", proof_follows=True)
        self.progress.clear()
        settings = self.repo.settings()
        self.context = CheckContext(
            self.repo.world, settings, progress=self.progress.append, branch="main"
        )
        return run_all(self.repo, self.context, [checks], self.merged)[0]

    def finding(self, script, files, *, is_projects=False, **options):
        """What proves edits that pass the check. `progress` then has the runs of the search."""
        checks = (Check("check 1", script, **options),)
        results = self.results(checks, files)
        assert all(result.passed for result in results), results
        self.progress.clear()
        terms = SimpleNamespace(checks=checks)
        if is_projects:
            terms.checks = ()
        contract = SimpleNamespace(terms=terms, concerns=())
        member = SimpleNamespace(contract=contract, merged_tree=self.merged)
        return seek(self.repo, self.context, member, [checks], results)


def witnesses(finding):
    return [(witness.kind, witness.name) for witness in finding.witnesses]
