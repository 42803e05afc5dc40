"""Losses that the methods share. Each is a mean over the batches of all replicas."""

import tensorflow as tf

from cidatf.learn.training.strategy import whole_batch


def batch_mean(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(whole_batch(values))


def cross_entropy(logits: tf.Tensor, labels: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    """logits (N, K), labels (N,). `smoothing` of each label is spread over all K."""
    width = tf.shape(logits)[1]
    wanted = tf.one_hot(labels, width) * (1 - smoothing) + smoothing / tf.cast(width, tf.float32)
    return batch_mean(-tf.reduce_sum(wanted * tf.nn.log_softmax(logits), axis=1))


def unknown_cross_entropy(logits: tf.Tensor) -> tf.Tensor:
    """logits (N, K) of negatives, whose class is the last."""
    return batch_mean(-tf.nn.log_softmax(logits)[:, -1])


def weighted_mean(values: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
    """values, weights (N,). No gradient reaches the weights."""
    if weights is None:
        return batch_mean(values)
    weights = tf.stop_gradient(weights)
    return batch_mean(values * weights) / (batch_mean(weights) + 1e-6)


def called_source(logits: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
    """Cross-entropy of a discriminator's (N, 1) logits against "source", which is positive."""
    return weighted_mean(tf.nn.softplus(-logits[:, 0]), weights)


def domain_loss(
    source: tf.Tensor,
    target: tf.Tensor,
    source_weights: tf.Tensor | None = None,
    target_weights: tf.Tensor | None = None,
) -> tf.Tensor:
    """A discriminator's loss: the sum of its cross-entropies on (N, 1) logits of each domain."""
    return called_source(source, source_weights) + called_source(-target, target_weights)


def squared_distance(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """first, second (N, D)."""
    return batch_mean(tf.reduce_sum(tf.square(first - second), axis=1))


def contrastive(first: tf.Tensor, second: tf.Tensor, temperature: float) -> tf.Tensor:
    """InfoNCE: row i of first (N, D) must pick row i of second among all others, and back."""
    points = tf.math.l2_normalize(tf.concat([whole_batch(first), whole_batch(second)], 0), axis=1)
    size = tf.shape(points)[0]
    logits = tf.matmul(points, points, transpose_b=True) / temperature - 1e4 * tf.eye(size)
    partners = (tf.range(size) + size // 2) % size
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(partners, logits))
