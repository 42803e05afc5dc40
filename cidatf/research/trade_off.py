"""The plot of a search for Bobu's λ."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cidatf.research.plotting import new_figure

Trial = Mapping[str, Any]


def plot_trade_off(trials: Sequence[Trial], best: Trial, objective: str, path: Path) -> None:
    """Stability against plasticity for each λ (F2L's Figure 3), label-free and, if known, true."""
    panels = [("Label-free", "plasticity", "stability", "neighbour agreement", "held-out memory")]
    if best["APA"] is not None and best["AHA"] is not None:
        panels.append(("With test labels (oracle)", "APA", "AHA", "APA", "AHA"))
    figure = new_figure(figsize=(5 * len(panels), 4.2), layout="constrained")
    for index, (title, x, y, x_name, y_name) in enumerate(panels, start=1):
        axes = figure.add_subplot(1, len(panels), index)
        axes.plot([trial[x] for trial in trials], [trial[y] for trial in trials], "o-")
        axes.plot(best[x], best[y], "r*", markersize=16, label=f"best by {objective}")
        for trial in trials:
            place = trial[x], trial[y]
            axes.annotate(f"λ={trial['lambda']:g}", place, (6, 6), textcoords="offset points")
        axes.set(title=title, xlabel=f"plasticity ({x_name})", ylabel=f"stability ({y_name})")
        axes.margins(0.18)
        axes.legend()
    figure.savefig(path, dpi=120)
