"""A recipe is a list of stages. This runs one, repeatably and resumably."""

import dataclasses
import math
import zlib
from collections.abc import Callable, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation
from cidatf.data.photos import loaded
from cidatf.errors import TrainingError
from cidatf.learn.training.optimizers import Adam
from cidatf.learn.training.round_robin import Batch, RoundRobin, Update
from cidatf.learn.training.strategy import share_out
from cidatf.recipes import FINAL_RATE_SHARE, Training

# Training a backbone takes about 100 MB for each photo in a batch.
_PHOTO_BATCH_DIVISOR = 8
_PREFETCHED_FLOATS = 32_000_000

History = list[dict[str, float]]
Epoch = dict[str, np.ndarray | float]


@dataclasses.dataclass(frozen=True)
class Schedule:
    """A stage's length. A round is one step of each update."""

    epochs: int
    rounds: int

    @property
    def total(self) -> int:
        return self.epochs * self.rounds


@dataclasses.dataclass(frozen=True)
class Stage:
    """Epochs of a round robin.

    Attributes:
        name: Unique within a run.
        prepare: Maps (epoch, rng) to that epoch's data: arrays whose rows are dealt evenly to
            its rounds, and floats to log. It may read the networks, but must keep no state,
            since a resumed run skips the finished epochs.
        augment: The augmentation of each array of images that has one.
    """

    name: str
    schedule: Schedule
    prepare: Callable[[int, np.random.Generator], Mapping[str, np.ndarray | float]]
    updates: Sequence[Update]
    augment: Mapping[str, Augmentation] = dataclasses.field(default_factory=dict)
    trainer: type[RoundRobin] = RoundRobin

    @property
    def state(self) -> list[keras.Variable]:
        """Every variable that training changes."""
        owners = [o for update in self.updates for o in (*update.networks, update.optimizer)]
        return list({id(v): v for owner in owners for v in owner.variables}.values())


class Monitor:
    """Watches training. Workflows override it, to show progress and keep checkpoints."""

    def say(self, message: str) -> None:
        """Reports a choice made from the data."""

    def restore(self, stage: Stage) -> History:
        """Sets the stage's variables to their last checkpoint, and returns the epochs done."""
        return []

    def save(self, stage: Stage, history: History) -> None:
        """Is called at the end of each epoch."""

    def callbacks(self, stage: Stage, epochs_done: int) -> list[keras.callbacks.Callback]:
        """Is called as a stage starts."""
        return []

    def end(self) -> None:
        """Is called as a stage ends, for whatever reason."""


@dataclasses.dataclass
class Session:
    """Runs stages with the user's settings. Randomness derives from (seed, stage, epoch, step)."""

    seed: int = 0
    effort: float = 1.0
    learning_rate: float | None = None
    augment: Sequence[str] = ("auto",)
    monitor: Monitor = dataclasses.field(default_factory=Monitor)
    callbacks: Sequence[keras.callbacks.Callback] = ()
    histories: dict[str, History] = dataclasses.field(default_factory=dict)
    prefix: str = ""

    def within(self, prefix: str) -> "Session":
        """For one of a run's several steps, whose stages have the same names."""
        return dataclasses.replace(self, prefix=prefix)

    def rng(self, purpose: str, epoch: int = 0) -> np.random.Generator:
        """Another wording of a `purpose`, or of a stage's name, gives other weights."""
        words = f"{self.prefix}{purpose}".encode()
        return np.random.default_rng([self.seed, zlib.crc32(words), epoch])

    def source_sample(self, size: int, count: int | None) -> np.ndarray | slice:
        """The rows that stand for the source, or all without a `count`."""
        return self.rng("source sample").permutation(size)[:count] if count else slice(None)

    def schedule(self, training: Training, size: int) -> Schedule:
        """For `size` images: bounds the rounds, scales them by the effort, and makes epochs."""
        (least, most), epochs = training.steps, training.epochs
        rounds = training.passes * size / training.batch_size
        total = math.ceil(min(max(rounds, least), most) * self.effort)
        # An epoch's images are in memory at once, so a long stage gets more epochs.
        epochs = max(min(epochs, math.ceil(total / 8)), math.ceil(total / 400))
        return Schedule(epochs, math.ceil(total / epochs))

    def adam(
        self, training: Training, schedule: Schedule, quick: Sequence[keras.Model] = ()
    ) -> keras.Optimizer:
        """At the recipe's rate, unless the user gave one."""
        rate = peak = self.learning_rate or training.learning_rate
        if training.decays:
            held = int((training.held_share or training.warm_up_share) * schedule.total)
            hold = {"warmup_target": peak, "warmup_steps": held} if held else {}
            cosine = keras.optimizers.schedules.CosineDecay
            start = 0.0 if training.warm_up_share and held else peak
            rate = cosine(start, schedule.total - held, FINAL_RATE_SHARE, **hold)
        options = {"weight_decay": training.weight_decay, "beta_1": training.beta_1}
        return Adam(rate, peak, quick, training.only_kernels_decay, **options)

    def run(self, stage: Stage) -> None:
        stage = dataclasses.replace(stage, name=self.prefix + stage.name)
        history = self.histories[stage.name] = self.monitor.restore(stage)
        try:
            own, trainer = self.monitor.callbacks(stage, len(history)), stage.trainer(stage.updates)
            if len(history) < stage.schedule.epochs:
                callbacks = _StageCallbacks([*own, *self.callbacks], trainer, stage.schedule)
                callbacks.begin()
                self._fit(stage, trainer, history, callbacks)
                callbacks.end(history[-1])
        finally:
            self.monitor.end()

    def _fit(
        self, stage: Stage, trainer: RoundRobin, history: History, callbacks: "_StageCallbacks"
    ) -> None:
        augment = tf.function(
            lambda batch, seed: _augmented(batch, stage.augment, seed), autograph=False
        )
        rounds = stage.schedule.rounds
        for epoch in range(len(history), stage.schedule.epochs):
            rng = self.rng(stage.name, epoch)
            data = stage.prepare(epoch, rng)
            arrays = {
                name: values.reshape(rounds, -1, *values.shape[1:])
                for name, values in data.items()
                if isinstance(values, np.ndarray)
            }
            seeds = rng.integers(2**31, size=(rounds, 2))
            batches = _prefetched(_batches(arrays, seeds).map(augment))
            trainer.fit(
                share_out(batches),
                initial_epoch=epoch,
                epochs=epoch + 1,
                steps_per_epoch=rounds,
                callbacks=callbacks,
                shuffle=False,
                verbose=0,
            )
            if not all(np.isfinite(variable.numpy()).all() for variable in stage.state):
                raise TrainingError("a weight overflowed, so no model was saved")
            notes = {name: value for name, value in data.items() if isinstance(value, float)}
            history.append(trainer.mean_losses | notes)
            self.monitor.save(stage, history)
            if trainer.stop_training:
                break


