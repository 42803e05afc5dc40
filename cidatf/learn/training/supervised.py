"""Plain training on labeled images."""

import numpy as np

from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import Labeled
from cidatf.learn.training import sampling
from cidatf.learn.training.losses import cross_entropy
from cidatf.learn.training.round_robin import Batch, Losses, Update
from cidatf.learn.training.stages import Session, Stage
from cidatf.model.classifier import Classifier
from cidatf.recipes import Training


def supervised_stage(
    name: str,
    classifier: Classifier,
    labeled: Labeled,
    training: Training,
    augmentation: Augmentation,
    session: Session,
    *,
    size: int | None = None,
    train_head: bool = True,
) -> Stage:
    """Cross-entropy on batches in which every class is equally likely.

    `size` is what the passes are counted over, if not the labeled images.
    """
    images, labels = labeled
    schedule = session.schedule(training, size or len(labels))

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        rows = sampling.balanced(labels, schedule.rounds * training.batch_size, rng)
        return {"images": images[rows], "labels": labels[rows]}

    def classify(batch: Batch) -> Losses:
        logits = classifier.logits(batch["images"], training=True)
        return {"cross_entropy": cross_entropy(logits, batch["labels"], training.smoothing)}

    networks = [classifier.encoder, classifier.head] if train_head else [classifier.encoder]
    update = Update(classify, networks, session.adam(training, schedule))
    return Stage(name, schedule, prepare, [update], {"images": augmentation})
