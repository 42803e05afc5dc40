"""Learns, without labels, features in which a domain's classes fall into separate clusters."""

import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation
from cidatf.networks.classifier import Classifier
from cidatf.networks.layers import apply
from cidatf.training import sampling
from cidatf.training.graph import embed, nearest
from cidatf.training.losses import contrastive
from cidatf.training.round_robin import Batch, Losses, Update
from cidatf.training.stages import Session, Stage

_BATCH = 128
_TEMPERATURE = 0.2


def scout(
    name: str,
    classifier: Classifier,
    images: np.ndarray,
    neighbours: int,
    augmentation: Augmentation,
    session: Session,
) -> np.ndarray:
    """Returns the images' unit vectors from a throwaway copy of the encoder.

    It learns to match each image with an augmented neighbour, and the neighbours are found
    anew each epoch. Unlike losses over predicted classes, this favours no class sizes.
    """
    if not session.uses("exploring"):
        return embed(apply(classifier.trunk, images))
    copy = classifier.copy()
    encoder = copy.encoder
    batch_size = min(_BATCH, len(images))
    schedule = session.schedule(12 * len(images) / _BATCH, 60, 1200, epochs=3)

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        points = embed(apply(encoder if epoch else copy.trunk, images))
        near, _ = nearest(points, neighbours)
        rows = sampling.shuffled(len(images), schedule.rounds * batch_size, rng)
        partners = near[rows, rng.integers(near.shape[1], size=len(rows))]
        return {"images": images[rows], "partners": images[partners]}

    def match(batch: Batch) -> Losses:
        features = encoder(tf.concat([batch["images"], batch["partners"]], 0), training=True)
        own, partners = tf.split(features, 2)
        return {"contrastive": contrastive(own, partners, _TEMPERATURE)}

    update = Update(match, [encoder], session.adam(3e-3, schedule))
    views = dict.fromkeys(("images", "partners"), augmentation.mild())
    session.run(Stage(name, schedule, prepare, [update], views))
    return embed(apply(encoder, images))
