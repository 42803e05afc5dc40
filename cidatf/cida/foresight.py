"""Foresighted source training as published (Algorithm 2, after its warm-up)."""

import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import Labeled
from cidatf.labeling.evidence import PseudoLabels
from cidatf.model.classifier import Classifier
from cidatf.model.prototypes import Prototypes, PrototypeScores
from cidatf.recipes import Foresight
from cidatf.training import sampling
from cidatf.training.losses import cross_entropy, unknown_cross_entropy
from cidatf.training.round_robin import Batch, Losses, Update
from cidatf.training.stages import Session, Stage


def foresight_stage(
    classifier: Classifier,
    source: Labeled,
    recipe: Foresight,
    augmentation: Augmentation,
    session: Session,
) -> Stage:
    encoder, head, (images, labels) = classifier.encoder, classifier.head, source
    schedule = session.schedule(recipe.training, len(labels))
    count = schedule.rounds * recipe.training.batch_size
    scores = PrototypeScores(len(classifier.class_names), classifier.width)

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray | float]:
        at_random = PseudoLabels(labels, rng.random(len(labels)))
        sample = at_random.most_confident(min(1, count / len(labels)))
        prototypes = Prototypes.of(classifier, images[sample], labels[sample])
        scores.follow(prototypes)
        rows = sampling.balanced(labels, count, rng)
        data: dict[str, np.ndarray | float] = {"images": images[rows], "labels": labels[rows]}
        if radius := recipe.negative_radius:
            data["negatives"], data["negatives_accepted"] = prototypes.negatives(count, radius, rng)
        return data

    def features(batch: Batch) -> tf.Tensor:
        return encoder(batch["images"], training=True)

    def separate(batch: Batch) -> Losses:
        return {"L_s1": cross_entropy(scores(features(batch)), batch["labels"])}

    def classify(batch: Batch) -> Losses:
        loss = cross_entropy(head(features(batch)), batch["labels"])
        if "negatives" in batch:
            loss += unknown_cross_entropy(head(batch["negatives"]))
        return {"L_s2": loss}

    updates = [Update(classify, [encoder, head], session.adam(recipe.training, schedule))]
    if recipe.prototype_loss:
        updates.insert(0, Update(separate, [encoder], session.adam(recipe.training, schedule)))
    return Stage("source foresight", schedule, prepare, updates, {"images": augmentation})
