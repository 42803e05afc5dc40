"""DANN (Ganin et al. 2016): features that a domain discriminator cannot tell apart."""

from cidatf.learn.training.losses import cross_entropy, domain_loss
from cidatf.learn.training.round_robin import Batch, Losses
from cidatf.learn.training.stages import Stage
from cidatf.research.baselines.open_set_job import Gate, OpenSetJob, reverse


def stages(job: OpenSetJob) -> list[Stage]:
    critic, schedule = job.discriminator("critic"), job.schedule()

    def losses(batch: Batch) -> Losses:
        source, target = job.features(batch)
        logits = (critic(reverse(features, batch["reversal"])) for features in (source, target))
        return {
            "source": cross_entropy(job.known_head(source)[:, :-1], batch["labels"]),
            "domain": domain_loss(*logits),
        }

    update = job.update(losses, [job.encoder, job.known_head, critic], schedule)
    return [job.joint_stage("DANN", schedule, [update])]


def gate(job: OpenSetJob) -> Gate:
    """DANN knows no unknown class, so a low confidence stands for it."""
    return Gate({"confidence": -1}, -job.recipe.threshold)
