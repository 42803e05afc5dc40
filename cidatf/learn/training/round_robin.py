"""The Keras model that takes a stage's updates in turn."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from cidatf.errors import TrainingError
from cidatf.learn.training.strategy import replicas

Batch = Mapping[str, tf.Tensor]
Losses = dict[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Update:
    """A weighted sum of losses, the networks it trains, and an optimizer of its own.

    Adam cancels the scale of a loss, so weights matter only within one update.

    Attributes:
        losses: Maps a batch to named losses, which may share a forward pass.
        weights: By name; 1 where not given.
    """

    losses: Callable[[Batch], Losses]
    networks: Sequence[keras.Model]
    optimizer: keras.Optimizer
    weights: Mapping[str, float] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self.optimizer.build(self.variables)

    @property
    def variables(self) -> list[keras.Variable]:
        return [variable for network in self.networks for variable in network.trainable_variables]

    def total(self, losses: Losses) -> tf.Tensor:
        """This replica's part of the sum: Keras adds up the replicas' gradients."""
        weights = dict.fromkeys(losses, 1.0) | dict(self.weights)
        terms = [weights[name] * loss for name, loss in losses.items() if weights[name]]
        return tf.add_n(terms) / replicas()


class RoundRobin(keras.Model):
    """Runs one `train_step` for each update on every batch. A step computes only its own loss.

    The turn is a Python value, read while tracing: under MirroredStrategy an optimizer cannot
    be applied inside `tf.switch_case`.
    """

    train_function: Callable[[Any], dict[str, float]] | None

    def __init__(self, updates: Sequence[Update]) -> None:
        super().__init__()
        self.updates = tuple(updates)
        self.turn = 0
        self._sums: dict[str, float] = {}
        self._rounds = 0
        # For callbacks, which read a model's weights and its optimizer.
        self.networks = list({id(n): n for update in updates for n in update.networks}.values())
        self.built = True
        self.compile(optimizer=updates[0].optimizer, auto_scale_loss=False, jit_compile=False)

    @property
    def turns(self) -> int:
        return len(self.updates)

    def train_step(self, data: Batch) -> Losses:
        update = self.updates[self.turn]
        with tf.GradientTape() as tape:
            losses = update.losses(data)
            total = update.total(losses)
        gradients = tape.gradient(total, update.variables)
        update.optimizer.apply(gradients, update.variables)
        return losses

    def make_train_function(self, force: bool = False) -> None:
        if self.train_function is not None and not force:
            return
        strategy = self.distribute_strategy
        # The losses have no Python control flow on tensors, and converting them takes seconds.
        step = tf.autograph.experimental.do_not_convert(self.train_step)

        @tf.function(autograph=False)
        def one_round(batches: Any) -> Losses:
            batch = next(batches)
            losses: Losses = {}
            for turn in range(self.turns):
                self.turn = turn
                losses |= strategy.run(step, args=(batch,))
            return {n: strategy.experimental_local_results(v)[0] for n, v in losses.items()}

        self.train_function = lambda batches: self._running_means(one_round(batches))

    def reset_metrics(self) -> None:
        self._sums, self._rounds = {}, 0

    def _running_means(self, losses: Losses) -> dict[str, float]:
        self._rounds += 1
        for name, loss in losses.items():
            self._sums[name] = self._sums.get(name, 0.0) + float(loss)
            if not math.isfinite(self._sums[name]):
                raise TrainingError(
                    f"the loss {name} became {float(loss)}, so no model was saved; "
                    "try a lower --learning_rate"
                )
        return self.mean_losses

    @property
    def mean_losses(self) -> dict[str, float]:
        """Of this epoch so far."""
        return {name: total / self._rounds for name, total in self._sums.items()}

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """The networks are built. Keras would average the first batch over the replicas."""
