"""Bobu et al. 2018: one encoder, trained on alignment + λ × replay (F2L's Equation 3)."""

from cidatf.learn.f2l.alignment import Adaptation, with_labeled
from cidatf.learn.training.stages import Stage


def with_replay(stage: Stage, job: Adaptation, weight: float) -> Stage:
    if not weight:
        # Even unweighted, replayed images would move BatchNorm's statistics.
        return stage
    replayed = job.replayed.images, job.replayed.labels
    return with_labeled(stage, job, "replay", replayed, weight, are_few=False)
