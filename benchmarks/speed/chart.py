"""Pages per second as a bar chart, with one subplot per case."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .crawlers import FETCH_ONLY, OURS
from .processes import BenchmarkError

COLORS = {OURS.name: "#0969da", FETCH_ONLY.name: "#d0d7de"}
PEER_COLOR = "#8c959f"
# Text elements instead of paths, and stable ids, so the file is small and diffs well.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 9}


def draw_chart(rates: dict[str, dict[str, float]], path: Path) -> None:
    if not rates:
        raise BenchmarkError("--chart needs a case that compares crawlers, such as https")
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(6.4, 1.25 * len(rates)), layout="constrained")
        all_axes = figure.subplots(len(rates), squeeze=False).flat
        for axes, (case, rates_by_crawler) in zip(all_axes, rates.items(), strict=True):
            colors = [COLORS.get(name, PEER_COLOR) for name in rates_by_crawler]
            bars = axes.barh(list(rates_by_crawler), list(rates_by_crawler.values()), color=colors)
            axes.bar_label(bars, fmt="{:,.0f}", padding=4)
            axes.set_title(f"{case}: pages/s", loc="left", fontweight="bold", fontsize=9)
            axes.set_xticks([])
            axes.margins(x=0.1)
            axes.invert_yaxis()
            axes.tick_params(left=False)
            axes.spines[:].set_visible(False)
        figure.savefig(path, metadata={"Date": None})
