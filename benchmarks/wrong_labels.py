"""The share of flipped labels that `review --check` lists in its first 15%, beside cleanlab.

PEER_PYTHON=peers/bin/python python -m benchmarks.wrong_labels --data_dir=data
"""

import csv
import subprocess
from pathlib import Path

import numpy as np

import cidatf
from benchmarks import harness
from cidatf.commands.label_check import features_of
from cidatf.config.using import ReviewConfig
from cidatf.data.domain import objects
from cidatf.data.readers import read
from cidatf.runtime import start_tensorflow

_TASKS = {
    "waste": "waste/web",
    "steel, neu": "steel/neu",
    "steel, xsdd": "steel/xsdd",
    "PACS, sketch": "pacs/sketch",
    "solar, mono": "solarcells/mono",
}
_FLIPPED, _LISTED = 0.1, 0.15


def _found(records: harness.Records, place: str, seed: int, folder: Path) -> list[float]:
    domain, rng = (
        read("images", place, labeled=True, data_dir=records.data_dir),
        np.random.default_rng(seed),
    )
    names, count = domain.class_names(), len(domain)
    flipped, labels = rng.permutation(count)[: round(_FLIPPED * count)], domain.positions(names)
    labels[flipped] = (labels[flipped] + rng.integers(1, len(names), len(flipped))) % len(names)
    given, first = ([*domain.images], objects(names)[labels]), round(_LISTED * count)
    with cidatf.review(None, given, folder, check=True, quiet=True).open(
        encoding="utf-8-sig"
    ) as file:
        own = [row["path"] for row in csv.DictReader(file)][:first]
    config = ReviewConfig(images=given, output_dir=folder, check=True, quiet=True)
    _, prepared = features_of(config, None, read("images", given, labeled=True))
    np.savez(job := folder / "features.npz", features=prepared.images, labels=labels)
    theirs = subprocess.check_output([*harness.peer("cleanlab_peer"), job]).split()[-count:][:first]
    found = np.isin(domain.ids[flipped], own), np.isin(flipped, [*map(int, theirs)])
    return [float(each.mean()) for each in found]


def main() -> None:
    options = harness.arguments(__doc__, _TASKS, [601, 602, 603])
    start_tensorflow()
    records = harness.Records(options, "wrong_labels")
    harness.print_header("", "cidatf", "cleanlab")
    for task in options.tasks:
        runs = records.of_seeds(task, options.seeds, _found, _TASKS[task])
        harness.print_row(task, *map(harness.spread, zip(*runs, strict=True)))


if __name__ == "__main__":
    main()
