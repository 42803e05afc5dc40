"""The unknown score, beside a head that has really learnt CIDA's rejection-sampled negatives.

python -m benchmarks.negatives --data_dir=data
"""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

import cidatf
from benchmarks import harness
from benchmarks.office_runs import SHARED
from cidatf.config.shared import ReadingConfig
from cidatf.data.readers import read
from cidatf.features.forward import apply
from cidatf.features.preparation import Preparer
from cidatf.model.folder import ModelFolder
from cidatf.recipes import Foresight
from cidatf.runtime import start_tensorflow

_SIGNS = "danger,limit100,limit120,limit30,limit50,limit80,priority_road,yield"
# The source, its known classes, the network, and the images that are scored.
_TASKS = {
    "Office": ("office31/amazon", SHARED, "siglip", "office31/webcam"),
    "PACS": ("pacs/photo", "dog,elephant,guitar,house", "siglip", "pacs/art_painting"),
    "waste": ("waste/trashnet", "glass,metal,paper,plastic", "siglip", "waste/web"),
    "digits": ("mnist.npz@train[:6000]", "0,1,2,3,4", "small", "mnist.npz@test[:2000]"),
    "signs": ("signs/light1_bright", _SIGNS, "small", "signs/light2_medium"),
}
_NEGATIVES = 2000


def _scores(records: harness.Records, task: str, seed: int, folder: Path) -> list[float]:
    source, known, backbone, scored = _TASKS[task]
    options: dict[str, Any] = {"shared_classes": known, "backbone": backbone, "seed": seed}
    model = ModelFolder(cidatf.train(source, folder, **options, **records.options)).model()
    listed = (read("images", p, labeled=True, data_dir=records.data_dir) for p in (source, scored))
    train, test = Preparer(model.space, ReadingConfig(quiet=True))(*listed)
    assert train and test and Foresight.negative_radius
    images, labels = train.only(model.class_names).labeled_by(model.class_names)
    rng, encoder = np.random.default_rng(seed), model.classifier.encoder
    negatives, fresh = (
        model.memory.prototypes.negatives(_NEGATIVES, Foresight.negative_radius, rng)[0]
        for _ in range(2)
    )
    head = MLPClassifier((64,), random_state=seed).fit(
        np.vstack([apply(encoder, images), negatives]), np.append(labels, [-1] * _NEGATIVES)
    )
    is_other = test.positions(model.class_names) < 0
    scores = (
        model.predictor.judge(test.images)[1],
        head.predict_proba(apply(encoder, test.images))[:, 0],
    )
    return [np.mean(head.predict(fresh) == -1), *(roc_auc_score(is_other, s) for s in scores)]


def main() -> None:
    options = harness.arguments(__doc__, _TASKS, range(301, 304))
    start_tensorflow()
    records = harness.Records(options, "negatives")
    harness.print_header("task", "negatives rejected", "AUROC of `unknown`", "AUROC of that head")
    for name in options.tasks:
        runs = [
            records.measured(f"{name}_{seed}", functools.partial(_scores, records, name, seed))
            for seed in options.seeds
        ]
        harness.print_row(name, *map(harness.spread, np.transpose(runs)))


if __name__ == "__main__":
    main()
