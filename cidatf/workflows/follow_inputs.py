"""The data of an F2L run, read and checked before the first domain is trained."""

import dataclasses

import numpy as np

from cidatf.config import FollowConfig
from cidatf.data.domain import Domain
from cidatf.data.photos import distinct
from cidatf.errors import InputError, some
from cidatf.storage.model_folder import ModelFolder
from cidatf.workflows import inputs, sequence_state
from cidatf.workflows.inputs import Source
from cidatf.workflows.preparation import Preparer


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
        def listed(flag: str, data: object, labeled: bool) -> Domain:
            if not config.shared_classes:
                return inputs.read(config, flag, data, labeled=labeled)
            domain = inputs.read(config, flag, data, labeled=True)
            if flag == "source":
                names = domain.class_names()
                inputs.require_classes(
                    "shared_classes", config.shared_classes, names, domain.origin
                )
            domain = domain.only(config.shared_classes)
            return domain if labeled else domain.without_labels()

        def read(flag: str, data: object, labeled: bool) -> Domain:
            domain = listed(flag, data, labeled)
            if labeled and flag == "tests":
                domain = inputs.scorable(domain, architecture.class_names)
            elif labeled and (others := set(domain.class_names()) - set(architecture.class_names)):
                raise InputError(
                    f"{domain.origin} has classes that the model lacks: {some(others)}"
                )
            return domain

        if config.model is None:
            source: Domain | None = listed("source", config.source, labeled=True)
            assert source is not None
            architecture, earlier = inputs.first_architecture(config, "f2l", source), 1
        else:
            parent = ModelFolder(config.model)
            parent.require_sound(config.force)
            architecture, earlier = parent.architecture, sequence_state.domains_seen(parent)
            source = None if config.source is None else read("source", config.source, True)
        inputs.augmentations(config, architecture)
        config.chosen_alignment(pretrained=architecture.backbone is not None)
        total = earlier + len(config.targets)
        if len(config.tests) not in (0, len(config.targets), total):
            raise InputError(
                f"--tests names {len(config.tests)} sets: give {total}, one for each domain from "
                f"the source on, or {len(config.targets)}, one for each of --targets"
            )
        source, *others = Preparer(architecture, config)(
            source,
            *(read("targets", data, config.supervised) for data in config.targets),
            *(read("tests", data, True) for data in config.tests),
        )
        targets = [_distinct(target) for target in others[: len(config.targets)] if target]
        tests = others[len(config.targets) :]
        origin: Source | ModelFolder
        if source and config.model is None:
            origin = Source.of(source, architecture, config.seed)
            source = origin.train
        else:
            origin = parent
        return cls(origin, source, targets, [*[None] * (total - len(tests)), *tests])

    def labeled_source(self, seed: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The images that trained the source model, however the source reached this run."""
        if self.source is None:
            return None
        architecture, train = self.origin.architecture, self.source
        if isinstance(self.origin, ModelFolder):
            train = Source.of(train, architecture, seed).train
        return train.images, train.positions(architecture.class_names)


def _distinct(domain: Domain) -> Domain:
    return domain.take(distinct(domain.images)[0])
