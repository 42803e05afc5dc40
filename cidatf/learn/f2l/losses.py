"""Distances between domains (d in Equation 5)."""

import tensorflow as tf

from cidatf.learn.training.strategy import whole_batch
from cidatf.recipes import MMD_BANDWIDTHS


def mmd(source: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Squared maximum mean discrepancy of (N, D) and (M, D), under five Gaussian kernels.

    Their widths are multiples of the mean squared distance among the source's rows.
    """

    def squares(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        lengths = tf.reduce_sum(first**2, axis=1)[:, None] + tf.reduce_sum(second**2, axis=1)
        return lengths - 2 * tf.matmul(first, second, transpose_b=True)

    scale = tf.reduce_mean(squares(source, source)) + 1e-6

    def kernel(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        distances = squares(first, second) / scale
        return tf.add_n([tf.reduce_mean(tf.exp(-distances / width)) for width in MMD_BANDWIDTHS])

    return kernel(source, source) + kernel(target, target) - 2 * kernel(source, target)


def coral(source: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Deep CORAL: the squared distance between the covariances of (N, D) and (M, D), by 4D²."""

    def covariance(features: tf.Tensor) -> tf.Tensor:
        centred = features - tf.reduce_mean(features, axis=0)
        count = tf.cast(tf.shape(features)[0], features.dtype)
        return tf.matmul(centred, centred, transpose_a=True) / (count - 1)

    return tf.reduce_mean(tf.square(covariance(source) - covariance(target))) / 4


def mutual_information(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Between the classes given to two views, from their (N, K) logits (Ji et al. 2019)."""
    first, second = (whole_batch(tf.nn.softmax(logits)) for logits in (first, second))
    joint = tf.matmul(first, second, transpose_a=True)
    joint = (joint + tf.transpose(joint)) / (2 * tf.reduce_sum(joint)) + 1e-10
    marginal = tf.reduce_sum(joint, axis=0)
    return tf.reduce_sum(joint * tf.math.log(joint / (marginal[:, None] * marginal)))
