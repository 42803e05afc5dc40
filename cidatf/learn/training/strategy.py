"""Everything that depends on how many devices and machines train."""

import functools
import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from cidatf.errors import InputError, TrainingError

Result = TypeVar("Result")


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


def replicas() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync


def is_chief() -> bool:
    strategy = choose_strategy()
    is_cluster = isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
    return not is_cluster or strategy.extended.should_checkpoint


def plainly(work: Callable[[], Result]) -> Result:
    """Works outside the strategy's scope, which belongs to the calling thread alone."""
    if not tf.distribute.has_strategy():
        return work()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def on_chief(work: Callable[[], Result]) -> Result:
    """The chief alone does `work`. All workers wait, and get its JSON result or its error."""
    strategy = tf.distribute.get_strategy()
    if not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        return plainly(work)
    # No worker may still be reading what the chief is about to change.
    _announce(None)
    try:
        outcome = {"result": plainly(work)} if is_chief() else {}
    except (InputError, OSError) as error:
        _announce({"error": str(error)})
        raise
    outcome = _announce(outcome)
    if "error" in outcome:
        raise TrainingError(f"the chief stopped: {outcome['error']}")
    return outcome["result"]


def _announce(value: Any) -> Any:
    """Returns the first replica's value on every worker."""
    strategy = tf.distribute.get_strategy()
    texts = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(
            list(b" " if context.replica_id_in_sync_group else json.dumps(value).encode())
        )
    )
    return json.loads(strategy.gather(texts, axis=0).numpy().astype(np.uint8).tobytes())


def whole_batch(values: tf.Tensor) -> tf.Tensor:
    """Joins every replica's rows, so that a loss is the same on any number of devices."""
    if replicas() == 1:
        return values
    return tf.distribute.get_replica_context().all_gather(values, axis=0)


def share_out(batches: tf.data.Dataset) -> Any:
    """Splits each array of each batch among the replicas. Every worker makes the same batches.

    TensorFlow's own splitting needs all arrays of a batch to be equally long.
    """
    count = replicas()
    if count == 1:
        return batches

    def own_shares(context: tf.distribute.InputContext) -> tf.data.Dataset:
        local = count // context.num_input_pipelines
        first = context.input_pipeline_id * local
        return batches.flat_map(
            lambda batch: tf.data.Dataset.range(first, first + local).map(
                lambda replica: {name: values[replica::count] for name, values in batch.items()}
            )
        )

    return tf.distribute.get_strategy().distribute_datasets_from_function(own_shares)
