"""Runs a network in inference mode."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.photos import loaded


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
