"""The workers of TF_CONFIG, which all run the same command, and what they tell each other."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from cidatf.errors import InputError, TrainingError

Result = TypeVar("Result")

# A new thread starts without it, so `plainly` and the chief's own work wait for nobody.
_joined: ContextVar[tf.distribute.Strategy | None] = ContextVar("cluster", default=None)


def choose_strategy() -> tf.distribute.Strategy:
    """The caller's strategy if in its scope, else one for TF_CONFIG's workers or several GPUs."""
    if tf.distribute.has_strategy():
        return tf.distribute.get_strategy()
    return _own_strategy()


@functools.cache
def _own_strategy() -> tf.distribute.Strategy:
    if os.environ.get("TF_CONFIG"):
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (ValueError, LookupError, RuntimeError) as error:
            raise InputError(f"cannot join the workers of TF_CONFIG: {error}") from error
    if len(tf.config.list_logical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()


def _is_cluster(strategy: tf.distribute.Strategy) -> bool:
    return isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)


@contextlib.contextmanager
def together(is_joined: bool = True) -> Iterator[None]:
    """Within it, all workers take the same steps, and share the work of each."""
    token = _joined.set(s if is_joined and _is_cluster(s := choose_strategy()) else None)
    try:
        yield
    finally:
        _joined.reset(token)


def place() -> tuple[int, int]:
    """This worker's number, which is 0 for the chief, and how many work together."""
    if (strategy := _joined.get()) is None:
        return 0, 1
    replicas = strategy.experimental_local_results(
        strategy.experimental_distribute_values_from_function(lambda c: c.replica_id_in_sync_group)
    )
    return int(replicas[0]) // len(replicas), strategy.num_replicas_in_sync // len(replicas)


def gathered(message: bytes) -> list[bytes]:
    """Every worker's message, on every worker and in their order."""
    if (strategy := _joined.get()) is None:
        return [message]
    devices = len(strategy.extended.worker_devices)

    def framed(context: Any) -> tf.Tensor:
        own = b"" if context.replica_id_in_sync_group % devices else message
        return tf.constant(np.append(np.int32(len(own)), _words(own)))

    try:
        words = strategy.gather(strategy.experimental_distribute_values_from_function(framed), 0)
    except tf.errors.OpError as error:
        raise OSError("a worker is gone; the same commands go on from here") from error
    rest, messages = memoryview(words.numpy().tobytes()), []
    while rest:
        length = int(np.frombuffer(rest[:4], np.int32)[0])
        messages.append(bytes(rest[4 : 4 + length]))
        rest = rest[4 + length + -length % 4 :]
    return messages[::devices]


def require_alike(value: str, subject: str) -> None:
    if len({*gathered(value.encode())}) > 1:
        raise InputError(f"all workers need the same {subject}, or else --exact_features")


def _words(data: bytes) -> np.ndarray:
    """A collective operation takes no bytes."""
    return np.frombuffer(data + bytes(-len(data) % 4), np.int32)


def is_chief() -> bool:
    strategy = choose_strategy()
    return not _is_cluster(strategy) or strategy.extended.should_checkpoint


def plainly(work: Callable[[], Result]) -> Result:
    """Works outside the strategy's scope, which belongs to the calling thread alone."""
    if not tf.distribute.has_strategy():
        return work()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def on_chief(work: Callable[[], Result]) -> Result:
    """The chief alone does `work`. All workers wait, and get its JSON result or its error."""
    if _joined.get() is None:
        return plainly(work)
    # No worker may still be reading what the chief is about to change.
    _announce(None)
    try:
        with together(False):
            outcome = {"result": plainly(work)} if is_chief() else {}
    except (InputError, OSError) as error:
        _announce({"error": str(error)})
        raise
    outcome = _announce(outcome)
    if "error" in outcome:
        raise TrainingError(f"the chief stopped: {outcome['error']}")
    return outcome["result"]


def _announce(value: Any) -> Any:
    return json.loads(gathered(json.dumps(value).encode())[0])
