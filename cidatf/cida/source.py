"""Source training: foresighted as published (Algorithm 2), or plain."""

import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation
from cidatf.networks.classifier import Classifier
from cidatf.networks.model import Model
from cidatf.networks.prototypes import Prototypes, PrototypeScores, feature_batches
from cidatf.networks.sketches import Sketches
from cidatf.training import sampling
from cidatf.training.losses import cross_entropy, unknown_cross_entropy
from cidatf.training.round_robin import Batch, Losses, Update
from cidatf.training.stages import Session, Stage
from cidatf.training.supervised import supervised_stage

_PAPER_BATCH, _PAPER_RATE = 64, 1e-4


def _prototypes(classifier: Classifier, images: np.ndarray, labels: np.ndarray) -> Prototypes:
    batches = feature_batches(classifier.encoder, images, labels)
    return Prototypes.estimate(batches, len(classifier.class_names), classifier.width)


def _paper(
    classifier: Classifier, images: np.ndarray, labels: np.ndarray, session: Session
) -> list[Stage]:
    encoder, head = classifier.encoder, classifier.head
    one_pass = len(labels) / _PAPER_BATCH
    warm_up = supervised_stage(
        "source warm-up",
        classifier,
        images,
        labels,
        session.schedule(one_pass, 30, 500, epochs=1),
        session.adam(_PAPER_RATE),
        Augmentation.asked_for(session.augment),
        batch_size=_PAPER_BATCH,
        smoothing=0,
    )
    schedule = session.schedule(2 * one_pass, 60, 1000, epochs=4)
    count = schedule.rounds * _PAPER_BATCH
    scores = PrototypeScores(len(classifier.class_names), classifier.width)

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray | float]:
        share = min(1, count / len(labels))
        sample = sampling.most_confident(labels, rng.random(len(labels)), share)
        prototypes = _prototypes(classifier, images[sample], labels[sample])
        scores.follow(prototypes)
        rows = sampling.balanced(labels, count, rng)
        data: dict[str, np.ndarray | float] = {"images": images[rows], "labels": labels[rows]}
        if session.uses("negatives"):
            data["negatives"], data["negatives_accepted"] = prototypes.negatives(count, 3.0, rng)
        return data

    def features(batch: Batch) -> tf.Tensor:
        return encoder(batch["images"], training=True)

    def separate(batch: Batch) -> Losses:
        return {"L_s1": cross_entropy(scores(features(batch)), batch["labels"])}

    def classify(batch: Batch) -> Losses:
        loss = cross_entropy(head(features(batch)), batch["labels"])
        if session.uses("negatives"):
            loss += unknown_cross_entropy(head(batch["negatives"]))
        return {"L_s2": loss}

    updates = [Update(classify, [encoder, head], session.adam(_PAPER_RATE))]
    if session.uses("L_s1"):
        updates.insert(0, Update(separate, [encoder], session.adam(_PAPER_RATE)))
    return [warm_up, Stage("source foresight", schedule, prepare, updates, warm_up.augment)]


def _tuned(
    classifier: Classifier, images: np.ndarray, labels: np.ndarray, session: Session
) -> list[Stage]:
    schedule = session.schedule(24 * len(labels) / 128, 200, 1500, epochs=5)
    stage = supervised_stage(
        "source",
        classifier,
        images,
        labels,
        schedule,
        session.adam(3e-3, schedule),
        Augmentation.named(session.augment),
        smoothing=0.1 * session.uses("smoothing"),
    )
    return [stage]


def train_source(
    classifier: Classifier, images: np.ndarray, labels: np.ndarray, recipe: str, session: Session
) -> Model:
    """Trains a fresh classifier on distinct labeled images, and sums them up as Gaussians."""
    for stage in {"paper": _paper, "tuned": _tuned}[recipe](classifier, images, labels, session):
        session.run(stage)
    sketches = Sketches.fit(classifier.raw(images), labels, session.rng("source sketches"))
    return Model(classifier, _prototypes(classifier, images, labels), sketches)
