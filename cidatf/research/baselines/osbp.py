"""OSBP (Saito et al. 2018): the encoder pushes each target image off the unknown's boundary."""

import tensorflow as tf

from cidatf.learn.training.losses import batch_mean, cross_entropy
from cidatf.learn.training.round_robin import Batch, Losses
from cidatf.learn.training.stages import Stage
from cidatf.research.baselines.open_set_job import Gate, OpenSetJob, reverse


def boundary_loss(logits: tf.Tensor) -> tf.Tensor:
    """Least where the last of (N, K + 1) logits has a probability of t = 0.5."""
    odds = logits[:, -1] - tf.reduce_logsumexp(logits[:, :-1], axis=1)
    return batch_mean(tf.nn.softplus(odds) + tf.nn.softplus(-odds)) / 2


def stages(job: OpenSetJob) -> list[Stage]:
    schedule = job.schedule()

    def losses(batch: Batch) -> Losses:
        source, target = job.features(batch)
        opposed = reverse(target, tf.ones_like(batch["reversal"]))
        return {
            "source": cross_entropy(job.known_head(source), batch["labels"]),
            "boundary": boundary_loss(job.known_head(opposed)),
        }

    update = job.update(losses, [job.encoder, job.known_head], schedule)
    return [job.joint_stage("OSBP", schedule, [update])]


def gate(job: OpenSetJob) -> Gate:
    return Gate({"unknown_margin": 1}, 0)