class _StageCallbacks(keras.callbacks.CallbackList):
    """Each epoch is a `fit`, as its data depends on the last. To callbacks, the stage is one."""

    def __init__(
        self, callbacks: list[keras.callbacks.Callback], trainer: RoundRobin, schedule: Schedule
    ) -> None:
        lengths = {"epochs": schedule.epochs, "steps": schedule.rounds}
        super().__init__(callbacks, add_history=True, model=trainer, verbose=0, **lengths)

    def begin(self) -> None:
        super().on_train_begin()

    def end(self, logs: dict[str, float]) -> None:
        super().on_train_end(logs)

    def on_train_begin(self, logs: object = None) -> None:
        pass

    def on_train_end(self, logs: object = None) -> None:
        pass


def _batches(arrays: Mapping[str, np.ndarray], seeds: np.ndarray) -> tf.data.Dataset:
    """Each round's arrays and seed. Photos come in smaller batches, and are read as they come."""
    photos = {name: values for name, values in arrays.items() if values.dtype == object}
    if not photos:
        return tf.data.Dataset.from_tensor_slices((arrays, seeds))
    arrays = {n: v[:, : max(2, v.shape[1] // _PHOTO_BATCH_DIVISOR)] for n, v in arrays.items()}
    shape = next(iter(photos.values()))[0, 0].load().shape

    def read(index: tf.Tensor, round_: tuple[Batch, tf.Tensor]) -> tuple[Batch, tf.Tensor]:
        batch = dict(round_[0])
        for name in photos:
            pixels = tf.numpy_function(lambda i, n=name: loaded(arrays[n][i]), [index], tf.uint8)
            batch[name] = tf.ensure_shape(pixels, (arrays[name].shape[1], *shape))
        return batch, round_[1]

    others = {name: values for name, values in arrays.items() if name not in photos}
    rounds = tf.data.Dataset.from_tensor_slices((others, seeds)).enumerate()
    return rounds.map(tf.autograph.experimental.do_not_convert(read), num_parallel_calls=4)


def _prefetched(batches: tf.data.Dataset) -> tf.data.Dataset:
    """Far ahead, so that augmentation runs on in one stretch and gets a core of its own."""
    floats = sum(spec.shape.num_elements() for spec in batches.element_spec.values())
    options = tf.data.Options()
    # They would rewrite the augmentation's graph at every epoch, and make it no faster.
    options.experimental_optimization.apply_default_optimizations = False
    return batches.prefetch(max(2, _PREFETCHED_FLOATS // floats)).with_options(options)


def _augmented(batch: Batch, augment: Mapping[str, Augmentation], seed: tf.Tensor) -> Batch:
    """Runs before a batch is shared out, so each replica sees other draws."""
    compact = (tf.uint8, tf.float16)
    result = {n: tf.cast(v, tf.float32) if v.dtype in compact else v for n, v in batch.items()}
    for index, (name, augmentation) in enumerate(augment.items()):
        result[name] = augmentation(batch[name], seed + index)
    return result
