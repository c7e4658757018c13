"""The operations on a campaign's ledger. They are the user's alone: no worker has the action."""

from collections.abc import Sequence

from msgspec import Struct

from keiyaku.api.operation import Operations, operation
from keiyaku.campaign import coverage, importing, report
from keiyaku.campaign.coverage import Coverage
from keiyaku.campaign.importing import Imported
from keiyaku.campaign.ledger import Ledger, Row, now
from keiyaku.campaign.records import Cue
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


class Tried(Struct, frozen=True):
    rows: list[Score]
    total: int
    owed: int  # Trials that broke, or that the budget did not reach.
    outputs: str

    def failure(self) -> KeiyakuError | None:
        if not self.owed:
            return None
        owed = counted(self.owed, "trial")
        return Refused("unfinished", f"{owed} broke or had no budget; run again to make them")


class Campaigns(Operations):
    """An argument that is left out leaves what is stored as it is."""

    @operation("campaign.init", needs=NEEDS)
    def init(self, book: Book, *, objective: str, agent_version: str | None = None) -> Row:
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
    ) -> Row:
        """Register something that an agent should be able to do. A higher priority matters more."""
        facts = {"domain": domain, "subdomain": subdomain, "description": description}
        return self._ledger(book).register("capabilities", id, priority=priority, **facts)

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
        require: Sequence[str] = (),
        unchanged: Sequence[str] = (),
        script: Sequence[Cue] | None = None,
        timeout: float | None = None,
    ) -> Row:
        """Register a prompt, and how its result is judged.

        The fixture and the hidden files are copied into the ledger as they are now.
        """
        from keiyaku.campaign import harvest

        ledger, cwd = self._ledger(book), self.session.cwd
        requirements.check(require)
        if (fixture is None) != (accept is None) or (fixture and from_contract):
            message = "a runnable scenario has --fixture with --accept, or --from-contract"
            raise Usage("usage", message)
        if from_contract:
            material = harvest.from_contract(self.session.repo, from_contract, cwd)
            prompt, domain = prompt or material.prompt, domain or self.session.repo.root.name
        else:
            material = harvest.from_directories(cwd, fixture, hidden_dir, accept)
        if not (prompt and domain):
            raise Usage("usage", "a scenario needs --domain and --prompt")
        ledger.header()
        return ledger.register(
            "scenarios",
            id,
            domain=domain,
            subdomain=subdomain,
            capability_id=capability,
            profile=profile,
            prompt_quality=prompt_quality,
            user_prompt=prompt,
            expected_outputs_json=expected_outputs,
            validation_plan=validation,
            accept=material.accept,
            requires_json=require or None,
            unchanged_json=unchanged or None,
            script_json=script,
            originals_json=material.originals or None,
            timeout=timeout,
            **{key: ledger.keep(data) for key, data in material.packed.items()},
        )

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
    ) -> Row:
        """Register a test that you run yourself."""
        links = {"capability_id": capability, "scenario_id": scenario, "prompt_path": prompt_path}
        plan = {"expected_outputs_json": expected_outputs, "validation_plan": validation}
        how = {"profile": profile, "prompt_quality": prompt_quality}
        return self._ledger(book).register("test_items", id, title=title, **links, **plan, **how)

    @operation("campaign.start", needs=NEEDS)
    def start(
        self,
        book: Book,
        *,
        id: str,
        session: str | None = None,
        tmux: str | None = None,
        agent_version: str | None = None,
    ) -> Row:
        """Note that a test has begun."""
        ledger = self._ledger(book)
        test = ledger.get("test_items", id)
        began = test["started_at"] if test["status"] == "running" else now()
        version = agent_version or ledger.header()["agent_version"]
        facts = {"session_id": session, "tmux_session": tmux, "agent_version": version}
        return ledger.update(
            "test_items", id, status="running", started_at=began, finished_at="", **facts
        )

    @operation("campaign.event", needs=NEEDS)
    def event(
        self, book: Book, *, id: str, kind: str, detail: str, evidence: str | None = None
    ) -> Row:
        """Note something that happened in a test."""
        return self._ledger(book).append(
            "events", id, occurred_at=now(), kind=kind, detail=detail, evidence_path=evidence
        )

    @operation("campaign.finish", needs=NEEDS)
    def finish(
        self,
        book: Book,
        *,
        id: str,
        status: str,
        summary: str,
        evidence: Sequence[str] | None = None,
    ) -> Row:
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
    ) -> Row:
        """Note a fix that a test led to."""
        where = {"repo": repo, "commit_hash": commit, "release_version": release}
        lists = {"files_json": files, "validation_json": validation}
        return self._ledger(book).append(
            "fixes", id, summary=summary, created_at=now(), **where, **lists
        )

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
    def report(self, book: Book, *, out: str) -> dict[str, str]:
        """Write a report to `out`, whose name ends in .html, .csv or .md."""
        path = self.session.cwd / out
        write_atomically(path, report.render(self._ledger(book), path.suffix.lower()).encode())
        return {"out": str(path)}

    @operation("campaign.run", needs=NEEDS)
    def run(
        self,
        book: Book,
        *,
        worker: str,
        scenarios: Sequence[str] = (),
        trials: int = 1,
        jobs: int = 1,
        budget: float | None = None,
    ) -> Tried:
        """Make the trials that are still owed. One that has finished is never made again."""
        from keiyaku import settings
        from keiyaku.api.akuma_handles import Akumas
        from keiyaku.campaign.scheduler import Trials, runnable

        ledger, workers = self._ledger(book), list(dict.fromkeys(worker.replace(",", " ").split()))
        if not workers or min(trials, jobs) < 1:
            raise Usage("usage", "a run needs a worker, and a count is at least 1")
        chosen = runnable(ledger, scenarios)
        if not settings.temporal(self.session.world):  # Runners have archetypes of their own.
            Akumas(self.session).require_archetypes(workers, budget)
        running = Trials(self.session, ledger, budget)
        self.session.effects.append("finished trials are kept; the same command makes the rest")
        ids = set(running.run(chosen, workers, trials, jobs))
        made = [trial for trial in ledger.trials() if trial.id in ids]
        rows = scores(made, lambda trial: trial.scenario)
        owed = len(ids) - sum(row.trials for row in rows)
        return Tried(rows, len(rows), owed, str(running.outputs))

    def _ledger(self, book: Book) -> Ledger:
        return Ledger((self.session.cwd / book.db).resolve(), book.campaign)
