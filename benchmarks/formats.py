"""How often each export format, called as its README says, gives the label that `predict` gives.

python -m benchmarks.formats --data_dir=data
"""

import contextlib
import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

import cidatf
from benchmarks import harness
from cidatf.config.values import FORMATS
from cidatf.data.readers import read
from cidatf.runtime import start_tensorflow

_BATCH = 8
# A source, other images and how many of them.
_TASKS = {
    "small": ("signs/light1_bright", "signs/light3_dim", 1000),
    "siglip": ("waste/trashnet@each=12", "waste/web", 200),
}


def _answers(export: Path, paths: list[Path]) -> np.ndarray:
    (code,) = re.findall(r"```python\n(.*?)```", (export / "README.md").read_text(), re.DOTALL)
    preparing, calling = code.partition("with open")[0].split(
        'pixels = np.stack([prepare("photo.jpg")])'
    )
    loading, _, calling = calling.strip().rpartition("\n")
    names: dict[str, Any] = {}
    with contextlib.chdir(export):
        exec(preparing + loading, names)
        batches = []
        for start in range(0, len(paths), _BATCH):
            names["pixels"] = np.stack([*map(names["prepare"], paths[start : start + _BATCH])])
            exec(calling, names)
            batches.append(names["outputs"]["probabilities"])
    return np.concatenate(batches)


def _measure(records: harness.Records, backbone: str, folder: Path) -> list[str]:
    source, others, count = _TASKS[backbone]
    run = cidatf.train(source, folder / "run", backbone=backbone, **records.options)
    place = f"{others}@sample={count}"
    paths = [*read("images", place, labeled=False, data_dir=records.data_dir).images]
    expected, cells = cidatf.predict(run, paths).probabilities, []
    for kind in FORMATS[1:]:
        (export,) = cidatf.export(run, export_dir=folder / "exports", format=kind, force=True)
        found = _answers(export, paths)
        same = np.sum(found.argmax(axis=1) == expected.argmax(axis=1))
        cells.append(f"{same:,} of {len(paths):,}; {np.abs(found - expected).max():.3f}")
    return cells


def main() -> None:
    options = harness.arguments(__doc__, _TASKS)
    start_tensorflow()
    records = harness.Records(options, "formats")
    harness.print_header("network", *FORMATS[1:])
    for name in options.tasks:
        harness.print_row(name, *records.measured(name, functools.partial(_measure, records, name)))


if __name__ == "__main__":
    main()
