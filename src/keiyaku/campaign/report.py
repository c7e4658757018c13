"""A campaign's report. Agents' and users' text stays text in each format."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files

from msgspec import Struct
from msgspec.structs import astuple

from keiyaku.campaign.ledger import Ledger, edition
from keiyaku.campaign.records import Trial
from keiyaku.campaign.scores import Score, latest, regressions, scores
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
COVERAGE = ("Domain", "Id", "Status", "Description")
LONGEST_TEXT = 100_000


class Results(Struct, frozen=True):
    trials: list[Trial]  # All of them, counted or not.
    tables: dict[str, list[Score]]
    left_out: str
    regressions: list[str]


def render(ledger: Ledger, suffix: str) -> str:
    makers = {".csv": _csv, ".md": _markdown, ".html": _html}
    if suffix not in makers:
        raise Usage("usage", f"a report's name ends in one of {', '.join(makers)}")
    return makers[suffix](ledger, _results(ledger))


def cells(score: Score) -> tuple[str, ...]:
    if not score.trials:
        return (score.worker, score.subject, "0/0", *"-" * 5, str(score.broken))
    return (
        score.worker,
        score.subject,
        f"{score.passed}/{score.trials}",
        f"{score.pass_rate:.0%} ({score.low:.0%} to {score.high:.0%})",
        f"{score.pass_k:.0%} (k={score.k})",
        f"{score.false_successes} ({score.false_success_rate:.0%})",
        "-" if score.cost_per_pass_usd is None else f"${score.cost_per_pass_usd:.4f}",
        f"{score.median_seconds:.1f}s",
        str(score.broken),
    )


def _results(ledger: Ledger) -> Results:
    """The tables count each scenario as it now stands, and each worker's latest version."""
    version, trials = ledger.header()["agent_version"], ledger.trials()
    editions = {row["id"]: edition(row) for row in ledger.rows("scenarios")}
    standing = [trial for trial in trials if trial.edition == editions[trial.scenario]]
    current = latest(standing, version)
    tables = {
        "Overall": scores(current, lambda _: "all"),
        "Capability": scores(current, lambda trial: trial.capability),
        "Scenario": scores(current, lambda trial: trial.scenario),
    }
    left_out = ""
    if older := len(trials) - len(current):
        how_many = counted(older, "trial")
        left_out = f"The tables leave out {how_many} of older versions and scenarios."
    return Results(trials, tables, left_out, regressions(standing))


def _capabilities(ledger: Ledger) -> list[tuple[str, ...]]:
    """What tests that were run by hand have shown, too."""
    rows = ledger.rows("capabilities", "1 ORDER BY domain, id")
    return [tuple(row[name.lower()] for name in COVERAGE) for row in rows]


def _csv(ledger: Ledger, results: Results) -> str:
    written = io.StringIO()
    writer = csv.writer(written)
    writer.writerow(["worker", "scenario", *Score.__struct_fields__[2:]])
    for score in results.tables["Scenario"]:
        # A spreadsheet would run a cell that begins like a formula.
        names = [re.sub(r"^(?=\s*[=+@-])", "'", name) for name in (score.worker, score.subject)]
        writer.writerow([*names, *(x and round(x, 4) for x in astuple(score)[2:])])
    return written.getvalue()


def _markdown(ledger: Ledger, results: Results) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&#!])", r"\\\1", " ".join(words.split()))

    def section(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
        table = [heads, ["---"] * len(heads), *([*map(text, row)] for row in rows)]
        return f"## {title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in table)

    parts = [f"# {text(ledger.campaign)}", text(ledger.header()["objective"]), results.left_out]
    for title, rows in results.tables.items():
        if rows:
            parts.append(section(title, ("Worker", title, *HEADINGS), map(cells, rows)))
    if capabilities := _capabilities(ledger):
        parts.append(section("Coverage", COVERAGE, capabilities))
    fallen = "\n".join(f"- {text(line)}" for line in results.regressions)
    return "\n\n".join(filter(None, [*parts, "## Regressions", fallen or "None."])) + "\n"


def _html(ledger: Ledger, results: Results) -> str:
    extras.require("report", "jinja2", "matplotlib")
    from jinja2 import Environment

    from keiyaku.campaign.plot import plot

    def content(hash: str) -> str:
        return ledger.content(hash)[:LONGEST_TEXT].decode(errors="replace") if hash else ""

    by_capability = results.tables["Capability"]
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True).from_string(source)
    return template.render(
        campaign=ledger.header(),
        tables=results.tables,
        headings=HEADINGS,
        cells=cells,
        plot=plot(by_capability) if by_capability else "",
        left_out=results.left_out,
        coverage_headings=COVERAGE,
        capabilities=_capabilities(ledger),
        regressions=results.regressions,
        trials=sorted(results.trials, key=lambda trial: trial.id),
        content=content,
    )
