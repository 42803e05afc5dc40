"""STA (Liu et al. 2019): separate the unknown images, then align only the others."""

import tensorflow as tf

from cidatf.learn.training.losses import batch_mean, cross_entropy, domain_loss, weighted_mean
from cidatf.learn.training.round_robin import Batch, Losses
from cidatf.learn.training.stages import Stage
from cidatf.learn.training.strategy import whole_batch
from cidatf.recipes import STA_EXTREMES, STA_UNKNOWN_FROM
from cidatf.research.baselines.open_set_job import Gate, OpenSetJob, entropy, reverse


def extremes(similarity: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """(N,) marks of the batch's sixteenth most like a known class, and of the least like any."""
    ranked = tf.sort(whole_batch(similarity))
    count = tf.maximum(tf.size(ranked) // STA_EXTREMES, 1)
    marks = similarity >= ranked[-count], similarity <= ranked[count - 1]
    return tf.cast(marks[0], tf.float32), tf.cast(marks[1], tf.float32)


def stages(job: OpenSetJob) -> list[Stage]:
    """Step 1 alone, then steps 1 and 2 in turn. `job.judge` is G_b, positive for "known"."""
    one_against_all, critic = job.discriminator("G_c", job.num_known), job.discriminator("G_d")
    head, schedule = job.known_head, job.schedule()

    def separate(batch: Batch) -> Losses:
        source, target = job.features(batch)
        wanted = tf.one_hot(batch["labels"], job.num_known)
        binary = tf.nn.sigmoid_cross_entropy_with_logits(wanted, one_against_all(source))
        similarity, verdicts = tf.reduce_max(one_against_all(target), axis=1), job.judge(target)
        return {
            "source": cross_entropy(head(source)[:, :-1], batch["labels"]),
            "one_against_all": batch_mean(tf.reduce_mean(binary, axis=1)),
            "separation": domain_loss(verdicts, verdicts, *extremes(similarity)),
        }

    def adapt(batch: Batch) -> Losses:
        source, target = job.features(batch)
        logits, verdicts = head(target), job.judge(target)[:, 0]
        known, (_, unknown) = tf.sigmoid(verdicts), extremes(verdicts)
        unknown *= tf.cast(batch["progress"] >= STA_UNKNOWN_FROM, tf.float32)
        first, second = (critic(reverse(side, batch["reversal"])) for side in (source, target))
        return {
            "known": cross_entropy(head(source), batch["labels"]),
            "unknown": weighted_mean(-tf.nn.log_softmax(logits)[:, -1], unknown),
            "domain": domain_loss(first, second, target_weights=known),
            "entropy": weighted_mean(entropy(logits[:, :-1]), known),
        }

    separating = [job.encoder, head, one_against_all, job.judge]
    # G_b would learn from an untrained G_c, and the encoder would then keep its errors.
    warm_up = job.update(separate, separating[2:], schedule)
    updates = [
        job.update(separate, separating, schedule),
        job.update(adapt, [job.encoder, head, critic], schedule),
    ]
    return [
        job.joint_stage("STA separation", schedule, [warm_up]),
        job.joint_stage("STA", schedule, updates),
    ]


def gate(job: OpenSetJob) -> Gate:
    return Gate({"unknown_margin": 1}, 0)
