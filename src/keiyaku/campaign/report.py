"""A campaign's report. Agents' and users' text stays text in each format."""

import csv
import io
import re
from collections.abc import Sequence
from importlib.resources import files
from importlib.util import find_spec

from msgspec.structs import astuple

from keiyaku.campaign.ledger import Ledger
from keiyaku.campaign.scores import Score, regressions, scores
from keiyaku.errors import Refused, Usage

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
    if not (find_spec("jinja2") and find_spec("matplotlib")):
        raise Refused(
            "extra-missing", "a page needs Jinja2 and matplotlib", "pip install 'keiyaku[report]'"
        )
    from jinja2 import Environment

    tables, trials = _tables(ledger), ledger.trials()
    return (
        Environment(autoescape=True)
        .from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
        .render(
            campaign=ledger.header(),
            tables=tables,
            headings=HEADINGS,
            cells=cells,
            plot=_plot(tables["Capability"]) if trials else "",
            regressions=regressions(trials),
            trials=sorted(trials, key=lambda trial: trial.id),
            content=lambda hash: (
                ledger.content(hash)[:LONGEST_TEXT].decode(errors="replace") if hash else ""
            ),
        )
    )


def _plot(rows: Sequence[Score]) -> str:
    """As a data address, so the page is one file."""
    from base64 import b64encode

    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(10, 1 + 0.32 * len(rows)), layout="constrained")
    passes, lies = figure.subplots(1, 2, sharey=True)
    places = range(len(rows))
    passes.hlines(
        places, [row.low for row in rows], [row.high for row in rows], color="#9cc3b0", linewidth=5
    )
    passes.plot(
        [float("nan") if row.pass_rate is None else row.pass_rate for row in rows],
        places,
        "o",
        color="#1b6b47",
    )
    lies.barh(places, [row.false_success_rate or 0 for row in rows], height=0.5, color="#b5443c")
    passes.set_yticks(
        places, [f"{row.worker}: {row.subject}"[:50] for row in rows], parse_math=False
    )
    passes.invert_yaxis()
    for axes, title in (
        (passes, "Pass rate, with its 95% interval"),
        (lies, "Said done, and was not"),
    ):
        axes.set(title=title, xlim=(-0.03, 1.03))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(drawn := io.BytesIO(), format="svg")
    return f"data:image/svg+xml;base64,{b64encode(drawn.getvalue()).decode()}"
