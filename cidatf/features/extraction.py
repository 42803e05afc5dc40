"""Runs a frozen backbone over many images, on every device of this machine."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.preprocessing import Preprocessing
from cidatf.features import bfloat16
from cidatf.features.backbones import Backbone, shared_copy

# On a CPU, small batches are the fastest: they stay in its caches. But see `never_alone`.
_BATCH = {"CPU": 2, "GPU": 32}
_FEW_PATCHES_BELOW = 192
# Enough to decode some batches while others run.
_THREADS = {"CPU": 3, "GPU": 8}

Forward = Callable[[tf.Tensor], tf.Tensor]


def extract(
    backbone: Backbone, preprocessing: Preprocessing, images: np.ndarray, in_bfloat16: bool = False
) -> Iterator[np.ndarray]:
    """Yields the features of paths or pixels, batch by batch and in order."""
    devices = _local_devices("GPU") or _local_devices("CPU")
    size, threads = (table[devices[0].device_type] for table in (_BATCH, _THREADS))
    threads *= len(devices)
    # Matrix products need their rows, and a small image has few patches.
    if preprocessing.size < _FEW_PATCHES_BELOW and backbone.reads_text:
        size *= 2
    shape = size, *preprocessing.shape

    def run(placed: tuple[tf.config.LogicalDevice, Forward], batch: np.ndarray) -> np.ndarray:
        # At one batch size, an image's features do not depend on its company.
        padded = np.resize(preprocessing.load(batch), shape)
        with tf.device(placed[0]):
            return placed[1](tf.constant(padded)).numpy()[: len(batch)]

    # The pool's threads are outside any strategy's scope, so the copies are plain ones.
    with ThreadPoolExecutor(threads) as pool:
        passes = pool.submit(_passes, backbone, tuple(devices), shape, in_bfloat16).result()
        placed = itertools.cycle(zip(devices, passes, strict=True))
        batches = (images[start : start + size] for start in range(0, len(images), size))
        yield from in_order(map(pool.submit, itertools.repeat(run), placed, batches), threads)


@functools.lru_cache(maxsize=2)
def _passes(
    backbone: Backbone,
    devices: Sequence[tf.config.LogicalDevice],
    shape: tuple[int, ...],
    in_bfloat16: bool,
) -> list[Forward]:
    """One for each device. They are kept, since compiling a transformer takes seconds."""

    def traced(device: tf.config.LogicalDevice) -> Forward:
        with tf.device(device):
            network = shared_copy(backbone) if len(devices) == 1 else backbone.load()
            with bfloat16.products_of(network) if in_bfloat16 else contextlib.nullcontext():
                return tf.function(
                    lambda pixels: network(tf.cast(pixels, tf.float32), training=False),
                    autograph=False,
                    jit_compile=_is_transformer(network),
                ).get_concrete_function(tf.TensorSpec(shape, tf.uint8))

    return [*map(traced, devices)]


def in_order(jobs: Iterable[Future[np.ndarray]], ahead: int) -> Iterator[np.ndarray]:
    """Their results. Only a few are submitted ahead, so that memory stays flat."""
    pending: collections.deque[Future[np.ndarray]] = collections.deque()
    for job in jobs:
        pending.append(job)
        if len(pending) > ahead:
            yield pending.popleft().result()
    yield from (job.result() for job in pending)


def _is_transformer(network: keras.Model) -> bool:
    """On a CPU, XLA makes those half as fast again, and makes convolutions slower."""
    kinds = [type(layer).__name__ for layer in network._flatten_layers()]
    return any("Attention" in kind for kind in kinds) and sum("Conv" in k for k in kinds) <= 1


def _local_devices(kind: str) -> list[tf.config.LogicalDevice]:
    """In a cluster, TensorFlow lists the devices of the other workers too."""
    here = tf.constant(0).device.rpartition("/")[0]
    devices = tf.config.list_logical_devices(kind)
    return [device for device in devices if device.name.rpartition("/")[0] in ("", here)]
