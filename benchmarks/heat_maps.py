"""On what share of images hiding a heat map's hottest tenth lowers the score more than another.

The other tenth has the same shape, and is moved at random. Hidden pixels get the image's median.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import cidatf
from benchmarks import harness
from cidatf.data.readers import read
from cidatf.runtime import start_tensorflow

if TYPE_CHECKING:
    from cidatf.model.predictor import Predictor

_TASKS = {
    "waste": "waste/web",
    "sketch": "pacs/sketch",
    "steel": "steel/xsdd",
    "solar, good cells alone": "solarcells/mono",
    "signs, from scratch": "signs/light1_bright",
}
_IMAGES, _BATCH = 40, 4


def share_faithful(model: "Predictor", images: np.ndarray, seed: int = 0) -> float:
    import tensorflow as tf

    from cidatf.model.heat_maps import evidence

    pixels = model.space.preprocessing.load(images)
    (count, side), rng = pixels.shape[:2], np.random.default_rng(seed)
    maps = [evidence(model.classifier, pixels[n : n + _BATCH]) for n in range(0, count, _BATCH)]
    heat = tf.image.resize(np.concatenate(maps)[..., None], (side, side)).numpy()
    is_hot = heat >= np.quantile(heat.reshape(count, -1), 0.9, axis=1)[:, None, None, None]
    shifts = rng.integers(side, size=(count, 2))
    is_other = np.array([np.roll(m, s, (0, 1)) for m, s in zip(is_hot, shifts, strict=True)])
    usual = np.median(pixels, axis=(1, 2), keepdims=True).astype(np.uint8)
    hot, other = (model.predict(np.where(mask, usual, pixels)) for mask in (is_hot, is_other))
    if len(model.class_names) == 1:
        return float(np.mean(hot.unknown < other.unknown))
    given = np.arange(count), model.predict(pixels).probabilities.argmax(axis=1)
    return float(np.mean(hot.probabilities[given] < other.probabilities[given]))


def _measure(records: harness.Records, place: str, seed: int, folder: Path) -> float:
    good = ["functional"] * ("solar" in place)
    run = cidatf.train(
        f"{place}@part=0:70", folder, seed=seed, shared_classes=good, **records.options
    )
    rest = read(
        "images", f"{place}@part=70:100", labeled=True, data_dir=records.data_dir, seed=seed
    )
    images = np.random.default_rng(seed).permutation(
        (rest.only(["defective"]) if good else rest).images
    )
    return share_faithful(cidatf.load(run, force=True), images[:_IMAGES], seed)


def main() -> None:
    options = harness.arguments(__doc__, _TASKS, [601, 602])
    start_tensorflow()
    records = harness.Records(options, "heat_maps")
    harness.print_header("", "faithful")
    for task in options.tasks:
        runs = records.of_seeds(task, options.seeds, _measure, _TASKS[task])
        harness.print_row(task, harness.spread(runs))


if __name__ == "__main__":
    main()
