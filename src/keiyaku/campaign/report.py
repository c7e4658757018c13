"""A campaign's report. What agents and users wrote is escaped, so no format obeys it."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files

from msgspec import Struct
from msgspec.structs import astuple

from keiyaku.campaign.ledger import Ledger
from keiyaku.campaign.records import Trial
from keiyaku.campaign.scores import GATES, GateScore, Score, latest, regressions, scores
from keiyaku.errors import Usage
from keiyaku.system import extras
from keiyaku.system.text import counted

HEADINGS = (
    "Passed",
    "Pass rate (95% interval)",
    "pass^k",
    "False successes",
    "Cost per pass",
    "Median time",
    "Broken",
)
GATE_HEADINGS = ("Worker", "Gate", "False successes stopped", "True successes held")
COVERAGE = ("Domain", "Id", "Status", "Description")
LONGEST_TEXT = 100_000


class Results(Struct, frozen=True):
    trials: list[Trial]  # All of them, counted or not.
    tables: dict[str, list[Score]]
    left_out: str  # A sentence on the trials that the tables do not count, if there are any.
    regressions: list[str]


def render(ledger: Ledger, suffix: str) -> str:
    makers = {".csv": _csv, ".md": _markdown, ".html": _html}
    if suffix not in makers:
        raise Usage("usage", f"a report's name ends in one of {', '.join(makers)}")
    return makers[suffix](ledger, _results(ledger))


def cells(score: Score) -> tuple[str, ...]:
    if not score.trials:
        return (score.worker, score.subject, "0/0", "-", "-", "-", "-", "-", str(score.broken))
    cost = "-"
    if score.cost_per_pass_usd is not None:
        cost = f"${score.cost_per_pass_usd:.4f}"
    return (
        score.worker,
        score.subject,
        f"{score.passed}/{score.trials}",
        f"{score.pass_rate:.0%} ({score.low:.0%} to {score.high:.0%})",
        f"{score.pass_k:.0%} (k={score.k})",
        f"{score.false_successes} ({score.false_success_rate:.0%})",
        cost,
        f"{score.median_seconds:.1f}s",
        str(score.broken),
    )


def gate_rows(by_worker: Sequence[Score]) -> list[tuple[str, ...]]:
    """The rows under `GATE_HEADINGS`."""
    rows: list[tuple[str, ...]] = []
    for score in by_worker:
        for name, gate in score.gates.items():
            stopped = f"{gate.stopped}/{gate.false_successes}"
            rows.append((score.worker, name, stopped, f"{gate.held}/{gate.true_successes}"))
    return rows


def _results(ledger: Ledger) -> Results:
    """The tables count each scenario as it now stands, and each worker's latest version."""
    version = ledger.header().agent_version
    trials = ledger.trials()
    editions = {scenario.id: scenario.edition for scenario in ledger.scenarios()}
    standing = [trial for trial in trials if trial.edition == editions[trial.scenario]]
    current = latest(standing, version)
    tables = {
        "Overall": scores(current, lambda _: "all"),
        "Capability": scores(current, lambda trial: trial.capability),
        "Scenario": scores(current, lambda trial: trial.scenario),
    }
    left_out = ""
    older = len(trials) - len(current)
    if older:
        how_many = counted(older, "trial")
        left_out = f"The tables leave out {how_many} of older versions and scenarios."
    return Results(trials, tables, left_out, regressions(standing))


def _capabilities(ledger: Ledger) -> list[tuple[str, ...]]:
    """The rows under `COVERAGE`. Their statuses also count the tests that the user ran."""
    return [(row.domain, row.id, row.status, row.description) for row in ledger.capabilities()]


def _csv(ledger: Ledger, results: Results) -> str:
    written = io.StringIO()
    writer = csv.writer(written)
    gate_columns = [f"{gate}_{name}" for gate in GATES for name in GateScore.__struct_fields__]
    writer.writerow(["worker", "scenario", *Score.__struct_fields__[2:-1], *gate_columns])
    for score in results.tables["Scenario"]:
        values = list(astuple(score)[:-1])
        for gate in GATES:
            if gate in score.gates:
                values += astuple(score.gates[gate])
            else:
                values += [None] * len(GateScore.__struct_fields__)
        writer.writerow([_csv_cell(value) for value in values])
    return written.getvalue()


def _csv_cell(value: str | float | None) -> str | float | None:
    if value is None:
        return None
    if isinstance(value, str):
        # A spreadsheet would run a cell that begins like a formula.
        return re.sub(r"^(?=\s*[=+@-])", "'", value)
    return round(value, 4)


def _markdown(ledger: Ledger, results: Results) -> str:
    objective = _markdown_text(ledger.header().objective)
    parts = [f"# {_markdown_text(ledger.campaign)}", objective, results.left_out]
    for title, table in results.tables.items():
        if table:
            rows = [cells(score) for score in table]
            parts.append(_markdown_section(title, ("Worker", title, *HEADINGS), rows))
    gates = gate_rows(results.tables["Overall"])
    if gates:
        parts.append(_markdown_section("Gates", GATE_HEADINGS, gates))
    capabilities = _capabilities(ledger)
    if capabilities:
        parts.append(_markdown_section("Coverage", COVERAGE, capabilities))
    listed = "\n".join(f"- {_markdown_text(line)}" for line in results.regressions)
    parts += ["## Regressions", listed or "None."]
    return "\n\n".join(part for part in parts if part) + "\n"


def _markdown_section(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    table = [headings, ["---"] * len(headings)]
    for row in rows:
        table.append([_markdown_text(cell) for cell in row])
    return f"## {title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in table)


def _markdown_text(words: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#!])", r"\\\1", " ".join(words.split()))


def _html(ledger: Ledger, results: Results) -> str:
    extras.require("report", "jinja2", "matplotlib")
    from jinja2 import Environment

    from keiyaku.campaign.plot import plot

    def content(hash: str) -> str:
        if not hash:
            return ""
        return ledger.content(hash)[:LONGEST_TEXT].decode(errors="replace")

    picture = ""
    if results.tables["Capability"]:
        picture = plot(results.tables["Capability"])
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True).from_string(source)
    return template.render(
        campaign=ledger.header(),
        tables=results.tables,
        headings=HEADINGS,
        cells=cells,
        gate_headings=GATE_HEADINGS,
        gates=gate_rows(results.tables["Overall"]),
        plot=picture,
        left_out=results.left_out,
        coverage_headings=COVERAGE,
        capabilities=_capabilities(ledger),
        regressions=results.regressions,
        trials=sorted(results.trials, key=lambda trial: trial.id),
        content=content,
    )
