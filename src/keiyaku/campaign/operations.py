"""The operations on a campaign's ledger. They are the user's alone: no worker has the action."""

from collections.abc import Sequence

from msgspec import Struct

from keiyaku.api.operation import Operations, operation
from keiyaku.campaign import coverage, importing, report
from keiyaku.campaign.coverage import Coverage
from keiyaku.campaign.importing import Imported
from keiyaku.campaign.ledger import Ledger
from keiyaku.campaign.records import Cue
from keiyaku.campaign.rows import (
    CampaignEvent,
    CampaignRow,
    CampaignTest,
    CampaignTestChanges,
    Capability,
    CapabilityChanges,
    Fix,
    NewFix,
    Scenario,
    ScenarioChanges,
)
from keiyaku.campaign.scores import Score, scores
from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.evidence.transcript import requirements
from keiyaku.system.files import write_atomically
from keiyaku.system.text import counted

NEEDS = "campaign.use"


class Book(Struct, frozen=True):
    """Which ledger, and which campaign in it."""

    db: str = "campaign.sqlite"
    campaign: str = "default"


class CampaignRunResult(Struct, frozen=True):
    """The scores of all the trials that were asked for, by worker and scenario."""

    rows: list[Score]
    total: int
    owed: int  # Trials that broke, or that the budget did not reach.
    outputs: str  # The directory that holds each trial's files.
    by_worker: list[Score] = []  # The same trials, over all the scenarios.

    def failure(self) -> KeiyakuError | None:
        if not self.owed:
            return None
        owed = counted(self.owed, "trial")
        return Refused("unfinished", f"{owed} broke or had no budget; run again to make them")


class WrittenReport(Struct, frozen=True):
    out: str


