"""Foresighted source training (Algorithm 2)."""

from collections.abc import Callable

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
from cidatf.training.stages import Schedule, Session, Stage
from cidatf.training.supervised import supervised_stage


class _Source:
    """The source's data and losses, from which each recipe makes its stages."""

    def __init__(
        self, classifier: Classifier, images: np.ndarray, labels: np.ndarray, session: Session
    ) -> None:
        self.classifier, self.images, self.labels = classifier, images, labels
        self.session = session
        self.scores = PrototypeScores(len(classifier.class_names), classifier.width)

    def prototypes(self, rows: np.ndarray | slice = slice(None)) -> Prototypes:
        batches = feature_batches(self.classifier.encoder, self.images[rows], self.labels[rows])
        return Prototypes.estimate(batches, len(self.classifier.class_names), self.classifier.width)

    def epochs(
        self, count: int, radius: Callable[[Prototypes], float]
    ) -> Callable[[int, np.random.Generator], dict[str, np.ndarray | float]]:
        """Each epoch has fresh prototypes, and as many negatives as its `count` images."""

        def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray | float]:
            share = min(1, count / len(self.labels))
            sample = sampling.most_confident(self.labels, rng.random(len(self.labels)), share)
            prototypes = self.prototypes(sample)
            self.scores.follow(prototypes)
            rows = sampling.balanced(self.labels, count, rng)
            data = {"images": self.images[rows], "labels": self.labels[rows]}
            if not self.session.uses("negatives"):
                return {**data}
            negatives, accepted = prototypes.negatives(count, radius(prototypes), rng)
            return {**data, "negatives": negatives, "negatives_accepted": accepted}

        return prepare

    def features(self, batch: Batch) -> tf.Tensor:
        return self.classifier.encoder(batch["images"], training=True)

    def separate(self, batch: Batch, features: tf.Tensor) -> Losses:
        return {"L_s1": cross_entropy(self.scores(features), batch["labels"])}

    def classify(self, batch: Batch, features: tf.Tensor, smoothing: float) -> Losses:
        head = self.classifier.head
        known = cross_entropy(head(features), batch["labels"], smoothing)
        if "negatives" not in batch:
            return {"L_s2": known}
        return {"L_s2": known + unknown_cross_entropy(head(batch["negatives"]))}


def _paper(source: _Source, session: Session) -> list[Stage]:
    batch_size, rate = 64, 1e-4
    encoder, head = source.classifier.encoder, source.classifier.head
    one_pass = len(source.labels) / batch_size
    warm_up = supervised_stage(
        "source warm-up",
        source.classifier,
        source.images,
        source.labels,
        session.schedule(one_pass, 30, 500, epochs=1),
        session.adam(rate),
        Augmentation.asked_for(session.augment),
        batch_size=batch_size,
        smoothing=0,
    )
    schedule = session.schedule(2 * one_pass, 60, 1000, epochs=4)
    updates = [
        Update(lambda b: source.separate(b, source.features(b)), [encoder], session.adam(rate)),
        Update(
            lambda b: source.classify(b, source.features(b), 0), [encoder, head], session.adam(rate)
        ),
    ]
    updates = updates if session.uses("L_s1") else updates[1:]
    prepare = source.epochs(schedule.rounds * batch_size, lambda _: 3.0)
    return [warm_up, Stage("source foresight", schedule, prepare, updates, warm_up.augment)]


def _tuned(source: _Source, session: Session) -> list[Stage]:
    batch_size = 128
    classifier = source.classifier
    long = session.schedule(24 * len(source.labels) / batch_size, 200, 1500, epochs=5)
    short = Schedule(2, -(-long.total // 12))
    smoothing = 0.1 * session.uses("smoothing")
    augmentation = Augmentation.named(session.augment)
    warm_up = supervised_stage(
        "source warm-up",
        classifier,
        source.images,
        source.labels,
        long,
        session.adam(3e-3, long),
        augmentation,
        smoothing=smoothing,
    )
    if not session.uses("foresight"):
        return [warm_up]

    def foresee(batch: Batch) -> Losses:
        features = source.features(batch)
        return source.separate(batch, features) | source.classify(batch, features, smoothing)

    networks = [classifier.encoder, classifier.head]
    update = Update(
        foresee, networks, session.adam(1e-3, short), {"L_s1": 0.1 * session.uses("L_s1")}
    )
    prepare = source.epochs(short.rounds * batch_size, lambda p: p.radius(0.99))
    return [warm_up, Stage("source foresight", short, prepare, [update], warm_up.augment)]


def train_source(
    classifier: Classifier, images: np.ndarray, labels: np.ndarray, recipe: str, session: Session
) -> Model:
    """Trains a fresh classifier on distinct labeled images, and sums them up as Gaussians."""
    source = _Source(classifier, images, labels, session)
    for stage in {"paper": _paper, "tuned": _tuned}[recipe](source, session):
        session.run(stage)
    sketches = Sketches.fit(classifier.raw(images), labels, session.rng("source sketches"))
    return Model(classifier, source.prototypes(), sketches)
