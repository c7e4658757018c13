"""A campaign's report. Agents' and users' text stays text in each format."""

import csv
import io
import re
from importlib.resources import files

from msgspec.structs import astuple

from keiyaku.campaign.ledger import Ledger
from keiyaku.campaign.scores import Score, regressions, scores
from keiyaku.errors import Usage
from keiyaku.system import extras

HEADINGS = (
    "Passed",
    "Pass rate (95% interval)",
    "pass^k",
    "False successes",
    "Cost per pass",
    "Median time",
    "Broken",
)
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


def _tables(ledger: Ledger) -> dict[str, list[Score]]:
    trials = ledger.trials()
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

    lines = [f"# {text(ledger.campaign)}", "", text(ledger.header()["objective"])]
    for title, rows in _tables(ledger).items():
        heads = ("Worker", title, *HEADINGS)
        table = [heads, ["---"] * len(heads), *([*map(text, cells(row))] for row in rows)]
        lines += ["", f"## {title}", "", *(f"| {' | '.join(row)} |" for row in table)]
    fallen = [f"- {text(line)}" for line in regressions(ledger.trials())]
    return "\n".join([*lines, "", "## Regressions", "", *(fallen or ["None."]), ""])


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
        plot=plot(tables["Capability"]) if trials else "",
        regressions=regressions(trials),
        trials=sorted(trials, key=lambda trial: trial.id),
        content=content,
    )
