"""Gradient-regularised contrastive learning (Tang et al. 2021; F2L's Equation 4)."""

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.domain import Labeled
from cidatf.features.forward import apply
from cidatf.learn.f2l.alignment import Adaptation
from cidatf.learn.labeling.graph import unit
from cidatf.learn.training import sampling
from cidatf.learn.training.losses import cross_entropy
from cidatf.learn.training.round_robin import Batch, Losses, RoundRobin, Update
from cidatf.learn.training.stages import Stage
from cidatf.learn.training.strategy import replicas, whole_batch
from cidatf.model.networks.discriminator import discriminator
from cidatf.recipes import (
    GRCL_BANK_A_PART,
    GRCL_KEY_WIDTH,
    GRCL_NEGATIVES,
    GRCL_TEMPERATURE,
)

_CONSTRAINTS = ("source", "replay")


def project(gradient: tf.Tensor, constraints: tf.Tensor) -> tf.Tensor:
    """The vector nearest `gradient` (P,) with no negative product with `constraints` (2, P).

    The answer is gradient + constraintsᵀ v, where v ≥ 0 minimises its length. With two
    constraints, trying each set of active ones solves that exactly.
    """
    rows, vector = tf.cast(constraints, tf.float64), tf.cast(gradient, tf.float64)
    gram, products = tf.matmul(rows, rows, transpose_b=True), tf.linalg.matvec(rows, vector)
    active = tf.constant([[0, 0], [1, 0], [0, 1], [1, 1]], tf.float64)
    systems = gram * active[:, :, None] * active[:, None, :]
    amounts = tf.maximum(tf.linalg.matvec(tf.linalg.pinv(systems), -products * active), 0)
    growth = tf.reduce_sum(amounts * (amounts @ gram + 2 * products), axis=1)
    best = tf.gather(amounts, tf.argmin(growth))
    return tf.cast(vector + tf.linalg.matvec(rows, best, transpose_a=True), gradient.dtype)


class Grcl(RoundRobin):
    """Steps along the contrastive gradient, bent so that neither constraint's loss rises."""

    def train_step(self, data: Batch) -> Losses:
        (update,) = self.updates
        with tf.GradientTape(persistent=True) as tape:
            losses = update.losses(data)

        def flat_gradient(name: str) -> tf.Tensor:
            # The constraints do not reach the projection head.
            variables = [variable.value for variable in update.variables]
            parts = tape.gradient(losses[name], variables, unconnected_gradients="zero")
            flat = tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)
            return tf.reduce_mean(whole_batch(flat[None]), axis=0)

        constraints = tf.stack([flat_gradient(name) for name in _CONSTRAINTS])
        step = project(flat_gradient("contrastive"), constraints) / replicas()
        shapes = [variable.shape for variable in update.variables]
        parts = tf.split(step, [int(np.prod(shape)) for shape in shapes])
        update.optimizer.apply(list(map(tf.reshape, parts, shapes)), update.variables)
        return losses


def grcl_stage(source: Labeled, job: Adaptation) -> Stage:
    """Each augmented image must pick its own entry from a bank of all domains' features."""
    classifier, schedule = job.classifier, job.schedule
    earlier = job.replayed.take(job.replayed.domains > 0)
    rng, width = job.session.rng(f"{job.name} projection"), classifier.width
    projection = discriminator(width, "projection", rng, GRCL_KEY_WIDTH, hidden=(width,))
    # Before the first target there is nothing to remember but the source.
    remembered = (earlier.images, earlier.labels) if len(earlier) else source

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        parts = (source[0], earlier.images, job.images)
        images = np.concatenate([p[rng.permutation(len(p))[:GRCL_BANK_A_PART]] for p in parts])
        bank = unit(apply(projection, apply(classifier.encoder, images)))
        rows = sampling.shuffled(len(images), job.epoch_size, rng)
        negatives = sampling.shuffled(len(images), schedule.rounds * GRCL_NEGATIVES, rng)
        data = {"images": images[rows], "keys": bank[rows], "negatives": bank[negatives]}
        data |= {"rows": rows.astype(np.int32), "negative_rows": negatives.astype(np.int32)}
        labeled = (source, remembered)
        for name, (pixels, labels) in zip(_CONSTRAINTS, labeled, strict=True):
            rows = sampling.shuffled(len(labels), job.epoch_size // 2, rng)
            data |= {name: pixels[rows], f"{name}_labels": labels[rows]}
        return data

    def losses(batch: Batch) -> Losses:
        # BatchNorm's statistics stay, since no constraint could hold their change back.
        queries = tf.math.l2_normalize(projection(classifier.encoder(batch["images"])), axis=1)
        own = tf.reduce_sum(queries * batch["keys"], axis=1, keepdims=True)
        others = tf.matmul(queries, whole_batch(batch["negatives"]), transpose_b=True)
        is_own = batch["rows"][:, None] == whole_batch(batch["negative_rows"])
        logits = tf.concat([own, tf.where(is_own, -1e3, others)], axis=1)
        first = tf.zeros(tf.shape(logits)[:1], tf.int32)
        return {"contrastive": cross_entropy(logits / GRCL_TEMPERATURE, first)} | {
            name: cross_entropy(classifier.logits(batch[name]), batch[f"{name}_labels"])
            for name in _CONSTRAINTS
        }

    # Adam would rescale each coordinate, and so undo the projection.
    optimizer = keras.optimizers.SGD(
        job.session.learning_rate or job.recipe.adapt.training.learning_rate
    )
    update = Update(losses, [classifier.encoder, projection], optimizer)
    return Stage(job.name, schedule, prepare, [update], {"images": job.augmentation}, Grcl)
