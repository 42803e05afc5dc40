"""Runs a frozen backbone over many images, on every device of this machine."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.preprocessing import Preprocessing
from cidatf.features.backbones import Backbone, shared_copy

# On a CPU, small batches are the fastest: they stay in its caches. But see `never_alone`.
_BATCH = {"CPU": 2, "GPU": 32}
_FEW_PATCHES_BELOW = 192
# Enough to decode some batches while others run.
_THREADS = {"CPU": 3, "GPU": 8}


def extract(
    backbone: Backbone, preprocessing: Preprocessing, images: np.ndarray
) -> Iterator[np.ndarray]:
    """Yields the features of paths or pixels, batch by batch and in order."""
    devices = _local_devices("GPU") or _local_devices("CPU")
    size, threads = (table[devices[0].device_type] for table in (_BATCH, _THREADS))
    threads *= len(devices)
    # Matrix products need their rows, and a small image has few patches.
    if preprocessing.size < _FEW_PATCHES_BELOW and backbone.reads_text:
        size *= 2

    def placed(device: tf.config.LogicalDevice) -> Callable[[np.ndarray], np.ndarray]:
        with tf.device(device):
            network = shared_copy(backbone) if len(devices) == 1 else backbone.load()
            signature = tf.TensorSpec((size, *preprocessing.shape), tf.uint8)
            forward = tf.function(
                lambda pixels: network(tf.cast(pixels, tf.float32), training=False),
                autograph=False,
                jit_compile=_is_transformer(network),
            ).get_concrete_function(signature)

        def run(batch: np.ndarray) -> np.ndarray:
            pixels = preprocessing.load(batch)
            # At one batch size, an image's features do not depend on its company.
            padded = np.resize(pixels, (size, *preprocessing.shape))
            with tf.device(device):
                return forward(tf.constant(padded)).numpy()[: len(batch)]

        return run

    # The pool's threads are outside any strategy's scope, so the copies are plain ones.
    with ThreadPoolExecutor(threads) as pool:
        runners = itertools.cycle([pool.submit(placed, device).result() for device in devices])
        batches = (images[start : start + size] for start in range(0, len(images), size))
        yield from in_order(map(pool.submit, runners, batches), threads)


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
