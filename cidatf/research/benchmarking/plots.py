"""A benchmark's plots. Those of sequences are F2L's Figures 2, 3 and 9."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from cidatf.config.learning import FollowConfig
from cidatf.recipes import MEMORY_SIZE, STORE
from cidatf.research.plotting import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure
from cidatf.research.benchmarking.tables import Entry, Results

# Matplotlib would read a user's $ as a formula.
_PLAIN: dict[str, Any] = {"parse_math": False}


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    scored = [entry for entry in results.entries if not entry.failure]
    if scored:
        yield "scores", _bars(results)
    sequences = {
        task: [runs for m in results.methods if (runs := _runs(scored, task, m))]
        for task in results.tasks
    }
    if sequences := {task: methods for task, methods in sequences.items() if methods}:
        yield "matrices", _matrices(sequences)
        yield "trade_off", _trade_off(sequences)
        if len({_config([entry]).memory_size for entry in scored}) > 1:
            yield "memory", _memory(sequences)


Sequences = dict[str, list[list[Entry]]]


def _runs(entries: list[Entry], task: str, method: str) -> list[Entry]:
    return [e for e in entries if (e.task, e.method) == (task, method) and e.matrices]


def _config(runs: list[Entry]) -> FollowConfig:
    assert isinstance(runs[0].config, FollowConfig)
    return runs[0].config


def _mean(runs: list[Entry], score: str) -> float:
    return 100 * float(np.array([run.scores[score] for run in runs], float).mean())


def _bars(results: Results) -> Figure:
    """Each score's mean over the tasks, with its spread over the seeds."""
    tasks = results.measured_tasks
    methods = [method for method in results.methods if len(results.percents(method, tasks))]
    figure = new_figure(
        (3.5 + 2.6 * len(results.scores), 1.2 + 0.3 * len(methods)), layout="constrained"
    )
    panels = figure.subplots(1, len(results.scores), sharey=True, squeeze=False)[0]
    places = -np.arange(len(methods))
    for index, (score, axes) in enumerate(zip(results.scores, panels, strict=True)):
        values = [results.percents(method, tasks)[:, index] for method in methods]
        spreads = [each.std(ddof=1) if len(each) > 1 else 0 for each in values]
        axes.barh(places, [each.mean() for each in values], xerr=spreads, color="#7aa6d0")
        papers = [results.in_paper(method, tasks)[index] for method in methods]
        if np.isfinite(papers).any():
            axes.plot(papers, places, "D", color="#c0392b")
            axes.set_xlabel("%; diamonds: as published")
        for method in methods[:1]:
            unadapted = results.percents(method, tasks, "unadapted")[:, index].mean()
            axes.axvline(unadapted, color="grey", linestyle=":")
        axes.set_title(score)
    panels[0].set_yticks(places, [results.of(method)[0].label for method in methods], **_PLAIN)
    figure.supxlabel("dotted: no adaptation", fontsize="medium")
    return figure


def _matrices(sequences: Sequences) -> Figure:
    """Accuracy on each domain (columns) after each step (rows)."""
    panels = []
    for task, methods in sequences.items():
        for runs in methods:
            title = f"{task}\n" * (len(sequences) > 1) + runs[0].label
            for role in ("specialist", "generalist")[_config(runs).method != "f2l" :]:
                matrix = np.array([run.matrices[role] for run in runs], float).mean(axis=0)
                panels.append((title + f": {role}" * (_config(runs).method == "f2l"), matrix))
    across = min(4, len(panels))
    down = -(-len(panels) // across)
    figure = new_figure((2.9 * across, 2.9 * down), layout="constrained")
    for index, (title, matrix) in enumerate(panels, start=1):
        axes, steps = figure.add_subplot(down, across, index), range(len(matrix))
        axes.imshow(matrix, vmin=0, vmax=1, cmap="Blues")
        for (row, column), value in np.ndenumerate(matrix):
            ink = "white" if value > 0.6 else "black"
            text = "" if np.isnan(value) else f"{100 * value:.0f}"
            axes.text(column, row, text, ha="center", va="center", color=ink, size=8)
        axes.set_xticks(steps, [f"D{step}" for step in steps], size=8)
        axes.set_yticks(steps, [f"M{step}" for step in steps], size=8)
        axes.set_title(title, size=9, **_PLAIN)
    return figure


def _panels(sequences: Sequences, **labels: str) -> tuple[Figure, list[Any]]:
    figure = new_figure((6.5 * len(sequences), 4.2), layout="constrained")
    panels = list(figure.subplots(1, len(sequences), squeeze=False)[0])
    for task, axes in zip(sequences, panels, strict=True):
        axes.set(**labels)
        axes.set_title(task, **_PLAIN)
    return figure, panels


def _legend(axes: Any) -> None:
    for text in axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8).get_texts():
        text.set(**_PLAIN)


def _trade_off(sequences: Sequences) -> Figure:
    figure, panels = _panels(sequences, xlabel="plasticity (APA, %)", ylabel="stability (AHA, %)")
    for axes, methods in zip(panels, sequences.values(), strict=True):
        bobu = [runs for runs in methods if _config(runs).method == "bobu"]
        bobu.sort(key=lambda runs: _config(runs).bobu_lambda)
        if len({_config(runs).bobu_lambda for runs in bobu}) == len(bobu):
            axes.plot(*([_mean(runs, s) for runs in bobu] for s in ("APA", "AHA")), color="silver")
        for runs in methods:
            marker = {"f2l": "*", "bobu": "o"}.get(_config(runs).method, "s")
            axes.plot(_mean(runs, "APA"), _mean(runs, "AHA"), marker, ms=9, label=runs[0].label)
        _legend(axes)
    return figure


def _memory(sequences: Sequences) -> Figure:
    """A line joins the methods that differ only in the size of their memory."""
    figure, panels = _panels(sequences, xlabel="memory for each domain", ylabel="AHA, %")
    for axes, methods in zip(panels, sequences.values(), strict=True):
        lines: dict[str, list[tuple[int, float]]] = {}
        names = {}
        for runs in methods:
            config = _config(runs)
            key = str(
                {**vars(config), "memory_size": 0, "output_dir": "", "examples_dir": "", "seed": 0}
            )
            size = config.memory_size or (STORE.most_a_domain if config.uses_store else MEMORY_SIZE)
            lines.setdefault(key, []).append((size, _mean(runs, "AHA")))
            names[key] = config.method
        for key, points in lines.items():
            axes.plot(*zip(*sorted(points), strict=True), "o-", label=names[key])
        _legend(axes)
    return figure
