"""The data of an F2L run, read and checked before the first domain is trained."""

import dataclasses

import numpy as np

from cidatf.config import FollowConfig
from cidatf.data.domain import Domain
from cidatf.data.preprocessing import Preprocessing, distinct
from cidatf.errors import InputError, some
from cidatf.storage.model_folder import ModelFolder
from cidatf.workflows import inputs, sequence_state
from cidatf.workflows.inputs import Source


@dataclasses.dataclass(frozen=True)
class SequenceData:
    """Prepared images.

    Attributes:
        origin: The source to train on, or the model to go on from.
        source: Labeled source images, where the run has any.
        targets: Distinct images, with labels only for a supervised method.
        tests: One for each domain of the whole sequence, the source first; None where not given.
    """

    origin: Source | ModelFolder
    source: Domain | None
    targets: list[Domain]
    tests: list[Domain | None]

    @classmethod
    def read(cls, config: FollowConfig) -> "SequenceData":
        def read(flag: str, data: object, labeled: bool) -> Domain:
            domain = inputs.read(config, flag, data, labeled=labeled)
            if labeled and flag == "tests":
                domain = inputs.scorable(domain, architecture.class_names)
            elif labeled and (others := set(domain.class_names()) - set(architecture.class_names)):
                raise InputError(
                    f"{domain.origin} has classes that the model lacks: {some(others)}"
                )
            return inputs.prepared(domain, architecture.preprocessing)

        origin = _read_source(config) if config.model is None else ModelFolder(config.model)
        architecture = origin.architecture
        earlier = 1 if isinstance(origin, Source) else sequence_state.domains_seen(origin)
        total = earlier + len(config.targets)
        if len(config.tests) not in (0, len(config.targets), total):
            raise InputError(
                f"--tests names {len(config.tests)} sets: give {total}, one for each domain from "
                f"the source on, or {len(config.targets)}, one for each of --targets"
            )
        if isinstance(origin, Source):
            source: Domain | None = origin.train
        else:
            source = None if config.source is None else read("source", config.source, True)
        targets = [_distinct(read("targets", data, config.supervised)) for data in config.targets]
        tests = [read("tests", data, True) for data in config.tests]
        return cls(origin, source, targets, [*[None] * (total - len(tests)), *tests])

    def labeled_source(self, seed: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The images that trained the source model, however the source reached this run."""
        if self.source is None:
            return None
        architecture, train = self.origin.architecture, self.source
        if isinstance(self.origin, ModelFolder):
            train = Source.of(
                train, architecture.preprocessing, architecture.encoder, 0, seed
            ).train
        return train.images, train.positions(architecture.class_names)


def _read_source(config: FollowConfig) -> Source:
    domain = inputs.read(config, "source", config.source, labeled=True)
    preprocessing = Preprocessing.suited_to(domain, config.image_size, config.channels)
    encoder = config.backbone_or("lenet5" if config.recipe == "paper" else "wide")
    return Source.of(domain, preprocessing, encoder, 0, config.seed)


def _distinct(domain: Domain) -> Domain:
    return domain.take(distinct(domain.images)[0])
