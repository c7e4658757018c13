"""A campaign's report. Agents' and users' text stays text in each format."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files

from msgspec.structs import astuple

from keiyaku.campaign.ledger import Ledger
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


def render(ledger: Ledger, suffix: str) -> str:
    makers = {".csv": _csv, ".md": _markdown, ".html": _html}
    if suffix not in makers:
        raise Usage("usage", f"a report's name ends in one of {', '.join(makers)}")
    ledger.header()
    return makers[suffix](ledger)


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


def _counted(ledger: Ledger) -> list[Trial]:
    return latest(ledger.standing_trials(), ledger.header()["agent_version"])


def _left_out(ledger: Ledger) -> str:
    if older := len(ledger.trials()) - len(_counted(ledger)):
        return f"The tables leave out {counted(older, 'trial')} of older versions and scenarios."
    return ""


def _capabilities(ledger: Ledger) -> list[tuple[str, ...]]:
    """What tests that were run by hand have shown, too."""
    rows = ledger.rows("capabilities", "1 ORDER BY domain, id")
    return [tuple(row[name.lower()] for name in COVERAGE) for row in rows]


def _tables(ledger: Ledger) -> dict[str, list[Score]]:
    trials = _counted(ledger)
    return {
        "Overall": scores(trials, lambda _: "all"),
        "Capability": scores(trials, lambda trial: trial.capability),
        "Scenario": scores(trials, lambda trial: trial.scenario),
    }


def _csv(ledger: Ledger) -> str:
    written = io.StringIO()
    writer = csv.writer(written)
    writer.writerow(["worker", "scenario", *Score.__struct_fields__[2:]])
    for score in _tables(ledger)["Scenario"]:
        # A spreadsheet would run a cell that begins like a formula.
        names = [re.sub(r"^(?=\s*[=+@-])", "'", name) for name in (score.worker, score.subject)]
        writer.writerow([*names, *(x and round(x, 4) for x in astuple(score)[2:])])
    return written.getvalue()


def _markdown(ledger: Ledger) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&#!])", r"\\\1", " ".join(words.split()))

    def section(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
        table = [heads, ["---"] * len(heads), *([*map(text, row)] for row in rows)]
        return f"## {title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in table)

    parts = [f"# {text(ledger.campaign)}", text(ledger.header()["objective"]), _left_out(ledger)]
    for title, rows in _tables(ledger).items():
        if rows:
            parts.append(section(title, ("Worker", title, *HEADINGS), map(cells, rows)))
    if capabilities := _capabilities(ledger):
        parts.append(section("Coverage", COVERAGE, capabilities))
    fallen = "\n".join(f"- {text(line)}" for line in regressions(ledger.standing_trials()))
    return "\n\n".join(filter(None, [*parts, "## Regressions", fallen or "None."])) + "\n"


def _html(ledger: Ledger) -> str:
    extras.require("report", "jinja2", "matplotlib")
    from jinja2 import Environment

    from keiyaku.campaign.plot import plot

    def content(hash: str) -> str:
        return ledger.content(hash)[:LONGEST_TEXT].decode(errors="replace") if hash else ""

    tables, trials = _tables(ledger), ledger.trials()
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True).from_string(source)
    return template.render(
        campaign=ledger.header(),
        tables=tables,
        headings=HEADINGS,
        cells=cells,
        plot=plot(tables["Capability"]) if tables["Capability"] else "",
        left_out=_left_out(ledger),
        coverage_headings=COVERAGE,
        capabilities=_capabilities(ledger),
        regressions=regressions(ledger.standing_trials()),
        trials=sorted(trials, key=lambda trial: trial.id),
        content=content,
    )
