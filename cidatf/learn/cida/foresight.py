"""Foresighted source training as published (Algorithm 2, after its warm-up)."""

import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import Labeled
from cidatf.features.forward import apply
from cidatf.learn.labeling.evidence import PseudoLabels
from cidatf.learn.training import sampling
from cidatf.learn.training.losses import cross_entropy, unknown_cross_entropy
from cidatf.learn.training.round_robin import Batch, Losses, Update
from cidatf.learn.training.stages import Epoch, Session, Stage
from cidatf.model.classifier import Classifier
from cidatf.model.prototypes import Prototypes, PrototypeScores
from cidatf.recipes import Foresight


def foresight_stages(
    classifier: Classifier,
    source: Labeled,
    recipe: Foresight,
    augmentation: Augmentation,
    session: Session,
) -> list[Stage]:
    """The round robin of `L_s1` and `L_s2`, and then `L_s2` for the head alone."""
    encoder, head, (images, labels) = classifier.encoder, classifier.head, source
    num_classes, width = len(classifier.class_names), classifier.width
    joint, alone = (
        session.schedule(t, len(labels)) for t in (recipe.training, recipe.head_training)
    )
    scores = PrototypeScores(num_classes, width)

    def survey(count: int, rng: np.random.Generator) -> tuple[Labeled, Prototypes]:
        """The features of about `count` images, and their prototypes."""
        at_random = PseudoLabels(labels, rng.random(len(labels)))
        rows = at_random.most_confident(min(1, count / len(labels)))
        sample = apply(encoder, images[rows]), labels[rows]
        return sample, Prototypes.estimate([sample], num_classes, width)

    def epoch_of(
        labeled: Labeled, prototypes: Prototypes, count: int, rng: np.random.Generator
    ) -> Epoch:
        rows = sampling.balanced(labeled[1], count, rng)
        data: Epoch = {"inputs": labeled[0][rows], "labels": labeled[1][rows]}
        if radius := recipe.negative_radius:
            data["negatives"], data["negatives_accepted"] = prototypes.negatives(count, radius, rng)
        return data

    def prepare_images(epoch: int, rng: np.random.Generator) -> Epoch:
        count = joint.rounds * recipe.training.batch_size
        (features, _), prototypes = survey(min(count, recipe.most_images), rng)
        scores.follow(prototypes, features)
        rows = sampling.balanced(labels, count, rng)
        separated = {"separated": images[rows], "separated_labels": labels[rows]}
        return epoch_of(source, prototypes, count, rng) | separated

    def prepare_features(epoch: int, rng: np.random.Generator) -> Epoch:
        count = alone.rounds * recipe.head_training.batch_size
        return epoch_of(*survey(recipe.most_images, rng), count, rng)

    def separate(batch: Batch) -> Losses:
        features = encoder(batch["separated"], training=True)
        return {"L_s1": cross_entropy(scores(features), batch["separated_labels"])}

    def classify(features: tf.Tensor, batch: Batch) -> Losses:
        loss = cross_entropy(head(features), batch["labels"])
        if "negatives" in batch:
            loss += unknown_cross_entropy(head(batch["negatives"]))
        return {"L_s2": loss}

    updates = [
        Update(
            lambda batch: classify(encoder(batch["inputs"], training=True), batch),
            [encoder, head],
            session.adam(recipe.training, joint, quick=[head]),
        )
    ]
    if recipe.prototype_loss:
        updates.insert(0, Update(separate, [encoder], session.adam(recipe.training, joint)))
    optimizer = session.adam(recipe.head_training, alone)
    fit_head = Update(lambda batch: classify(batch["inputs"], batch), [head], optimizer)
    views = dict.fromkeys(("inputs", "separated"), augmentation)
    return [
        Stage("source foresight", joint, prepare_images, updates, views),
        Stage("source head", alone, prepare_features, [fit_head]),
    ]
