"""Plain training on labeled images."""

import keras
import numpy as np

from cidatf.data.augmentation import Augmentation
from cidatf.networks.classifier import Classifier
from cidatf.training import sampling
from cidatf.training.losses import cross_entropy
from cidatf.training.round_robin import Batch, Losses, Update
from cidatf.training.stages import Schedule, Stage


def supervised_stage(
    name: str,
    classifier: Classifier,
    images: np.ndarray,
    labels: np.ndarray,
    schedule: Schedule,
    optimizer: keras.Optimizer,
    augmentation: Augmentation,
    *,
    batch_size: int = 128,
    smoothing: float = 0.1,
    train_head: bool = True,
) -> Stage:
    """Cross-entropy on batches in which every class is equally likely."""

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        rows = sampling.balanced(labels, schedule.rounds * batch_size, rng)
        return {"images": images[rows], "labels": labels[rows]}

    def classify(batch: Batch) -> Losses:
        logits = classifier.logits(batch["images"], training=True)
        return {"cross_entropy": cross_entropy(logits, batch["labels"], smoothing)}

    networks = [classifier.encoder, classifier.head] if train_head else [classifier.encoder]
    update = Update(classify, networks, optimizer)
    return Stage(name, schedule, prepare, [update], {"images": augmentation})