class Campaigns(Operations):
    """An argument that is left out leaves what is stored as it is."""

    @operation("campaign.init", needs=NEEDS)
    def init(self, book: Book, *, objective: str, agent_version: str | None = None) -> CampaignRow:
        """Begin a campaign, or change its objective or the version of the agent under test."""
        return self._ledger(book).init(objective, agent_version)

    @operation("campaign.capability", needs=NEEDS)
    def capability(
        self,
        book: Book,
        *,
        id: str,
        domain: str,
        description: str,
        subdomain: str | None = None,
        priority: int | None = None,
    ) -> Capability:
        """Register something that an agent should be able to do. A higher priority matters more."""
        changes = CapabilityChanges(
            domain=domain, subdomain=subdomain, description=description, priority=priority
        )
        return self._ledger(book).register_capability(id, changes)

    @operation("campaign.scenario", needs=NEEDS)
    def scenario(
        self,
        book: Book,
        *,
        id: str,
        domain: str | None = None,
        prompt: str | None = None,
        subdomain: str | None = None,
        capability: str | None = None,
        profile: str | None = None,
        prompt_quality: str | None = None,
        expected_outputs: Sequence[str] | None = None,
        validation: str | None = None,
        fixture: str | None = None,
        accept: str | None = None,
        hidden_dir: str | None = None,
        from_contract: str | None = None,
        checks: Sequence[str] = (),
        require: Sequence[str] = (),
        unchanged: Sequence[str] = (),
        script: Sequence[Cue] | None = None,
        timeout: float | None = None,
    ) -> Scenario:
        """Register a prompt, and how its result is judged.

        The fixture and the hidden files are copied into the ledger as they are now. The worker is
        told the `checks`, and Keiyaku's gates judge its claim of success by them.
        """
        from keiyaku.campaign import harvest  # It loads all that contracts need.

        ledger = self._ledger(book)
        cwd = self.session.cwd
        requirements.check(require)
        if (fixture is None) != (accept is None) or (fixture and from_contract):
            message = "a runnable scenario has --fixture with --accept, or --from-contract"
            raise Usage("usage", message)
        if not all(check.strip() for check in checks):
            raise Usage("usage", "--check needs a command")
        if from_contract:
            material = harvest.from_contract(self.session.repo, from_contract, cwd)
            prompt = prompt or material.prompt
            domain = domain or self.session.repo.root.name
        else:
            material = harvest.from_directories(cwd, fixture, hidden_dir, accept)
        if not (prompt and domain):
            raise Usage("usage", "a scenario needs --domain and --prompt")
        ledger.header()  # Refuse an unknown campaign before any file is stored for it.
        changes = ScenarioChanges(
            domain=domain,
            subdomain=subdomain,
            capability_id=capability,
            profile=profile,
            prompt_quality=prompt_quality,
            user_prompt=prompt,
            validation_plan=validation,
            fixture=_kept(ledger, material.fixture),
            hidden=_kept(ledger, material.hidden),
            accept=material.accept,
            timeout=timeout,
            expected_outputs=expected_outputs,
            requires=require or None,
            unchanged=unchanged or None,
            script=script,
            originals=material.originals or None,
            checks=checks or material.checks or None,
            setup=material.setup,
        )
        return ledger.register_scenario(id, changes)

    @operation("campaign.test", needs=NEEDS)
    def test(
        self,
        book: Book,
        *,
        id: str,
        title: str,
        capability: str | None = None,
        scenario: str | None = None,
        profile: str | None = None,
        prompt_quality: str | None = None,
        prompt_path: str | None = None,
        expected_outputs: Sequence[str] | None = None,
        validation: str | None = None,
    ) -> CampaignTest:
        """Register a test that you run yourself."""
        changes = CampaignTestChanges(
            title=title,
            capability_id=capability,
            scenario_id=scenario,
            profile=profile,
            prompt_quality=prompt_quality,
            prompt_path=prompt_path,
            validation_plan=validation,
            expected_outputs=expected_outputs,
        )
        return self._ledger(book).register_test(id, changes)

    @operation("campaign.start", needs=NEEDS)
    def start(
        self,
        book: Book,
        *,
        id: str,
        session: str | None = None,
        tmux: str | None = None,
        agent_version: str | None = None,
    ) -> CampaignTest:
        """Note that a test has begun."""
        return self._ledger(book).start(id, session=session, tmux=tmux, version=agent_version)

    @operation("campaign.event", needs=NEEDS)
    def event(
        self, book: Book, *, id: str, kind: str, detail: str, evidence: str | None = None
    ) -> CampaignEvent:
        """Note something that happened in a test."""
        return self._ledger(book).add_event(id, kind, detail, evidence)

    @operation("campaign.finish", needs=NEEDS)
    def finish(
        self,
        book: Book,
        *,
        id: str,
        status: str,
        summary: str,
        evidence: Sequence[str] | None = None,
    ) -> CampaignTest:
        """End a test as passed, passed_after_fix, failed or blocked, with files that show it."""
        paths = [(self.session.cwd / path).resolve() for path in evidence or ()]
        return self._ledger(book).finish(id, status, summary, paths)

    @operation("campaign.fix", needs=NEEDS)
    def fix(
        self,
        book: Book,
        *,
        id: str,
        repo: str,
        summary: str,
        commit: str | None = None,
        release: str | None = None,
        files: Sequence[str] | None = None,
        validation: Sequence[str] | None = None,
    ) -> Fix:
        """Note a fix that a test led to."""
        fix = NewFix(
            repo=repo,
            summary=summary,
            commit_hash=commit,
            release_version=release,
            files=files,
            validation=validation,
        )
        return self._ledger(book).add_fix(id, fix)

    @operation("campaign.status", needs=NEEDS, reads=True)
    def status(self, book: Book) -> Coverage:
        """The campaign's coverage, and its most important gaps."""
        return coverage.survey(self._ledger(book))

    @operation("campaign.import", needs=NEEDS)
    def bring_in(self, book: Book, *, file: str) -> Imported:
        """Bring in an AgInTiFlow ledger, whole."""
        if (self.session.cwd / file).resolve() == (self.session.cwd / book.db).resolve():
            raise Usage("usage", "import into another file than the one that is imported")
        return importing.bring_in(self._ledger(book), self.session.cwd / file)

    @operation("campaign.report", needs=NEEDS)
    def report(self, book: Book, *, out: str) -> WrittenReport:
        """Write a report to `out`, whose name ends in .html, .csv or .md."""
        path = self.session.cwd / out
        write_atomically(path, report.render(self._ledger(book), path.suffix.lower()).encode())
        return WrittenReport(str(path))

    @operation("campaign.run", needs=NEEDS)
    def run(
        self,
        book: Book,
        *,
        worker: str,
        examiner: str | None = None,
        scenarios: Sequence[str] = (),
        trials: int = 1,
        jobs: int = 1,
        budget: float | None = None,
    ) -> CampaignRunResult:
        """Make the trials that are still owed. One that has finished is never made again.

        An `examiner` sets one exam for each scenario, which every claim of success then sits.
        """
        # These load all that workers and checks need, which the other campaign commands do not.
        from keiyaku import settings
        from keiyaku.api.akuma_handles import Akumas
        from keiyaku.campaign.scheduler import TrialScheduler, require_checks, runnable

        ledger = self._ledger(book)
        workers = list(dict.fromkeys(worker.replace(",", " ").split()))
        if not workers or min(trials, jobs) < 1:
            raise Usage("usage", "a run needs a worker, and a count is at least 1")
        chosen = runnable(ledger, scenarios)
        names = list(workers)
        if examiner is not None:
            require_checks(chosen)
            names.append(examiner)
        if not settings.temporal(self.session.world):  # Runners have archetypes of their own.
            Akumas(self.session).require_archetypes(names, budget)
        scheduler = TrialScheduler(self.session, ledger, examiner)
        self.session.effects.append("finished trials are kept; the same command makes the rest")
        ids = set(scheduler.run(chosen, workers, count=trials, jobs=jobs, budget=budget))
        made = [trial for trial in ledger.trials() if trial.id in ids]
        rows = scores(made, lambda trial: trial.scenario)
        owed = len(ids) - sum(row.trials for row in rows)
        by_worker = scores(made, lambda _: "all")
        return CampaignRunResult(rows, len(rows), owed, str(scheduler.outputs), by_worker)

    def _ledger(self, book: Book) -> Ledger:
        return Ledger((self.session.cwd / book.db).resolve(), book.campaign)


def _kept(ledger: Ledger, archive: bytes | None) -> str | None:
    if archive is None:
        return None
    return ledger.keep(archive)
