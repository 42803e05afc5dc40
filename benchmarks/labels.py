"""Upgrades with random labels of every class, beside plain classifiers on those labels alone.

python -m benchmarks.labels --data_dir=data
"""

import functools
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.real_tasks import TASKS, RealTask

_METHODS = {"nearest mean": "nearest_mean", "ridge": "ridge", "cidatf": "cida"}
_COUNTS = {"5": "@each=5", "15": "@each=15", "all": ""}


def _scores(
    records: harness.Records, task: RealTask, selector: str, seed: int, folder: Path
) -> list[float]:
    """The mean accuracy over classes on a held-out 30%: with no adaptation, and by each method."""
    target, test = (f"{task.target}@part={part}" for part in ("0:70", "70:100"))
    data, model = {"target": target, "shots": target + selector}, task.source_model(records)
    tests = [
        records.upgrade(model, folder / m, seed, method=m, test=test, **data).metrics["test"]
        for m in _METHODS.values()
    ]
    return [
        scores["all_class_mean"] for scores in (tests[0]["before"], *(t["after"] for t in tests))
    ]


def main() -> None:
    options = harness.arguments(__doc__, list(TASKS)[:8], range(501, 506))
    records = harness.Records(options, "labels")
    harness.print_header("labels a class", "method", *options.tasks, "mean")
    for count, selector in _COUNTS.items():
        scores = np.zeros((1 + len(_METHODS), len(options.tasks), len(options.seeds)))
        for task, draw in np.ndindex(scores.shape[1:]):
            name, seed = options.tasks[task], options.seeds[draw]
            work = functools.partial(_scores, records, TASKS[name], selector, seed)
            scores[:, task, draw] = records.measured(f"{name}_{count}_{seed}", work)
        for method, rows in zip(("no adaptation", *_METHODS), scores, strict=True):
            harness.print_row(count, method, *map(harness.spread, [*rows, rows.mean(axis=0)]))


if __name__ == "__main__":
    main()
