"""Learns, without labels, features in which a domain's classes fall into separate clusters."""

import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation
from cidatf.features.forward import apply
from cidatf.learn.labeling.graph import embed, nearest
from cidatf.learn.training import sampling
from cidatf.learn.training.losses import contrastive
from cidatf.learn.training.round_robin import Batch, Losses, Update
from cidatf.learn.training.stages import Session, Stage
from cidatf.model.classifier import Classifier
from cidatf.recipes import GraphLabeler


def contrastive_embedding(
    name: str,
    labeler: GraphLabeler,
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
    if (training := labeler.embedding) is None:
        return embed(apply(classifier.trunk, images))
    copy = classifier.copy()
    encoder = copy.encoder
    batch_size = min(training.batch_size, len(images))
    schedule = session.schedule(training, len(images))

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        points = embed(apply(encoder if epoch else copy.trunk, images))
        near, _ = nearest(points, neighbours)
        rows = sampling.shuffled(len(images), schedule.rounds * batch_size, rng)
        partners = near[rows, rng.integers(near.shape[1], size=len(rows))]
        return {"images": images[rows], "partners": images[partners]}

    def match(batch: Batch) -> Losses:
        features = encoder(tf.concat([batch["images"], batch["partners"]], 0), training=True)
        own, partners = tf.split(features, 2)
        return {"contrastive": contrastive(own, partners, labeler.temperature)}

    update = Update(match, [encoder], session.adam(training, schedule))
    views = dict.fromkeys(("images", "partners"), augmentation.mild())
    session.run(Stage(name, schedule, prepare, [update], views))
    return embed(apply(encoder, images))
