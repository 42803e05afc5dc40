"""A transformer's matrix products in bfloat16, which some processors compute twice as fast."""

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path

import keras
import tensorflow as tf


@functools.cache
def is_fast() -> bool:
    """Elsewhere it would be emulated, and slower than float32."""
    info = Path("/proc/cpuinfo")
    if tf.config.list_physical_devices("GPU") or not info.is_file():
        return False
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(info.read_text().split())


@contextlib.contextmanager
def products_of(network: keras.Model) -> Iterator[None]:
    """For a graph that is traced meanwhile. Sums, norms and the residual stream stay in float32."""
    kinds = keras.layers.Dense, keras.layers.EinsumDense
    layers = [layer for layer in network._flatten_layers() if type(layer) in kinds]
    for layer in layers:
        vars(layer)["call"] = functools.partial(_dense, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["call"]


def _dense(layer: keras.Layer, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
    """An attention's projections sum over the first axes of their kernels, as a `Dense` does."""
    given, own = getattr(layer, "equation", "ab,bc->").partition("->")[0].split(",")
    summed, shape = len({*given} & {*own}), layer.kernel.shape
    with tf.init_scope():
        kernel = tf.cast(tf.reshape(layer.kernel, [math.prod(shape[:summed]), -1]), tf.bfloat16)
    rows = tf.cast(tf.reshape(inputs, [-1, kernel.shape[0]]), tf.bfloat16)
    products = tf.matmul(rows, kernel, output_type=tf.float32)
    outputs = tf.reshape(products, [*inputs.shape[:-summed], *shape[summed:]])
    return layer.activation(outputs + layer.bias)
