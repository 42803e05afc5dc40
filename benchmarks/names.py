"""SigLIP with names that mislead, and with nothing but names. The mean accuracy over classes.

python -m benchmarks.names --data_dir=data
"""

import functools
from pathlib import Path
from typing import Any

import numpy as np

import cidatf
from benchmarks import harness
from benchmarks.office_runs import NEW, SHARED
from benchmarks.real_tasks import TASKS, RealTask
from cidatf.data.descriptions import in_words
from cidatf.data.readers import read

_TASKS = {name: TASKS[name] for name in ("waste 1", "waste 2", "sketch", "cartoon")}
_TASKS["A→W"] = RealTask("A→W", "office31/amazon", "office31/webcam", SHARED, NEW)
_NO_LABELS = "names, with no source and no shot"
_ROWS = "no names", "meaningless names", "shuffled names", _NO_LABELS


def _score(records: harness.Records, task: RealTask, row: str, seed: int, folder: Path) -> float:
    names = [*task.shared_classes, *task.new_classes]
    if row == _NO_LABELS:
        images = read("target", task.target, labeled=True, data_dir=records.data_dir).only(names)
        data: dict[str, Any] = {
            "target": list(images.ids),
            "test": (list(images.ids), images.labels),
        }
        data["descriptions"] = dict.fromkeys(names, "")
        run = cidatf.upgrade(output_dir=folder, seed=seed, **data, **records.options)
        return run.metrics["test"]["after"]["all_class_mean"]
    data = {"target": task.target, "new_classes": task.new_classes}
    texts = {
        "meaningless names": [f"c{n}" for n in range(len(names))],
        "shuffled names": list(map(in_words, np.random.default_rng(seed).permutation(names))),
    }
    if row in texts:
        data["descriptions"] = dict(zip(names, texts[row], strict=True))
    else:
        data["without"] = "names"
    run = records.upgrade(task.source_model(records), folder, seed, **data)
    return run.metrics["test"]["after"]["all_class_mean"]


def main() -> None:
    options = harness.arguments(__doc__, _TASKS, range(511, 514))
    records = harness.Records(options, "names")
    harness.print_header("", *options.tasks, "mean")
    for row in _ROWS:
        scores = np.zeros((len(options.tasks), len(options.seeds)))
        for task, draw in np.ndindex(scores.shape):
            name, seed = options.tasks[task], options.seeds[draw]
            work = functools.partial(_score, records, _TASKS[name], row, seed)
            scores[task, draw] = records.measured(f"{name}_{row}_{seed}", work)
        harness.print_row(row, *map(harness.spread, [*scores, scores.mean(axis=0)]))


if __name__ == "__main__":
    main()
