"""Layers that start alike for one seed, and behave alike on any number of devices."""

import keras
import numpy as np
import tensorflow as tf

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
