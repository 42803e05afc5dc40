"""Upgrades whose target is a tenth junk, with and without five examples of it as --reject.

python -m benchmarks.junk --data_dir=data
"""

import functools
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.real_tasks import TASKS, RealTask
from cidatf.data.readers import read

_JUNK = {
    "cartoon": "waste/trashnet",
    "sketch": "office31/webcam",
    "waste 2": "pacs/cartoon",
    "blood 2": "waste/web",
    "waste 1": "pacs/art_painting",
}
_EXAMPLES = 5


def _scores(records: harness.Records, task: RealTask, seed: int, folder: Path) -> list[float]:
    size = len(read("images", task.target, labeled=False, data_dir=records.data_dir))
    others = _JUNK[task.name]
    junk = {"junk": f"{others}@part=0:80@sample={size // 9}"}
    rejects = {"reject": f"{others}@part=80:100@sample={_EXAMPLES}"}
    data = {"target": task.target, "new_classes": task.new_classes}
    clean, *mixed = (
        records.upgrade(task.source_model(records), folder / str(n), seed, **data, **more).metrics
        for n, more in enumerate([{}, junk, junk | rejects])
    )
    recalls, scores = clean["test"]["after"]["by_class"], []
    for run in mixed:
        losses = [recalls[name] - value for name, value in run["test"]["after"]["by_class"].items()]
        scores += [max(losses), run["junk"]["after"]]
    return scores


def main() -> None:
    options = harness.arguments(__doc__, _JUNK, range(501, 504))
    records = harness.Records(options, "junk")
    titles = "largest loss of recall", "junk flagged"
    harness.print_header("task", "junk", *titles, *(f"{title}, with --reject" for title in titles))
    for name in options.tasks:
        work = functools.partial(_scores, records, TASKS[name])
        runs = [
            records.measured(f"{name}_{seed}", functools.partial(work, seed))
            for seed in options.seeds
        ]
        harness.print_row(name, _JUNK[name], *map(harness.spread, np.transpose(runs)))


if __name__ == "__main__":
    main()
