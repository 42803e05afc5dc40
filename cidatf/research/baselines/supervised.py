"""F2L's upper bound: a specialist that is trained on the target's true labels."""

from cidatf.learn.f2l.alignment import Adaptation
from cidatf.learn.training.stages import Stage


def supervised_specialist(job: Adaptation) -> Stage:
    assert job.oracle is not None
    return job.fitting(f"{job.name} (supervised)", (job.images, job.oracle))
