"""Small images under fog, noise and blur. The mean accuracy over classes.

python -m benchmarks.small_shifts --data_dir=data

A network from scratch learns half of a domain at 32 pixels, without its last class. The other half
is dulled, and is the target, with one shot of that class. Or it is blurred too, and has no labels.
"""

import contextlib
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

import cidatf
from benchmarks import harness
from benchmarks.natural_runs import first_part
from cidatf.data.preprocessing import Preprocessing
from cidatf.data.readers import read

SETS = {
    "digits": "mnist.npz@train[:2000]",
    "signs": "signs/light1_bright",
    "steel": "steel/neu",
    "blood": "bloodcells/jtsc",
    "solar": "solarcells/mono",
    "waste": "waste/trashnet",
}
_CONTRAST, _NOISE, _BLUR, _SIDE = 0.4, 20, 1, 32
_WAYS = {"fog and noise, a new class": 0, "blur too, no labels": _BLUR}
Images = tuple[np.ndarray, np.ndarray]


def halves(data_dir: Path, name: str, blur: float) -> tuple[Images, Images, str]:
    """The source, the target and its new class."""
    rng = np.random.default_rng(0)
    domain = read("images", SETS[name], labeled=True, data_dir=data_dir)
    domain = domain.take(rng.permutation(len(domain)))
    images, labels = Preprocessing(_SIDE, 3).load(domain.images), domain.required_labels()
    is_first, new = first_part(domain.ids, name, 0.5), domain.class_names()[-1]
    later = gaussian_filter(images[~is_first], (0, blur, blur, 0))
    dull = 128 + _CONTRAST * (later - 128.0) + rng.normal(0, _NOISE, later.shape)
    known = is_first & (labels != new)
    return (images[known], labels[known]), (dull.clip(0, 255).astype("u1"), labels[~is_first]), new


def _scores(
    records: harness.Records, name: str, blur: float, seed: int, folder: Path
) -> list[float]:
    source, target, new = halves(records.data_dir, name, blur)
    first, options = records.folder / "sources" / name, records.options | {"keep_examples": True}
    first.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(first):
        cidatf.train(source, "first", seed=0, **options)
    data: dict[str, Any] = {"target": target, "new_classes": [new]}
    if blur:
        known = tuple(each[target[1] != new] for each in target)
        data = {"target": known[0], "test": known}
    # Each run has a copy of the example store.
    with contextlib.chdir(shutil.copytree(first, folder, dirs_exist_ok=True)):
        run = cidatf.upgrade("first", output_dir="next", seed=seed, **data, **options)
    test = run.metrics["test"]
    return [test[moment]["all_class_mean"] for moment in ("before", "after")]


def main() -> None:
    options = harness.arguments(__doc__, SETS, range(511, 513))
    records = harness.Records(options, "small_shifts")
    harness.print_header("target", "", *options.tasks, "mean")
    for way, blur in _WAYS.items():
        scores = [
            records.of_seeds(f"{name} {way}", options.seeds, _scores, name, blur)
            for name in options.tasks
        ]
        methods = zip(("no adaptation", "cidatf"), np.transpose(scores, (2, 0, 1)), strict=True)
        for method, rows in methods:
            harness.print_row(way, method, *map(harness.spread, [*rows, rows.mean(axis=0)]))


if __name__ == "__main__":
    main()
