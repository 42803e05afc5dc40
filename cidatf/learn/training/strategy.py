"""How the replicas of a strategy share a training step."""

from typing import Any

import tensorflow as tf


def replicas() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync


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
