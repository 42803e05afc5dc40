"""A benchmark's results, as Markdown and CSV."""

import csv
import dataclasses
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cidatf.config.learning import RunConfig
from cidatf.data.lists import as_cell

Scores = Mapping[str, float | None]


@dataclasses.dataclass(frozen=True)
class Entry:
    """One finished run. Its scores are fractions.

    Attributes:
        label: The method's name, marked if it trains on target labels.
        sees: What it has beyond the model, the unlabeled target and the shots.
        failure: Why training stopped, if it did. Such a run has no scores.
    """

    task: str
    method: str
    label: str
    seed: int
    sees: str
    config: RunConfig
    scores: Scores = dataclasses.field(default_factory=dict)
    unadapted: Scores = dataclasses.field(default_factory=dict)
    matrices: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    shots: Sequence[str] = ()
    seconds: float | None = None
    verdict: str | None = None
    failure: str | None = None


@dataclasses.dataclass(frozen=True)
class Results:
    """`published` holds a paper's percentages by method and task, in the order of `scores`."""

    tasks: Sequence[str]
    methods: Sequence[str]
    scores: Sequence[str]
    entries: Sequence[Entry]
    published: Mapping[str, Mapping[str, Sequence[float]]]

    def of(self, method: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.method == method]

    @property
    def measured_tasks(self) -> list[str]:
        return [task for task in self.tasks if any(e.task == task for e in self.entries)]

    def percents(self, method: str, tasks: Sequence[str], kind: str = "scores") -> np.ndarray:
        """(seeds, scores): the mean over the tasks, for each seed that has a score on all."""
        runs = {(e.seed, e.task): getattr(e, kind) for e in self.of(method) if not e.failure}
        seeds = [s for s in {seed for seed, _ in runs} if all((s, task) in runs for task in tasks)]
        values = [[[runs[s, task][n] for n in self.scores] for task in tasks] for s in seeds]
        shape = len(seeds), len(tasks), len(self.scores)
        return 100 * np.array(values, float).reshape(shape).mean(axis=1)

    def in_paper(self, method: str, tasks: Sequence[str]) -> np.ndarray:
        """(scores,): the mean over the tasks, or NaN."""
        figures, none = self.published.get(method, {}), [np.nan] * len(self.scores)
        return np.mean([figures.get(task, none) for task in tasks], axis=0)


def spread(percents: Sequence[float] | np.ndarray) -> str:
    """Mean ± sample standard deviation, unless all are equal."""
    if not len(percents) or np.isnan(percents).any():
        return "–"
    deviation = f" ± {np.std(percents, ddof=1):.1f}" if np.ptp(percents) else ""
    return f"{round(float(np.mean(percents)), 1) + 0.0:.1f}{deviation}"


def in_brief(entry: Entry, scores: Sequence[str]) -> str:
    if entry.failure:
        return entry.failure
    values = 100 * np.array([entry.scores[name] for name in scores], float)
    shown = (f"{name} {spread([value])}" for name, value in zip(scores, values, strict=True))
    return f"{', '.join(shown)} in {entry.seconds:.0f} s"


def markdown(results: Results, lacking: Sequence[str]) -> str:
    """A row for each method. One task gets a column for each score, and several get one each."""
    tasks = results.measured_tasks
    columns = [(task, [task]) for task in tasks] + [("mean", tasks)] * (len(tasks) > 1)

    def cells(method: str, kind: str) -> list[str]:
        shown = []
        for _, part in columns:
            ours = [spread(column) for column in results.percents(method, part, kind).T]
            theirs = [spread([value]) for value in results.in_paper(method, part)]
            groups = (
                [slice(i, i + 1) for i in range(len(ours))] if len(tasks) == 1 else [slice(None)]
            )
            for group in groups:
                is_quoted = kind == "scores" and set(theirs[group]) != {"–"}
                shown.append(
                    " / ".join(ours[group]) + f" ({' / '.join(theirs[group])})" * is_quoted
                )
        return shown

    methods = [method for method in results.methods if results.of(method)]
    titles = results.scores if len(tasks) == 1 else [_text(title) for title, _ in columns]
    table = [["method", "also sees", "seeds", *titles, "time"]]
    for method in methods[:1]:
        seeds = _seeds(results.of(method))
        table.append(["no adaptation", "", seeds, *cells(method, "unadapted"), ""])
    for method in methods:
        entries = results.of(method)
        times = [entry.seconds for entry in entries if entry.seconds]
        about = [_text(entries[0].label), entries[0].sees, _seeds(entries)]
        table.append(
            [*about, *cells(method, "scores"), f"{np.mean(times):.0f} s" if times else "–"]
        )
    if not any(row[1] for row in table[1:]):
        table = [[row[0], *row[2:]] for row in table]
    table.insert(1, ["---"] * len(table[0]))
    lines = [f"| {' | '.join(row)} |" for row in table]
    return "\n".join([*lines, "", " ".join(_notes(results, lacking)), ""])


def _seeds(entries: Sequence[Entry]) -> str:
    tasks = [entry.task for entry in entries if not entry.failure]
    counts = sorted({tasks.count(entry.task) for entry in entries})
    return str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"


def _notes(results: Results, lacking: Sequence[str]) -> list[str]:
    tasks = results.measured_tasks
    seeds = ", ".join(map(str, sorted({entry.seed for entry in results.entries})))
    subject = _text(tasks[0]) if len(tasks) == 1 else " / ".join(results.scores)
    notes = [f"{subject}, in percent; seeds {seeds}."]
    if results.published:
        notes.append("In brackets: as published.")
    if lacking:
        notes.append(f"No data for {_text(', '.join(lacking))}.")
    if unrun := [method for method in results.methods if not results.of(method)]:
        notes.append(f"Not run: {_text(', '.join(unrun))}.")
    failed = (f"{e.label} on {e.task}, seed {e.seed}" for e in results.entries if e.failure)
    return notes + [f"Diverged, and left out: {_text(run)}." for run in failed]


def _text(name: str) -> str:
    """Users' names stay text in Markdown."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(name.split()))


def rows(results: Results) -> list[dict[str, Any]]:
    """One for each run, with every score as a fraction."""
    names = list(dict.fromkeys(name for entry in results.entries for name in entry.scores))
    table = []
    for entry in results.entries:
        paper = results.in_paper(entry.method, [entry.task]) / 100
        table.append(
            {"task": entry.task, "method": entry.label, "seed": entry.seed, "also_sees": entry.sees}
            | {name: entry.scores.get(name) for name in names}
            | {f"{name}_unadapted": entry.unadapted.get(name) for name in names}
            | {
                f"{name}_published": None if np.isnan(value) else float(value)
                for name, value in zip(results.scores, paper, strict=True)
            }
            | {"seconds": entry.seconds, "verdict": entry.verdict, "failure": entry.failure}
        )
    return table


def csv_text(results: Results) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return as_cell(value)
        return round(value, 4) if isinstance(value, float) else value

    table, text = rows(results), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([*map(list, table[:1]), *(map(cell, row.values()) for row in table)])
    return text.getvalue()
