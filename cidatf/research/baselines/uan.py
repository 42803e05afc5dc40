"""UAN (You et al. 2019): align the images that seem to be of classes that both domains have."""

import tensorflow as tf

from cidatf.learn.training.losses import cross_entropy, domain_loss
from cidatf.learn.training.round_robin import Batch, Losses
from cidatf.learn.training.stages import Stage
from cidatf.learn.training.strategy import whole_batch
from cidatf.model.networks.heads import CLUES, clues
from cidatf.recipes import UAN_SOURCE_TEMPERATURE
from cidatf.research.baselines.open_set_job import Gate, OpenSetJob, reverse


def transferability(logits: tf.Tensor, familiarity: tf.Tensor) -> tf.Tensor:
    """w^t (N,): likeness to the source less the scaled entropy. For the source, w^s is −w^t."""
    signs = dict(zip(CLUES, tf.unstack(clues(logits, familiarity), axis=1), strict=True))
    return signs["familiarity"] - signs["entropy"]


def _stretched(weights: tf.Tensor) -> tf.Tensor:
    """To 0..1 within the batch."""
    least, most = tf.reduce_min(whole_batch(weights)), tf.reduce_max(whole_batch(weights))
    return (weights - least) / (most - least + 1e-6)


def stages(job: OpenSetJob) -> list[Stage]:
    """`job.judge` is D′, which the encoder does not try to fool."""
    critic, schedule = job.discriminator("critic"), job.schedule()

    def losses(batch: Batch) -> Losses:
        features = job.features(batch)
        source, target = map(job.known_head, features)
        familiarity = [job.judge(tf.stop_gradient(side)) for side in features]
        weights = (
            _stretched(-transferability(source / UAN_SOURCE_TEMPERATURE, familiarity[0])),
            _stretched(transferability(target, familiarity[1])),
        )
        first, second = (critic(reverse(side, batch["reversal"])) for side in features)
        return {
            "source": cross_entropy(source[:, :-1], batch["labels"]),
            "domain": domain_loss(first, second, *weights),
            "familiarity": domain_loss(*familiarity),
        }

    update = job.update(losses, [job.encoder, job.known_head, critic, job.judge], schedule)
    return [job.joint_stage("UAN", schedule, [update])]


def gate(job: OpenSetJob) -> Gate:
    """Unknown where w^t is below w_0."""
    return Gate({"entropy": 1, "familiarity": -1}, -job.recipe.threshold)
