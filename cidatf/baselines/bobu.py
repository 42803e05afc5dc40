"""Bobu et al. 2018: one encoder, trained on alignment + λ × replay (F2L's Equation 3)."""

import dataclasses

import numpy as np

from cidatf.f2l.alignment import Adaptation
from cidatf.recipes import MEMORY_BATCH
from cidatf.training import sampling
from cidatf.training.losses import cross_entropy
from cidatf.training.round_robin import Batch, Losses
from cidatf.training.stages import Stage


def with_replay(stage: Stage, job: Adaptation, weight: float) -> Stage:
    """Adds the replay loss to the encoder's update, which is an alignment's first."""
    memory = job.replayed
    align, *others = stage.updates
    if not len(memory):
        return stage

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray | float]:
        # A generator of its own leaves the alignment's draws as they are without replay.
        own = job.session.rng(f"{stage.name} replay", epoch)
        rows = sampling.shuffled(len(memory), job.schedule.rounds * MEMORY_BATCH, own)
        replayed = {"memory": memory.images[rows], "memory_labels": memory.labels[rows]}
        return {**stage.prepare(epoch, rng), **replayed}

    def losses(batch: Batch) -> Losses:
        aligned = align.losses(batch)
        # Old domains are served with the newest BatchNorm statistics, so they replay with them.
        logits = job.classifier.logits(batch["memory"], training=False)
        return aligned | {"replay": cross_entropy(logits, batch["memory_labels"])}

    update = dataclasses.replace(align, losses=losses, weights={**align.weights, "replay": weight})
    return dataclasses.replace(stage, prepare=prepare, updates=[update, *others])
