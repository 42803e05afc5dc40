"""What the open-set baselines share: their networks, batches, schedule and gradient reversal."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from cidatf.cida.upgrade import Target, Upgrade
from cidatf.data.augmentation import Augmentation
from cidatf.networks.heads import discriminator, gated_parts
from cidatf.networks.model import Model
from cidatf.training import sampling
from cidatf.training.losses import batch_mean
from cidatf.training.round_robin import Batch, Losses, Update
from cidatf.training.stages import Schedule, Session, Stage

BATCH = 64


@dataclasses.dataclass(frozen=True)
class Settings:
    """A baseline's tuned values for one kind of network."""

    rate: float
    steps: int
    threshold: float = 0.0


@dataclasses.dataclass(frozen=True)
class Gate:
    """An image is unknown where the weighted sum of its `heads.CLUES` exceeds `above`."""

    weights: Mapping[str, float]
    above: float


class OpenSetJob(Upgrade):
    """An upgrade whose head is gated.

    Attributes:
        known_head: The parent's head, with a last logit for "unknown".
        judge: A discriminator whose output the gate may use.
    """

    def __init__(self, parent: Model, target: Target, session: Session, settings: Settings) -> None:
        super().__init__(parent, target, 64, session, gated=True)
        self.settings = settings
        self.known_head, self.judge, self.gate = gated_parts(self.head)
        self.augmentation = Augmentation.named(session.augment).mild()

    def discriminator(self, name: str, outputs: int = 1) -> keras.Model:
        return discriminator(self.classifier.width, name, self.session.rng(name), outputs)

    def schedule(self, epochs: int = 1) -> Schedule:
        steps = self.settings.steps
        return self.session.schedule(steps, steps, steps, epochs)

    def update(
        self,
        losses: Callable[[Batch], Losses],
        networks: Sequence[keras.Model],
        schedule: Schedule,
        weights: Mapping[str, float] | None = None,
    ) -> Update:
        """SGD with momentum, at the rate / (1 + 10 × progress)^0.75 that DANN introduced."""
        peak = self.session.learning_rate or self.settings.rate
        optimizer = keras.optimizers.SGD(_Annealed(peak, schedule.total), 0.9, weight_decay=1e-3)
        return Update(losses, networks, optimizer, weights or {})

    def joint_stage(self, name: str, schedule: Schedule, updates: Sequence[Update]) -> Stage:
        """On batches of both domains. `reversal` rises from 0 to 1, as in DANN."""
        assert self.target.source is not None
        (images, labels), target = self.target.source, self.target.images
        count = schedule.rounds * BATCH

        def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
            rows = sampling.balanced(labels, count, rng)
            progress = (epoch + np.arange(count) // BATCH / schedule.rounds) / schedule.epochs
            return {
                "source": images[rows],
                "labels": labels[rows],
                "target": target[sampling.shuffled(len(target), count, rng)],
                "reversal": np.tanh(5 * progress, dtype=np.float32),
            }

        views = dict.fromkeys(("source", "target"), self.augmentation)
        return Stage(name, schedule, prepare, updates, views)

    def features(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """Of the source and of the target, under one set of BatchNorm statistics."""
        both = self.encoder(tf.concat([batch["source"], batch["target"]], 0), training=True)
        source, target = tf.split(both, 2)
        return source, target


class _Annealed(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, peak: float, steps: int) -> None:
        self.peak, self.steps = peak, steps

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return self.peak / (1 + 10 * tf.cast(step, tf.float32) / self.steps) ** 0.75


def reverse(features: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    """The same (N, D) features, whose gradient is multiplied by −`strength` (N,)."""
    held = tf.stop_gradient(features)
    return held - strength[:, None] * (features - held)


def weighted_mean(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Of (N,) values. No gradient reaches the weights."""
    weights = tf.stop_gradient(weights)
    return batch_mean(values * weights) / (batch_mean(weights) + 1e-6)


def domain_loss(
    source: tf.Tensor,
    target: tf.Tensor,
    source_weights: tf.Tensor | None = None,
    target_weights: tf.Tensor | None = None,
) -> tf.Tensor:
    """A discriminator's loss, from (N, 1) logits that are positive for "source"."""
    sides = ((-source[:, 0], source_weights), (target[:, 0], target_weights))
    return tf.add_n(
        [
            weighted_mean(
                tf.nn.softplus(wrong), tf.ones_like(wrong) if weights is None else weights
            )
            for wrong, weights in sides
        ]
    )


def entropy(logits: tf.Tensor) -> tf.Tensor:
    """(N,) of (N, K) logits."""
    return -tf.reduce_sum(tf.nn.softmax(logits) * tf.nn.log_softmax(logits), axis=1)
