"""SHOT (Liang et al. 2020), in its open-set form: fit the encoder to the source's frozen head."""

import numpy as np
import scipy.special
import tensorflow as tf
from sklearn.cluster import KMeans

from cidatf.features.forward import apply
from cidatf.learn.labeling.graph import unit
from cidatf.learn.training import sampling
from cidatf.learn.training.losses import batch_mean
from cidatf.learn.training.round_robin import Batch, Losses
from cidatf.learn.training.stages import Stage
from cidatf.learn.training.strategy import whole_batch
from cidatf.recipes import SHOT_MOST_IMAGES
from cidatf.research.baselines.open_set_job import Gate, OpenSetJob, entropy


def unknown_by_entropy(probabilities: np.ndarray) -> tuple[np.ndarray, float]:
    """Splits the scaled entropies by 2-means. Returns which are high, and the border."""
    entropies = scipy.special.entr(probabilities).sum(axis=1) / np.log(probabilities.shape[1])
    ends = np.array([[entropies.min()], [entropies.max()]])
    if ends[0] == ends[1]:
        return np.zeros(len(probabilities), bool), 1.0
    border = float(KMeans(2, init=ends).fit(entropies[:, None]).cluster_centers_.mean())
    return entropies > border, border


def centroid_labels(features: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The nearest by cosine of the centroids that the probabilities weigh, and then once more."""
    points, weights = unit(features), probabilities
    for _ in range(2):
        cosines = points @ unit(weights.T @ points).T
        labels = np.where(weights.any(axis=0), cosines, -2).argmax(axis=1)
        weights = np.eye(probabilities.shape[1])[labels]
    return labels


def information_losses(logits: tf.Tensor, labels: tf.Tensor) -> Losses:
    """Of (N, K) logits: sure predictions where the label is not −1, and varied ones over all."""
    known = tf.cast(labels >= 0, tf.float32)
    known /= batch_mean(known) + 1e-6
    usage = tf.reduce_mean(whole_batch(tf.nn.softmax(logits)), axis=0)
    fit = tf.reduce_sum(tf.one_hot(labels, logits.shape[1]) * tf.nn.log_softmax(logits), axis=1)
    return {
        "entropy": batch_mean(known * entropy(logits)),
        "diversity": tf.reduce_sum(usage * tf.math.log(usage + 1e-6)),
        "pseudo_labels": -batch_mean(known * fit),
    }


def _survey(job: OpenSetJob, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    features = apply(job.encoder, images)
    return features, scipy.special.softmax(apply(job.known_head, features)[:, :-1], axis=1)


def stages(job: OpenSetJob) -> list[Stage]:
    schedule = job.schedule()

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        images = job.target.images[rng.permutation(len(job.target.images))[:SHOT_MOST_IMAGES]]
        features, probabilities = _survey(job, images)
        known = ~unknown_by_entropy(probabilities)[0] | (not job.target.new_classes)
        labels = np.full(len(images), -1, np.int32)
        labels[known] = centroid_labels(features[known], probabilities[known])
        rows = sampling.shuffled(len(images), schedule.rounds * job.recipe.batch_size, rng)
        return {"target": images[rows], "labels": labels[rows]}

    def losses(batch: Batch) -> Losses:
        logits = job.known_head(job.encoder(batch["target"], training=True))
        return information_losses(logits[:, :-1], batch["labels"])

    update = job.update(losses, [job.encoder], schedule)
    return [Stage("SHOT", schedule, prepare, [update], {"target": job.augmentation})]


def gate(job: OpenSetJob) -> Gate:
    return Gate({"entropy": 1}, unknown_by_entropy(_survey(job, job.target.images)[1])[1])
