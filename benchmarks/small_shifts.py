"""Small images that lose contrast and gain noise. The mean accuracy over classes.

python -m benchmarks.small_shifts --data_dir=data

A network from scratch learns half of a domain at 32 pixels, without its last class. The other half
is dulled, and is the target, with one shot of that class.
"""

import functools
from pathlib import Path

import numpy as np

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
_CONTRAST, _NOISE, _SIDE = 0.4, 20, 32
Images = tuple[np.ndarray, np.ndarray]


def halves(data_dir: Path, name: str) -> tuple[Images, Images, str]:
    """The source, the target and its new class."""
    rng = np.random.default_rng(0)
    domain = read("images", SETS[name], labeled=True, data_dir=data_dir)
    domain = domain.take(rng.permutation(len(domain)))
    images, labels = Preprocessing(_SIDE, 3).load(domain.images), domain.required_labels()
    is_first, new = first_part(domain.ids, name, 0.5), domain.class_names()[-1]
    later = images[~is_first]
    dull = 128 + _CONTRAST * (later - 128.0) + rng.normal(0, _NOISE, later.shape)
    known = is_first & (labels != new)
    return (images[known], labels[known]), (dull.clip(0, 255).astype("u1"), labels[~is_first]), new


def _scores(records: harness.Records, name: str, seed: int, folder: Path) -> list[float]:
    source, target, new = halves(records.data_dir, name)
    parent = records.folder / "sources" / name
    if not (parent / "metrics.json").is_file():
        cidatf.train(source, parent, seed=0, **records.options)
    test = records.upgrade(parent, folder, seed, target=target, new_classes=[new]).metrics["test"]
    return [test[moment]["all_class_mean"] for moment in ("before", "after")]


def main() -> None:
    options = harness.arguments(__doc__, SETS, range(501, 504))
    records, scores = harness.Records(options, "small_shifts"), []
    for name in options.tasks:
        work = (functools.partial(_scores, records, name, seed) for seed in options.seeds)
        scores.append([*map(records.measured, (f"{name}_{s}" for s in options.seeds), work)])
    harness.print_header("", *options.tasks, "mean")
    for method, rows in zip(
        ("no adaptation", "cidatf"), np.transpose(scores, (2, 0, 1)), strict=True
    ):
        harness.print_row(method, *map(harness.spread, [*rows, rows.mean(axis=0)]))


if __name__ == "__main__":
    main()
