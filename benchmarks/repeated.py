"""Twenty upgrades in a row, each on other images of one domain.

python -m benchmarks.repeated --data_dir=data
"""

import functools
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.real_tasks import TASKS, RealTask
from cidatf.data.readers import read

_UPGRADES, _IMAGES = 20, 200


def _scores(records: harness.Records, task: RealTask, seed: int, folder: Path) -> list[float]:
    """Accuracy on a held-out 30% after the first and the last; then the ratio of sizes."""
    pool, test = (f"{task.target}@part={part}" for part in ("0:70", "70:100"))
    data = {"target": pool, "new_classes": task.new_classes, "test": test}
    runs = [records.upgrade(task.source_model(records), folder / "0", seed, **data)]
    paths = read("images", pool, labeled=False, data_dir=records.data_dir, seed=seed).ids
    for step in range(1, _UPGRADES):
        target = list(np.random.default_rng([seed, step]).permutation(paths)[:_IMAGES])
        runs.append(records.upgrade(runs[-1], folder / str(step), seed, target=target, test=test))
    ends = runs[0], runs[-1]
    # The backbone, which never changes, would hide any growth.
    sizes = [sum(f.stat().st_size for f in run.output_dir.glob("model/*.npz")) for run in ends]
    accuracies = [run.metrics["test"]["after"]["all"] for run in ends]
    return [*accuracies, sizes[1] / sizes[0]]


def main() -> None:
    options = harness.arguments(__doc__, ["cartoon", "waste 2"], range(501, 504))
    records = harness.Records(options, "repeated")
    harness.print_header("task", "after 1", f"after {_UPGRADES}", "size, %")
    for name in options.tasks:
        runs = [
            records.measured(f"{name}_{s}", functools.partial(_scores, records, TASKS[name], s))
            for s in options.seeds
        ]
        harness.print_row(name, *map(harness.spread, np.transpose(runs)))


if __name__ == "__main__":
    main()
