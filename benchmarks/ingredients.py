"""What each part of a pseudo-labeller earns: the points that its labels lose without it.

python -m benchmarks.ingredients --data_dir=data

Each new class has one shot. The score is the mean accuracy over the target's classes, and by image
for a target that is nearly all of one class.
"""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness
from benchmarks.real_tasks import SMALL_TASKS, TASKS, RealTask
from cidatf import recipes
from cidatf.config.learning import CidaConfig
from cidatf.runtime import start_tensorflow

_SKEWED = {
    "cartoon": "elephant:2+guitar:2+house:2",
    "waste 2": "glass:2+metal:2+paper:2",
}
_ALL = TASKS | SMALL_TASKS
_ALL |= {
    f"{name}, skewed": dataclasses.replace(
        TASKS[name], target=f"{TASKS[name].target}@thin={shares}", new_classes=[]
    )
    for name, shares in _SKEWED.items()
}
_ALL |= {
    f"{name}, known": dataclasses.replace(
        TASKS[name], name=f"{name}, known", shared_classes=[], new_classes=[]
    )
    for name in ("blood 1", "blood 2", "solar 1", "solar 2")
}
_ALL["digits, two absent"] = dataclasses.replace(
    _ALL["digits"], target=f"{_ALL['digits'].target}@thin=1:0+3:0"
)
_OF_MIXTURE = ("whitening", "anchoring", "parent", "neighbours", "clusters", "balancing", "absence")
_OF_GRAPH = ("exploring", "guesses", "absence")


def _scores(records: harness.Records, task: RealTask, seed: int, folder: Path) -> dict[str, float]:
    from cidatf.learn.adaptation.evidence import Observer
    from cidatf.learn.inputs.upgrade import UpgradeData
    from cidatf.learn.labeling.labelers import pseudo_label
    from cidatf.learn.training.stages import Session
    from cidatf.model.folder import ModelFolder

    source = ModelFolder(task.source_model(records))
    flags: dict[str, Any] = {"model": source.path, "output_dir": folder, "seed": seed}
    flags |= {"target": task.target, "test": task.target, "new_classes": task.new_classes}
    data = UpgradeData.read(CidaConfig(**flags, **records.options), source)
    parent, test = source.model(), data.test
    assert test is not None
    target = data.target(parent, data.lesson)
    truth = dict(zip(map(bytes, test.images), test.positions(data.class_names), strict=True))
    labels = np.array([truth.get(bytes(image), -1) for image in target.images])
    session = Session(seed, augment=source.architecture.augmenting(["auto"]))
    observer = Observer.of("warm-up", parent.classifier, parent, session)
    evidence = observer.evidence(data.recipe.labeler, target)
    scores = {}
    for name in ("nothing", *(_OF_MIXTURE if parent.space.pretrained else _OF_GRAPH)):
        labeler, seen = recipes.without(data.recipe, {name} - {"nothing"}).labeler, evidence
        if name == "exploring":
            features = observer.evidence(labeler.untrained(), target).features
            seen = dataclasses.replace(evidence, features=features)
        if name == "guesses":
            seen = dataclasses.replace(evidence, new_probabilities=None)
        right = pseudo_label(labeler, seen).labels == labels
        classes = [labels == label for label in np.unique(labels[labels >= 0])]
        parts = [labels >= 0] if not task.new_classes and "@thin" in task.target else classes
        scores[name] = float(np.mean([right[rows].mean() for rows in parts]))
    return scores


def main() -> None:
    options = harness.arguments(__doc__, _ALL, range(501, 504))
    start_tensorflow()
    records = harness.Records(options, "ingredients")
    names = list(dict.fromkeys((*_OF_MIXTURE, *_OF_GRAPH)))
    harness.print_header("task", "all parts", *names)
    for task in options.tasks:
        runs = records.of_seeds(task, options.seeds, _scores, _ALL[task])
        earned = (
            f"{100 * np.mean([run['nothing'] - run[name] for run in runs]):z.1f}"
            if name in runs[0]
            else ""
            for name in names
        )
        harness.print_row(task, harness.spread([run["nothing"] for run in runs]), *earned)


if __name__ == "__main__":
    main()
