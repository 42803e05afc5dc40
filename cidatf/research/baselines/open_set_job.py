"""What the open-set baselines share: their networks, batches, schedule and gradient reversal."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.upgrade import Upgrade
from cidatf.learn.training import sampling
from cidatf.learn.training.round_robin import Batch, Losses, Update
from cidatf.learn.training.stages import Schedule, Session, Stage
from cidatf.model.model import Model
from cidatf.model.networks.discriminator import discriminator
from cidatf.model.networks.heads import gated_parts
from cidatf.recipes import OpenSetRecipe, Training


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

    def __init__(
        self, parent: Model, target: Target, recipe: OpenSetRecipe, session: Session
    ) -> None:
        super().__init__(parent, target, session, hidden=recipe.hidden, gated=True)
        self.recipe = recipe
        self.known_head, self.judge, self.gate = gated_parts(self.head)
        self.augmentation = Augmentation.named(session.augment).mild()

    def discriminator(self, name: str, outputs: int = 1) -> keras.Model:
        return discriminator(self.classifier.width, name, self.session.rng(name), outputs)

    def schedule(self) -> Schedule:
        recipe = self.recipe
        steps = recipe.steps, recipe.steps
        return self.session.schedule(Training(0, steps, recipe.epochs, recipe.learning_rate), 0)

    def update(
        self,
        losses: Callable[[Batch], Losses],
        networks: Sequence[keras.Model],
        schedule: Schedule,
    ) -> Update:
        """SGD with momentum, at the rate / (1 + 10 × progress)^0.75 that DANN introduced."""
        recipe = self.recipe
        rate = _Annealed(self.session.learning_rate or recipe.learning_rate, schedule.total)
        optimizer = keras.optimizers.SGD(rate, recipe.momentum, weight_decay=recipe.weight_decay)
        return Update(losses, networks, optimizer, recipe.loss_weights)

    def joint_stage(self, name: str, schedule: Schedule, updates: Sequence[Update]) -> Stage:
        """On batches of both domains. `reversal` rises from 0 to 1, as in DANN."""
        assert self.target.source is not None
        (images, labels), target = self.target.source, self.target.images
        batch_size = self.recipe.batch_size
        count = schedule.rounds * batch_size

        def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
            rows = sampling.balanced(labels, count, rng)
            progress = (epoch + np.arange(count) // batch_size / schedule.rounds) / schedule.epochs
            return {
                "source": images[rows],
                "labels": labels[rows],
                "target": target[sampling.shuffled(len(target), count, rng)],
                "progress": progress.astype(np.float32),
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


def entropy(logits: tf.Tensor) -> tf.Tensor:
    """(N,) of (N, K) logits."""
    return -tf.reduce_sum(tf.nn.softmax(logits) * tf.nn.log_softmax(logits), axis=1)
