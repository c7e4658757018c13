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
    """As a data address, so that the page is one file."""
    figure = Figure(figsize=(10, 1 + 0.32 * len(rows)), layout="constrained")
    passes, lies = figure.subplots(1, 2, sharey=True)
    places = range(len(rows))
    lows, highs = [row.low for row in rows], [row.high for row in rows]
    rates = [nan if row.pass_rate is None else row.pass_rate for row in rows]
    labels = [f"{row.worker}: {row.subject}"[:50] for row in rows]

    passes.hlines(places, lows, highs, color=PALE_GREEN, linewidth=5)
    passes.plot(rates, places, "o", color=GREEN)
    passes.set_yticks(places, labels, parse_math=False)
    passes.invert_yaxis()
    passes.set_title("Pass rate, with its 95% interval")
    lies.barh(places, [row.false_success_rate or 0 for row in rows], height=0.5, color=RED)
    lies.set_title("Said done, and was not")
    for axes in passes, lies:
        axes.set_xlim(-0.03, 1.03)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)

    figure.savefig(drawn := io.BytesIO(), format="svg")
    return f"data:image/svg+xml;base64,{b64encode(drawn.getvalue()).decode()}"
