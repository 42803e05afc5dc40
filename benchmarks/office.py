"""CIDA on Office-31 and F2L on Office-Caltech, as Markdown tables.

python -m benchmarks.office --data_dir=data
"""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import cidatf
from benchmarks import harness
from benchmarks.office_runs import (
    NEW,
    OTHERS,
    SHARED,
    TASKS,
    Office,
    as_list,
    task_name,
)
from cidatf.runtime import start_tensorflow

Scores = tuple[float, float]
_SIDE_SEEDS = 3


def _row(name: str, seeds: list[int], score: Callable[[str, str, int], Scores]) -> None:
    """ALL/PRIV of each task. The spread is that of the draws' means over the tasks."""
    table = np.array([[score(*task, seed) for task in TASKS] for seed in seeds])
    cells = ["/".join(harness.spread([v]) for v in task) for task in table.mean(axis=0)]
    to_amazon = table[:, [target == "amazon" for _, target in TASKS]]
    means = (" / ".join(map(harness.spread, part.mean(axis=1).T)) for part in (table, to_amazon))
    harness.print_row(name, len(seeds), *cells, *means)


def _of(metrics: dict[str, Any], moment: str = "after") -> Scores:
    return metrics["test"][moment]["all"], metrics["test"][moment]["private"]


def _six_tasks(options: argparse.Namespace, backbone: str) -> None:
    office = Office(options, backbone)

    @functools.cache
    def centred(domain: str, classes: tuple[str, ...]) -> tuple[Any, np.ndarray]:
        images = office.images(domain, list(classes))
        features = office.features(images, office.source(domain))
        return images, features - features.mean(axis=0)

    def nearest_mean(source: str, target: str, seed: int) -> Scores:
        """Each domain is centred; a new class's mean is the same shot that `tuned` got."""
        old, known = centred(source, tuple(SHARED))
        new, points = centred(target, (*SHARED, *NEW))
        is_shot = np.isin(new.ids, office.draw(source, target, seed)["shots"])
        means = np.vstack(
            [*(known[old.labels == name].mean(0) for name in SHARED), points[is_shot]]
        )
        nearest = (points @ means.T / np.linalg.norm(means, axis=1)).argmax(axis=1)
        right = np.array([*SHARED, *new.labels[is_shot]])[nearest] == new.labels
        return right[~is_shot].mean(), right[~is_shot & np.isin(new.labels, NEW)].mean()

    _row(f"{backbone}, `tuned`", options.seeds, lambda *draw: _of(office.draw(*draw)))
    _row(f"{backbone}, nearest mean", options.seeds, nearest_mean)
    _row(f"{backbone}, no adaptation", options.seeds, lambda *d: _of(office.draw(*d), "before"))


def _paper(options: argparse.Namespace) -> None:
    office = Office(options, "resnet50", "paper")
    _row("resnet50, `paper`", options.seeds[:_SIDE_SEEDS], lambda *draw: _of(office.draw(*draw)))


def _held_out(options: argparse.Namespace) -> None:
    office = Office(options, "dinov2")

    def score(source: str, target: str, seed: int) -> Scores:
        """With the standard draw's shots, so that only the held-out images differ."""
        shots = office.draw(source, target, seed)["shots"]
        images = office.images(target, SHARED + NEW)
        is_shot = np.isin(images.ids, shots)
        held = (np.random.default_rng(seed).permutation(len(images)) % 5 == 0) & ~is_shot

        def work(folder: Path) -> Scores:
            parts = {"target": ~held, "shots": is_shot, "test": held}
            lists = {
                flag: as_list(folder / f"{flag}.csv", images.ids[rows], images.take(rows).labels)
                for flag, rows in parts.items()
            }
            return _of(office.upgrade(office.source(source), folder / "run", seed, **lists))

        return office.measured(f"held_out_{source}_{target}_{seed}", work)

    seeds = options.seeds[:_SIDE_SEEDS]
    _row("dinov2, `tuned`, a held-out fifth", seeds, score)
    _row("dinov2, `tuned`, the same draws in full", seeds, lambda *draw: _of(office.draw(*draw)))


def _two_steps(options: argparse.Namespace) -> None:
    office = Office(options, "dinov2")

    def work(folder: Path, seed: int) -> list[float]:
        first, second = folder / "first", folder / "second"
        to_dslr = {"target": "office31/dslr", "new_classes": OTHERS}
        shots = office.upgrade(office.source("amazon"), first, seed, **to_dslr)["shots"]
        last = office.upgrade(first, second, seed, target="office31/webcam", new_classes=NEW)
        dslr = office.images("dslr", SHARED + OTHERS)
        dslr = dslr.take(~np.isin(dslr.ids, shots))
        test = as_list(folder / "dslr.csv", dslr.ids, dslr.labels)
        scores = cidatf.evaluate(second, test, quiet=True)
        return [scores["parent"]["accuracy"], scores["model"]["accuracy"], *_of(last)]

    runs = [
        office.measured(f"two_steps_{seed}", functools.partial(work, seed=seed))
        for seed in options.seeds[:5]
    ]
    harness.print_header("draws", "DSLR after step 1", "after step 2", "Webcam ALL", "PRIV")
    harness.print_row(len(runs), *map(harness.spread, np.transpose(runs)))


def _office_caltech(options: argparse.Namespace) -> None:
    flags = [f"--flagfile={harness.CONFIGS}/office_caltech.cfg", f"--data_dir={options.data_dir}"]
    runs = [
        harness.run("f2l", options.output_dir / f"caltech_{seed}", [*flags, f"--seed={seed}"])
        for seed in options.seeds[:_SIDE_SEEDS]
    ]
    results = [run["test"]["generalist"] for run in runs]
    harness.print_header("APA", "AHA", "ALA", "ALA of source_only", "cost")
    harness.print_row(
        *(harness.spread([result[name] for result in results]) for name in ("APA", "AHA", "ALA")),
        harness.spread([np.mean(result["matrix"][0]) for result in results]),
        harness.cost(runs),
    )


def main() -> None:
    rows: dict[str, Callable[[argparse.Namespace], None]] = {
        name: functools.partial(_six_tasks, backbone=name)
        for name in ("dinov2", "resnet50", "resnet18")
    }
    rows |= {"paper": _paper, "held_out": _held_out}
    tables = {"two_steps": _two_steps, "office_caltech": _office_caltech}
    options = harness.arguments(__doc__, rows | tables, list(range(201, 211)))
    start_tensorflow()
    if set(rows) & set(options.tasks):
        harness.print_header("", "draws", *(task_name(*t) for t in TASKS), "mean", "to Amazon")
    for name, measure in (rows | tables).items():
        if name in options.tasks:
            measure(options)


if __name__ == "__main__":
    main()
