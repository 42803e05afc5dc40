"""Upgrades with random labels of every class, beside a ridge regression on those labels alone.

python -m benchmarks.labels --data_dir=data
"""

import functools
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.real_tasks import TASKS, RealTask

_COUNTS = {"1": "@each=1", "5": "@each=5", "15": "@each=15", "all": ""}


def _scores(
    records: harness.Records, task: RealTask, selector: str, seed: int, folder: Path
) -> list[float]:
    """The mean accuracy over classes on a held-out 30%: of cidatf, and of the regression."""
    target, test = (f"{task.target}@part={part}" for part in ("0:70", "70:100"))
    data, model = {"target": target, "shots": target + selector}, task.source_model(records)
    runs = (
        records.upgrade(model, folder / method, seed, method=method, test=test, **data)
        for method in ("cida", "ridge")
    )
    return [run.metrics["test"]["after"]["all_class_mean"] for run in runs]


def main() -> None:
    options = harness.arguments(__doc__, list(TASKS)[:4], range(301, 306))
    records = harness.Records(options, "labels")
    harness.print_header("labels a class", "method", *options.tasks, "mean")
    for count, selector in _COUNTS.items():
        scores = np.zeros((2, len(options.tasks), len(options.seeds)))
        for task, draw in np.ndindex(scores.shape[1:]):
            name, seed = options.tasks[task], options.seeds[draw]
            work = functools.partial(_scores, records, TASKS[name], selector, seed)
            scores[:, task, draw] = records.measured(f"{name}_{count}_{seed}", work)
        for method, rows in zip(("cidatf", "ridge"), scores, strict=True):
            harness.print_row(count, method, *map(harness.spread, [*rows, rows.mean(axis=0)]))


if __name__ == "__main__":
    main()
