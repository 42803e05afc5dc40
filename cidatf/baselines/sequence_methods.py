"""F2L and each method that its paper compares with, by the name that `--method` takes."""

from cidatf import plugins
from cidatf.baselines.bobu import with_replay
from cidatf.baselines.grcl import grcl_stage
from cidatf.config import FollowConfig
from cidatf.data.domain import Labeled
from cidatf.f2l.alignment import ALIGNMENTS, Adaptation, by_distance
from cidatf.f2l.follow import Method
from cidatf.training.stages import Stage
from cidatf.training.supervised import supervised_stage


def _supervised(job: Adaptation) -> Stage:
    assert job.oracle is not None
    schedule = job.schedule(12, 200, 1200)
    optimizer = job.session.adam(3e-3, schedule)
    return supervised_stage(
        f"{job.name} (supervised)",
        job.classifier,
        job.images,
        job.oracle,
        schedule,
        optimizer,
        job.augmentation,
        train_head=False,
    )


def method_of(config: FollowConfig, pretrained: bool, source: Labeled | None) -> Method:
    """`source` holds the source's images and labels, which GRCL alone needs."""
    name = config.chosen_alignment(pretrained)
    align = ALIGNMENTS.get(name) or by_distance(plugins.load("alignment", name))

    def bobu(job: Adaptation) -> Stage:
        return with_replay(align(job), job, config.bobu_lambda)

    def grcl(job: Adaptation) -> Stage:
        assert source is not None
        return grcl_stage(job, *source)

    return {
        "f2l": Method(align, remembers=True, distils=True),
        "bobu": Method(bobu, remembers=True, distils=False),
        "grcl": Method(grcl, remembers=True, distils=False),
        "specialist": Method(align, remembers=False, distils=False),
        "source_only": Method(None, remembers=False, distils=False),
        "supervised_specialist": Method(_supervised, remembers=False, distils=False),
        "supervised_generalist": Method(_supervised, remembers=True, distils=True),
    }[config.method]
