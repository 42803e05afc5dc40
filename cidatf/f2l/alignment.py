"""The adaptation step (Equation 5), with each way of aligning a domain."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation
from cidatf.f2l import losses
from cidatf.f2l.adversarial import Adda, build_discriminator
from cidatf.f2l.state import State
from cidatf.networks.classifier import Classifier
from cidatf.networks.layers import apply
from cidatf.training import sampling
from cidatf.training.feature_labels import Scene, refine_labels
from cidatf.training.graph import Graph, embed, neighbour_count
from cidatf.training.graph_labels import Evidence, spread_labels
from cidatf.training.round_robin import Batch, Losses, Update
from cidatf.training.stages import Schedule, Session, Stage
from cidatf.training.strategy import whole_batch
from cidatf.training.supervised import supervised_stage

BATCH = 128
_GRAPH_IMAGES = 10_000
_NEIGHBOURS = 3
_CONFIDENT_SHARE = 0.9
_MOST_OVERSAMPLING, _NEARLY_EVEN = 12, 3


@dataclasses.dataclass
class Adaptation:
    """One encoder's meeting with one domain.

    Attributes:
        classifier: What is trained; its head stays frozen.
        images: The domain's distinct images.
        oracle: Their true labels, for the supervised upper bounds only.
        discriminator: Set by the alignments that train one.
    """

    name: str
    state: State
    classifier: Classifier
    images: np.ndarray
    augmentation: Augmentation
    session: Session
    oracle: np.ndarray | None = None
    discriminator: keras.Model | None = None

    def schedule(self, passes: int, least: int, most: int, epochs: int = 4) -> Schedule:
        return self.session.schedule(passes * len(self.images) / BATCH, least, most, epochs)

    def both_domains(
        self, schedule: Schedule
    ) -> Callable[[int, np.random.Generator], dict[str, np.ndarray]]:
        def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
            source, count = self.state.source_features, schedule.rounds * BATCH
            return {
                "images": self.images[sampling.shuffled(len(self.images), count, rng)],
                "source": source[sampling.shuffled(len(source), count, rng)],
            }

        return prepare


def _adversarial(job: Adaptation, encoder_weights: dict[str, float]) -> Stage:
    encoder, session = job.classifier.encoder, job.session
    discriminator = build_discriminator(job.classifier, session.rng("discriminator"))
    if job.state.discriminator:
        discriminator.set_weights(job.state.discriminator)
    job.discriminator = discriminator

    def contest(batch: Batch) -> Losses:
        features = tf.concat([batch["source"], encoder(batch["images"], training=True)], axis=0)
        source, target = tf.split(discriminator(features, training=True), 2)
        return {
            "discriminator": losses.domain_cross_entropy(source, target),
            "inverted_labels": losses.called_source(target),
        }

    schedule = job.schedule(8, 200, 600)
    only_domains = {"inverted_labels": 0.0, "replay": 0.0}
    updates = [
        Update(contest, [encoder], session.adam(1e-3, schedule, beta_1=0.5), encoder_weights),
        Update(contest, [discriminator], session.adam(1e-3, beta_1=0.5), only_domains),
    ]
    # The stored source features are of plain images, so augmentation would give the target away.
    return Stage(job.name, schedule, job.both_domains(schedule), updates, trainer=Adda)


def by_distance(
    distance: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
) -> Callable[[Adaptation], Stage]:
    """Minimises a distance between whole batches of source and target features."""

    def align(job: Adaptation) -> Stage:
        encoder, schedule = job.classifier.encoder, job.schedule(10, 100, 1000)

        def compare(batch: Batch) -> Losses:
            features = batch["source"], encoder(batch["images"], training=True)
            return {distance.__name__: distance(*map(whole_batch, features))}

        update = Update(compare, [encoder], job.session.adam(3e-4, schedule))
        augment = {"images": job.augmentation}
        return Stage(job.name, schedule, job.both_domains(schedule), [update], augment)

    return align


def _mutual_information(job: Adaptation) -> Stage:
    """An image and an augmented neighbour should agree, and the classes should all be used.

    The second half would pull classes towards equal size, and invent members for a class that
    the domain lacks. So batches are made even first: by the class sizes that a neighbour graph
    estimates, and with sketches standing in for missing classes.
    """
    classifier, sketches = job.classifier, job.state.model.stand_ins
    num_classes, schedule = len(classifier.class_names), job.schedule(5, 100, 600, epochs=3)

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        images = job.images[rng.permutation(len(job.images))[:_GRAPH_IMAGES]]
        points = embed(apply(classifier.trunk, images))
        graph = Graph(points, neighbour_count(len(images), num_classes))
        evidence = Evidence.without_shots(classifier.probabilities(images))
        labels = spread_labels(graph, evidence).argmax(axis=1)
        sizes = np.bincount(labels, minlength=num_classes)
        odds = 1 / np.maximum(sizes, sizes.max() / _MOST_OVERSAMPLING)[labels]
        if sizes.max() < _NEARLY_EVEN * sizes[sizes > 0].min():
            # Small differences are as likely errors, which the pull to equal sizes corrects.
            odds = np.ones(len(labels))
        missing = np.intersect1d(np.flatnonzero(sizes == 0), sketches.labels)
        count, num_present = schedule.rounds * BATCH, int(np.count_nonzero(sizes))
        real = count * num_present // (num_present + len(missing))
        rows = rng.choice(len(images), real, p=odds / odds.sum())
        near = graph.neighbours[:, :_NEIGHBOURS]
        if "invert" in job.augmentation.names:
            # On mixed grounds, neighbours share their ground more surely than their class.
            near = np.arange(len(images))[:, None]
        pairs = np.stack([images[rows], images[near[rows, rng.integers(near.shape[1], size=real)]]])
        if len(missing):
            stand_ins, _ = sketches.only(missing).sample(count - real, rng)
            pairs = rng.permutation(np.concatenate([pairs, [stand_ins] * 2], axis=1), axis=1)
        return {"images": pairs[0], "views": pairs[1]}

    def agree(batch: Batch) -> Losses:
        logits = classifier.logits(tf.concat([batch["images"], batch["views"]], 0), training=True)
        plain, augmented = tf.split(logits[:, :-1], 2)
        return {"mutual_information": losses.mutual_information(plain, augmented)}

    optimizer = job.session.adam(2e-3, schedule)
    update = Update(agree, [classifier.encoder], optimizer, {"mutual_information": -1.0})
    return Stage(job.name, schedule, prepare, [update], {"views": job.augmentation})


def _class_means(job: Adaptation) -> Stage:
    """Fits the pseudo-labels that the backbone's features give, with sketches of every class."""
    classifier, model, session = job.classifier, job.state.model, job.session
    num_classes, rng = len(classifier.class_names), session.rng(f"{job.name} labels")
    images = job.images[rng.permutation(len(job.images))[: max(_GRAPH_IMAGES, 100 * num_classes)]]
    scene = Scene.of(classifier.raw(images), model.sketches, num_classes)
    scores = refine_labels(scene, np.zeros(0, int), np.zeros(0, int), num_classes)
    rows = sampling.most_confident(scores.argmax(axis=1), scores.max(axis=1), _CONFIDENT_SHARE)
    images, labels = images[rows], scores.argmax(axis=1)[rows]
    if len(model.stand_ins):
        sketches, classes = model.stand_ins.sample(max(len(rows) // 2, num_classes), rng)
        images, labels = np.concatenate([images, sketches]), np.concatenate([labels, classes])
    schedule = job.schedule(10, 100, 1000, epochs=2)
    optimizer = session.adam(3e-3, schedule)
    return supervised_stage(
        job.name,
        classifier,
        images,
        labels,
        schedule,
        optimizer,
        job.augmentation,
        train_head=False,
    )


ALIGNMENTS: dict[str, Callable[[Adaptation], Stage]] = {
    "adda": lambda job: _adversarial(job, {"discriminator": 0.0}),
    # A gradient reversal layer hands the encoder the discriminator's gradient, negated.
    "grl": lambda job: _adversarial(job, {"discriminator": -1.0, "inverted_labels": 0.0}),
    "mmd": by_distance(losses.mmd),
    "coral": by_distance(losses.coral),
    "mutual_information": _mutual_information,
    "class_means": _class_means,
}
