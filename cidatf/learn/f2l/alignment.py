"""The adaptation step (Equation 5), with each way of aligning a domain."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from cidatf import plugins
from cidatf.data.augmentation import Augmentation
from cidatf.data.domain import Labeled
from cidatf.learn.adaptation.evidence import Observer
from cidatf.learn.adaptation.target import Target
from cidatf.learn.f2l import losses
from cidatf.learn.f2l.adversarial import Adda, build_discriminator
from cidatf.learn.f2l.memory import ImageMemory
from cidatf.learn.f2l.state import State
from cidatf.learn.labeling.evidence import ABSTAINS, Evidence, PseudoLabels
from cidatf.learn.labeling.labelers import pseudo_label
from cidatf.learn.training import sampling
from cidatf.learn.training.losses import called_source, cross_entropy, domain_loss
from cidatf.learn.training.round_robin import Batch, Losses, Update
from cidatf.learn.training.stages import Epoch, Schedule, Session, Stage
from cidatf.learn.training.strategy import whole_batch
from cidatf.learn.training.supervised import supervised_stage
from cidatf.model.classifier import Classifier
from cidatf.recipes import (
    DISCRIMINATOR,
    DISCRIMINATOR_NOISE,
    Recipe,
    SpecialistRecipe,
)


@dataclasses.dataclass
class Adaptation:
    """One encoder's meeting with one domain.

    Attributes:
        classifier: What is trained; its head stays frozen.
        target: The domain's distinct images, and any shots among them.
        oracle: Their true labels, for the supervised upper bounds only.
        discriminator: Set by the alignments that train one.
        outliers: Which images are of no class. Set by the alignments that can tell.
    """

    name: str
    state: State
    classifier: Classifier
    target: Target
    augmentation: Augmentation
    recipe: Recipe[SpecialistRecipe]
    session: Session
    oracle: np.ndarray | None = None
    discriminator: keras.Model | None = None
    outliers: np.ndarray | None = None

    @property
    def images(self) -> np.ndarray:
        return self.target.images

    @property
    def schedule(self) -> Schedule:
        return self.session.schedule(self.recipe.adapt.training, len(self.images))

    @property
    def epoch_size(self) -> int:
        return self.schedule.rounds * self.recipe.adapt.training.batch_size

    @property
    def replayed(self) -> ImageMemory:
        """What a method with one encoder trains on, of the memory."""
        return self.state.memory.split()[0] if self.recipe.adapt.holds_out else self.state.memory

    def adam(self) -> keras.Optimizer:
        return self.session.adam(self.recipe.adapt.training, self.schedule)

    def sample_rows(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` at random, and the shots."""
        rows = rng.permutation(len(self.images))[:count]
        return np.append(rows, np.setdiff1d(self.target.shot_rows, rows))

    def pseudo_label(self, rows: np.ndarray) -> tuple[Evidence, PseudoLabels]:
        """Of some `sample_rows`, by the classifier as it is now."""
        labeler = self.recipe.labeler
        observer = Observer(self.classifier, self.state.model, self.augmentation, self.session)
        evidence = observer.evidence(labeler, self.target.take(rows))
        return evidence, pseudo_label(labeler, evidence)

    def fitting(self, name: str, labeled: Labeled) -> Stage:
        """The stage that fits the encoder to labeled inputs."""
        return supervised_stage(
            name,
            self.classifier,
            labeled,
            self.recipe.adapt.training,
            self.augmentation,
            self.session,
            size=len(self.images),
            train_head=False,
        )

    def both_domains(self, epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        source, count = self.state.source_features, self.epoch_size
        return {
            "images": self.images[sampling.shuffled(len(self.images), count, rng)],
            "source": source[sampling.shuffled(len(source), count, rng)],
        }


Align = Callable[[Adaptation], Stage]


def with_labeled(
    stage: Stage, job: Adaptation, name: str, labeled: Labeled, weight: float, are_few: bool
) -> Stage:
    """Adds a cross-entropy on labeled inputs to the encoder's update, an alignment's first.

    If they `are_few`, they make no fair batch, and BatchNorm gives them its moving statistics.
    Many must not get those: the statistics would chase the gradient that they cause.
    """
    (images, labels), (align, *others) = labeled, stage.updates
    if not len(labels):
        return stage

    def prepare(epoch: int, rng: np.random.Generator) -> Epoch:
        # A generator of its own leaves the alignment's draws as they would be.
        own = job.session.rng(f"{stage.name} {name}", epoch)
        rows = sampling.shuffled(len(labels), job.epoch_size // 2, own)
        return {**stage.prepare(epoch, rng), name: images[rows], f"{name}_labels": labels[rows]}

    def losses(batch: Batch) -> Losses:
        aligned = align.losses(batch)
        logits = job.classifier.logits(batch[name], training=not are_few)
        return aligned | {name: cross_entropy(logits, batch[f"{name}_labels"])}

    update = dataclasses.replace(align, losses=losses, weights={**align.weights, name: weight})
    return dataclasses.replace(stage, prepare=prepare, updates=[update, *others])


def _adversarial(job: Adaptation, encoder_weights: dict[str, float]) -> Stage:
    encoder, session = job.classifier.encoder, job.session
    discriminator = build_discriminator(job.classifier, session.rng("discriminator"))
    if job.state.discriminator:
        discriminator.set_weights(job.state.discriminator)
    job.discriminator = discriminator

    deviation = DISCRIMINATOR_NOISE * job.state.source_features.std(axis=0).mean()

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        data = job.both_domains(epoch, rng)
        noise = deviation * rng.standard_normal((2, *data["source"].shape), np.float32)
        return data | {"source": data["source"] + noise[0], "noise": noise[1]}

    def contest(batch: Batch) -> Losses:
        noisy = encoder(batch["images"], training=True) + batch["noise"]
        features = tf.concat([batch["source"], noisy], axis=0)
        source, target = tf.split(discriminator(features, training=True), 2)
        return {
            "discriminator": domain_loss(source, target) / 2,
            "inverted_labels": called_source(target),
        }

    only_domains = {"inverted_labels": 0.0, "replay": 0.0, "shots": 0.0}
    updates = [
        Update(contest, [encoder], job.adam(), encoder_weights),
        Update(contest, [discriminator], session.adam(DISCRIMINATOR, job.schedule), only_domains),
    ]
    # The stored source features are of plain images, so augmentation would give the target away.
    return Stage(job.name, job.schedule, prepare, updates, trainer=Adda)


def by_distance(distance: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]) -> Align:
    """Minimises a distance between whole batches of source and target features."""

    def align(job: Adaptation) -> Stage:
        encoder = job.classifier.encoder

        def compare(batch: Batch) -> Losses:
            features = batch["source"], encoder(batch["images"], training=True)
            return {distance.__name__: distance(*map(whole_batch, features))}

        update = Update(compare, [encoder], job.adam())
        augment = {"images": job.augmentation}
        return Stage(job.name, job.schedule, job.both_domains, [update], augment)

    return align


def _mutual_information(job: Adaptation) -> Stage:
    """An image and an augmented neighbour should agree, and the classes should all be used.

    The second half would pull classes towards equal size, and invent members for a class that
    the domain lacks. So batches are made even first: by the class sizes that a neighbour graph
    estimates, and with replayed images of the missing classes.
    """
    classifier, gaussians = job.classifier, job.state.model.replayable
    num_classes, recipe = len(classifier.class_names), job.recipe.adapt

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        sample = job.sample_rows(recipe.labeled_images, rng)
        evidence, pseudo = job.pseudo_label(sample)
        images, labels = job.images[sample], pseudo.labels
        sizes = np.bincount(labels, minlength=num_classes)
        odds = 1 / np.maximum(sizes, sizes.max() / recipe.most_oversampling)[labels]
        if sizes.max() < recipe.nearly_even * sizes[sizes > 0].min():
            # Small differences are as likely errors, which the pull to equal sizes corrects.
            odds = np.ones(len(labels))
        missing = np.intersect1d(np.flatnonzero(sizes == 0), gaussians.labels)
        count, num_present = job.epoch_size, int(np.count_nonzero(sizes))
        real = count * num_present // (num_present + len(missing))
        rows = rng.choice(len(images), real, p=odds / odds.sum())
        near = evidence.graph.neighbours[:, : recipe.partners]
        pairs = np.stack([images[rows], images[near[rows, rng.integers(near.shape[1], size=real)]]])
        if len(missing):
            replayed, _ = gaussians.only(missing).sample(count - real, rng)
            pairs = rng.permutation(np.concatenate([pairs, [replayed] * 2], axis=1), axis=1)
        return {"images": pairs[0], "views": pairs[1]}

    def agree(batch: Batch) -> Losses:
        logits = classifier.logits(tf.concat([batch["images"], batch["views"]], 0), training=True)
        plain, augmented = tf.split(logits[:, :-1], 2)
        return {"mutual_information": losses.mutual_information(plain, augmented)}

    update = Update(agree, [classifier.encoder], job.adam(), {"mutual_information": -1.0})
    return Stage(job.name, job.schedule, prepare, [update], {"views": job.augmentation})


def _class_means(job: Adaptation) -> Stage:
    """Fits the pseudo-labels that the backbone's features give, and replays every class."""
    model, recipe, rng = job.state.model, job.recipe.adapt, job.session.rng(f"{job.name} labels")
    num_classes = len(model.class_names)
    most = max(recipe.labeled_images, recipe.labeled_a_class * num_classes)
    sample = job.sample_rows(most, rng)
    _, pseudo = job.pseudo_label(sample)
    if (is_labeled := pseudo.labels != ABSTAINS).any():
        job.outliers = np.isin(np.arange(len(job.images)), sample[~is_labeled])
    rows = pseudo.most_confident(job.recipe.labeler.confident_share)
    images, labels = job.images[sample[rows]], pseudo.labels[rows]
    if len(model.replayable):
        gaussians = model.replayable.also_moved(pseudo.shift)
        replayed, classes = gaussians.sample(max(len(rows) // 2, num_classes), rng)
        images, labels = np.concatenate([images, replayed]), np.concatenate([labels, classes])
    return job.fitting(job.name, (images, labels))


ALIGNMENTS: dict[str, Align] = {
    "adda": lambda job: _adversarial(job, {"discriminator": 0.0}),
    # A gradient reversal layer hands the encoder the discriminator's gradient, negated.
    "grl": lambda job: _adversarial(job, {"discriminator": -1.0, "inverted_labels": 0.0}),
    "mmd": by_distance(losses.mmd),
    "coral": by_distance(losses.coral),
    "mutual_information": _mutual_information,
    "class_means": _class_means,
}


def alignment_named(name: str) -> Align:
    """One of those above, or a user's own as FILE.py:FUNCTION."""
    return ALIGNMENTS.get(name) or by_distance(plugins.load("alignment", name))
