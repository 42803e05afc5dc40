"""Everything that depends on how many devices train."""

from typing import Any

import tensorflow as tf


def choose_strategy() -> tf.distribute.Strategy:
    """The caller's strategy if in its scope, else a mirrored one where there are several GPUs."""
    if not tf.distribute.has_strategy() and len(tf.config.list_logical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()


def replicas() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync


def whole_batch(values: tf.Tensor) -> tf.Tensor:
    """Joins every replica's rows, so that a loss is the same on any number of devices."""
    if replicas() == 1:
        return values
    return tf.distribute.get_replica_context().all_gather(values, axis=0)


def share_out(batches: tf.data.Dataset) -> Any:
    """Splits each array of each batch among the replicas.

    TensorFlow's own splitting needs all arrays of a batch to be equally long.
    """
    count = replicas()
    if count == 1:
        return batches

    def shares(batch: dict[str, tf.Tensor]) -> tf.data.Dataset:
        return tf.data.Dataset.range(count).map(
            lambda replica: {name: values[replica::count] for name, values in batch.items()}
        )

    strategy = tf.distribute.get_strategy()
    return strategy.distribute_datasets_from_function(lambda _: batches.flat_map(shares))
