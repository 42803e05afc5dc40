"""What a source's held-out accuracy says, with and without a column `group`, on traffic signs.

Each track shows one sign five times. The truth is the accuracy on a third of the tracks, which
neither model sees.
"""

import csv
from pathlib import Path

import numpy as np

import cidatf
from benchmarks import harness
from cidatf.data.readers import read
from cidatf.runtime import start_tensorflow

_TASKS = {"bright": "signs/light1_bright", "dark": "signs/light4_dark"}


def _accuracies(records: harness.Records, place: str, seed: int, folder: Path) -> list[float]:
    domain = read("images", place, labeled=True, data_dir=records.data_dir)
    rows = [
        (path, path.parent.name, f"{path.parent.name} {path.stem.split('_')[0]}")
        for path in domain.images
    ]
    tracks = np.random.default_rng(seed).permutation(sorted({row[2] for row in rows}))
    is_tested = np.isin([row[2] for row in rows], tracks[::3])
    test, found = domain.take(is_tested), []
    folder.mkdir(exist_ok=True)
    for width in (2, 3):
        with (source := folder / f"{width}.csv").open("w", newline="") as file:
            trained = (row for row, left in zip(rows, is_tested, strict=True) if not left)
            csv.writer(file).writerows(
                row[:width] for row in [("path", "label", "group"), *trained]
            )
        run = cidatf.train(source, folder / str(width), seed=seed, **records.options)
        given = cidatf.predict(run, [*test.images], force=True).labels
        found += [run.metrics["source"]["held_out_accuracy"], float(np.mean(given == test.labels))]
    return found


def main() -> None:
    options = harness.arguments(__doc__, _TASKS, [601, 602, 603])
    start_tensorflow()
    records = harness.Records(options, "groups")
    harness.print_header("", "no groups: it says", "the truth", "by track: it says", "the truth")
    for task in options.tasks:
        runs = records.of_seeds(task, options.seeds, _accuracies, _TASKS[task])
        harness.print_row(task, *map(harness.spread, zip(*runs, strict=True)))


if __name__ == "__main__":
    main()
