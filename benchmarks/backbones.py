"""The six real-image tasks on each backbone, and on two joined. The mean accuracy over classes.

python -m benchmarks.backbones --data_dir=data
"""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.real_tasks import TASKS, RealTask
from cidatf import recipes
from cidatf.config.learning import CidaConfig
from cidatf.data.domain import Labeled
from cidatf.data.readers import read
from cidatf.features.preparation import Preparer
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida import tuned
from cidatf.learn.first_model import train_source
from cidatf.learn.inputs.class_texts import class_texts
from cidatf.learn.inputs.start import Start
from cidatf.learn.training.stages import Session
from cidatf.model.architecture import Architecture
from cidatf.model.classifier import Classifier
from cidatf.runtime import start_tensorflow

_CHOICES: dict[str, list[tuple[str, int | None]]] = {
    "SigLIP": [("siglip", None)],
    "SigLIP at 160 px": [("siglip", 160)],
    "DINOv2-small": [("dinov2", None)],
    "SigLIP joined with DINOv2-small": [("siglip", None), ("dinov2", None)],
    "DINOv2-base": [("hf://facebook/dinov2-base", None)],
}
# The slowest is spared the tasks that SigLIP has all but solved.
_LEFT_OUT = {("DINOv2-base", "sketch"), ("DINOv2-base", "cartoon")}


def _joined(
    data_dir: Path, task: RealTask, choice: str
) -> tuple[Architecture, Labeled, Labeled, np.ndarray | None]:
    """An architecture as wide as all the backbones, the source, the target and the names."""
    names, features, texts = [*task.shared_classes, *task.new_classes], [], []
    source = read("source", task.source, labeled=True, data_dir=data_dir).only(task.shared_classes)
    target = read("target", task.target, labeled=True, data_dir=data_dir).only(names)
    for name, size in _CHOICES[choice]:
        config = CidaConfig(output_dir="-", source="-", backbone=name, image_size=size, quiet=True)
        architecture = Start.of_names(config, task.shared_classes).architecture
        features.append(
            [d.images for d in Preparer(architecture.space, config)(source, target) if d]
        )
        texts.append(class_texts(config, architecture, names, {}))
    earlier, later = map(np.hstack, zip(*features, strict=True))
    assert architecture.backbone is not None
    backbone = dataclasses.replace(architecture.backbone, width=later.shape[1])
    vectors = texts[0]
    if vectors is not None:
        # Other features lengthen an image's vector, and must not weaken its cosine to a name.
        stretch = (later.shape[1] / vectors.shape[1]) ** 0.5
        vectors = stretch * np.pad(vectors, [(0, 0), (0, later.shape[1] - vectors.shape[1])])
    labeled = (earlier, source.positions(names)), (later, target.positions(names))
    return dataclasses.replace(architecture, backbone=backbone), *labeled, vectors


def _scores(data_dir: Path, task: RealTask, choice: str, seeds: list[int], _: Path) -> list[float]:
    architecture, source, (images, labels), texts = _joined(data_dir, task, choice)
    recipe, scores = recipes.tuned(pretrained=True), []
    parent = train_source(Classifier(architecture), source, source[0], recipe.source, Session())
    new = len(task.shared_classes) + np.arange(len(task.new_classes))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        shots = np.array([rng.choice(np.flatnonzero(labels == label)) for label in new])
        target = Target.of(images, images[shots], labels[shots], tuple(task.new_classes))
        target = dataclasses.replace(target, texts=texts)
        model = tuned.upgrade(parent, target, recipe, Session(seed)).model
        right, truth = (
            np.delete(v, shots) for v in (model.classifier.labels(images) == labels, labels)
        )
        scores.append(float(np.mean([right[truth == label].mean() for label in set(truth)])))
    return scores


def main() -> None:
    options = harness.arguments(__doc__, _CHOICES, range(301, 306))
    start_tensorflow()
    records = harness.Records(options, "backbones")
    harness.print_header("backbone", *TASKS, "the first four", "all")
    for choice in options.tasks:
        rows = []
        for name, task in TASKS.items():
            work = functools.partial(_scores, records.data_dir, task, choice, options.seeds)
            if (choice, name) in _LEFT_OUT:
                rows.append([np.nan] * len(options.seeds))
            else:
                rows.append(records.measured(f"{choice}_{name}_{options.seeds[0]}", work))
        means = np.mean(rows[:4], axis=0), np.mean(rows, axis=0)
        harness.print_row(choice, *map(harness.spread, [*rows, *means]))


if __name__ == "__main__":
    main()
