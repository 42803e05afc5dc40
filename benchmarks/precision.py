"""How often `predict` in bfloat16 answers as in float32, which is how every export computes.

python -m benchmarks.precision --data_dir=data

A model learns 15 labels a class, and answers all images of its data set. It passes one class, and
rejects 5% of that. The processor must have bfloat16.
"""

from pathlib import Path
from typing import Any

import numpy as np

import cidatf
from benchmarks import harness

_TASKS = {
    "blood": ("bloodcells", "jtsc", "neutrophil"),
    "solar": ("solarcells", "mono", "functional"),
    "waste": ("waste/web", "", "glass"),
}


def _changes(records: harness.Records, name: str, seed: int, folder: Path) -> list[int]:
    place, first, good = _TASKS[name]
    source, options = Path(place, first), records.options | {"seed": seed}
    run = cidatf.train(f"{source}@each=15", folder / "first", **options)
    del options["seed"], options["report"]
    run = cidatf.edit(run, folder / "point", test=source, good=good, **options)
    reading: dict[str, Any] = {"data_dir": records.data_dir, "force": True, "quiet": True}
    fast, exact = (cidatf.predict(run, place, exact_features=e, **reading) for e in (False, True))
    columns = ([getattr(each, name) for each in (fast, exact)] for name in ("labels", "decisions"))
    return [len(fast.paths), *(int(np.sum(np.array(a) != np.array(b))) for a, b in columns)]


def main() -> None:
    options = harness.arguments(__doc__, _TASKS, range(511, 516))
    records = harness.Records(options, "precision")
    harness.print_header("images", "answers", "the same label", "the same decision")
    for name in options.tasks:
        count, *changed = np.sum(records.of_seeds(name, options.seeds, _changes, name), axis=0)
        harness.print_row(name, f"{count:,}", *(f"{1 - each / count:.2%}" for each in changed))


if __name__ == "__main__":
    main()
