"""Layers that start alike for one seed, and behave alike on any number of devices."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.photos import loaded
from cidatf.recipes import BATCH_NORM_MOMENTUM


def glorot(rng: np.random.Generator) -> keras.initializers.Initializer:
    return keras.initializers.GlorotUniform(int(rng.integers(2**30)))


def dense(width: int, name: str, rng: np.random.Generator, **options: object) -> keras.Layer:
    return keras.layers.Dense(width, name=name, **{"kernel_initializer": glorot(rng), **options})


class _BatchNorm(keras.layers.BatchNormalization):
    """Keras's layer, with quicker kernels for feature maps."""

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if len(inputs.shape) != 4 or (training and self.synchronized):
            return super().call(inputs, training=training)
        moving = self.moving_mean, self.moving_variance
        # oneDNN's fused kernel is ten times slower unless the channels come in eights.
        kernel = _normalise_rows if inputs.shape[3] % 8 else tf.compat.v1.nn.fused_batch_norm
        outputs, *moments = kernel(
            inputs,
            self.gamma.value,
            self.beta.value,
            *(() if training else (variable.value for variable in moving)),
            epsilon=self.epsilon,
            is_training=bool(training),
        )
        for variable, moment in zip(moving, moments, strict=True) if training else ():
            variable.assign(self.momentum * variable + (1 - self.momentum) * moment)
        return outputs

    def as_plain(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        """Its outputs in inference, by a layer that loads without cidatf."""
        plain = keras.layers.BatchNormalization(epsilon=self.epsilon, name=self.name)
        outputs = plain(inputs)
        plain.set_weights(self.get_weights())
        return outputs


def _normalise_rows(
    maps: tf.Tensor,
    scale: tf.Tensor,
    offset: tf.Tensor,
    *moving: tf.Tensor,
    epsilon: float,
    is_training: bool,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """`fused_batch_norm` with each image as one row, since long rows broadcast quickly."""
    _, height, width, channels = maps.shape
    rows = tf.reshape(tf.cast(maps, tf.float32), [-1, height * width * channels])

    def by_channel(values: tf.Tensor) -> tf.Tensor:
        means = tf.reduce_sum(values, 0) / tf.cast(tf.shape(values)[0], tf.float32)
        return tf.reduce_mean(tf.reshape(means, [-1, channels]), 0)

    if is_training:
        mean = by_channel(rows)
        variance = tf.nn.relu(by_channel(rows * rows) - mean * mean)
    else:
        mean, variance = moving
    factor = scale * tf.math.rsqrt(variance + epsilon)
    factors, shifts = (tf.tile(v, [height * width]) for v in (factor, offset - mean * factor))
    outputs = tf.reshape(rows * factors + shifts, [-1, height, width, channels])
    return tf.cast(outputs, maps.dtype), mean, variance


def batch_norm(name: str) -> keras.Layer:
    return _BatchNorm(
        momentum=BATCH_NORM_MOMENTUM, synchronized=tf.distribute.has_strategy(), name=name
    )


def never_alone(network: Callable[[tf.Tensor], Any], inputs: tf.Tensor) -> Any:
    """Runs a lone image beside a copy of itself.

    On a batch of one, oneDNN in TensorFlow 2.22 can fall back to its reference convolution,
    and ResNet-50 then takes minutes.
    """
    count = tf.shape(inputs)[0]
    outputs = network(tf.concat([inputs, inputs[: tf.maximum(2 - count, 0)]], axis=0))
    return tf.nest.map_structure(lambda output: output[:count], outputs)


@functools.lru_cache(maxsize=8)
def _traced(model: keras.Model) -> Callable[[np.ndarray], tf.Tensor]:
    signature = [tf.TensorSpec(model.input.shape, tf.float32)]
    return tf.function(
        functools.partial(never_alone, model), input_signature=signature, autograph=False
    )


def apply(
    model: keras.Model, inputs: np.ndarray, batch_size: int = 256, columns: int | None = None
) -> np.ndarray:
    """Runs a model in inference mode, and keeps its first `columns` outputs."""
    size, outputs = 8 if inputs.dtype == object else batch_size, []
    for start in range(0, len(inputs), size):
        batch = loaded(inputs[start : start + size]).astype(np.float32)
        outputs.append(_traced(model)(batch).numpy()[:, :columns].astype(np.float32))
    return np.concatenate(outputs)
