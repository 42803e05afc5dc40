"""What the source models of `--recipe=paper` can do before any upgrade.

python -m benchmarks.foresight --data_dir=data

The source seed and the shots are those of the benchmarks `office31` and `digits`.
"""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

import cidatf
from benchmarks import harness
from benchmarks.office_runs import NEW, SHARED, TASKS, task_name
from cidatf.config.learning import CidaConfig
from cidatf.recipes import Foresight
from cidatf.runtime import start_tensorflow

_SOURCE_SEED, _FRESH_NEGATIVES = 400, 2000
_ON_OFFICE = {"backbone": "resnet50", "shared_classes": SHARED}
_ON_DIGITS = {"backbone": "small", "image_size": 28, "channels": 1, "shared_classes": [*"01234"]}
_TASKS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    task_name(source, target): (
        {"source": f"office31/{source}", **_ON_OFFICE},
        {"target": f"office31/{target}", "new_classes": NEW},
    )
    for source, target in TASKS
} | {
    name: (
        {"source": f"{source}@train", **_ON_DIGITS},
        {"target": f"{target}@train", "test": f"{target}@test", "new_classes": [*"56789"]},
    )
    for name, source, target in (("M→U", "mnist.npz", "usps.h5"), ("U→M", "usps.h5", "mnist.npz"))
}
_COLUMNS = (
    *("negatives rejected", "new images rejected", "known images rejected"),
    *("one-shot, before f_s", "one-shot, after f_s", "nearest guide, ALL", "nearest guide, PRIV"),
)


def _measure(records: harness.Records, task: str, seed: int, folder: Path) -> list[float]:
    from cidatf.features.forward import apply
    from cidatf.learn.inputs.upgrade import UpgradeData
    from cidatf.model.folder import ModelFolder

    source, target = _TASKS[task]
    start = records.folder / f"source_{task[0]}"
    if not (start / "metrics.json").is_file():
        options = source | records.options
        cidatf.train(output_dir=start, recipe="paper", seed=_SOURCE_SEED, **options)
    config = CidaConfig(model=start, output_dir=folder, seed=seed, **target, **records.options)
    parent = ModelFolder(start)
    data, model = UpgradeData.read(config, parent), parent.model()
    assert data.test and data.shots and Foresight.negative_radius
    encoder, head, known = model.classifier.encoder, model.classifier.head, len(model.class_names)
    images, truth = data.test.labeled_by(data.class_names)
    shots = data.shots.images[np.argsort(data.shots.positions(data.class_names))]
    features, guides, is_new = apply(encoder, images), apply(encoder, shots), truth >= known
    rng = np.random.default_rng(seed)
    negatives, _ = model.memory.prototypes.negatives(
        _FRESH_NEGATIVES, Foresight.negative_radius, rng
    )

    def rejected(points: np.ndarray) -> float:
        return float(np.mean(apply(head, points).argmax(axis=1) == known))

    def one_shot(points: np.ndarray, examples: np.ndarray) -> float:
        """Among the new classes alone, which is easier than PRIV."""
        flat = (rows.reshape(len(rows), -1) for rows in (points[is_new], examples))
        return float(np.mean(known + cdist(*flat).argmin(axis=1) == truth[is_new]))

    right = (
        cdist(features, np.vstack([model.memory.prototypes.means, guides])).argmin(axis=1) == truth
    )
    return [
        *map(rejected, (negatives, features[is_new], features[~is_new])),
        *(one_shot(images, shots), one_shot(features, guides), right.mean(), right[is_new].mean()),
    ]


def main() -> None:
    options = harness.arguments(__doc__, _TASKS, [401, 402, 403])
    start_tensorflow()
    records, rows = harness.Records(options, "foresight"), {}
    for task in options.tasks:
        work = (functools.partial(_measure, records, task, seed) for seed in options.seeds)
        names = (f"{task}_{seed}" for seed in options.seeds)
        rows[task] = np.array(list(map(records.measured, names, work)))
    if office := [values for task, values in rows.items() if "U" not in task]:
        rows["Office, mean"] = np.mean(office, axis=0)
    harness.print_header("task", *_COLUMNS)
    for task, values in rows.items():
        harness.print_row(task, *map(harness.spread, values.T))


if __name__ == "__main__":
    main()
