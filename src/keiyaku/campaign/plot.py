"""The report's picture: pass rates beside false successes."""

import io
from base64 import b64encode
from collections.abc import Sequence
from math import nan

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from keiyaku.campaign.scores import Score

GREEN, PALE_GREEN, RED = "#1b6b47", "#9cc3b0", "#b5443c"


def plot(rows: Sequence[Score]) -> str:
    """The picture as a `data:` URL, so that the page is one file."""
    figure = Figure(figsize=(10, 1 + 0.32 * len(rows)), layout="constrained")
    passes, false_successes = figure.subplots(1, 2, sharey=True)
    places = range(len(rows))
    lows = [row.low for row in rows]
    highs = [row.high for row in rows]
    rates = [_plotted(row.pass_rate) for row in rows]
    false_rates = [row.false_success_rate or 0 for row in rows]
    labels = [f"{row.worker}: {row.subject}"[:50] for row in rows]

    passes.hlines(places, lows, highs, color=PALE_GREEN, linewidth=5)
    passes.plot(rates, places, "o", color=GREEN)
    passes.set_yticks(places, labels, parse_math=False)
    passes.invert_yaxis()
    passes.set_title("Pass rate, with its 95% interval")
    false_successes.barh(places, false_rates, height=0.5, color=RED)
    false_successes.set_title("Said done, and was not")
    for axes in passes, false_successes:
        axes.set_xlim(-0.03, 1.03)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)

    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg")
    return f"data:image/svg+xml;base64,{b64encode(drawn.getvalue()).decode()}"


def _plotted(rate: float | None) -> float:
    """Matplotlib draws no point for NaN."""
    if rate is None:
        return nan
    return rate
