"""The data of an F2L run, read and checked before the first domain is trained."""

import dataclasses

from cidatf.baselines.sequence_methods import method_of
from cidatf.config import FollowConfig
from cidatf.data.domain import Domain
from cidatf.data.photos import distinct
from cidatf.errors import InputError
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
    source: Source | None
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
            elif labeled:
                inputs.require_known(domain, architecture)
            return domain

        source = None if config.source is None else listed("source", config.source, labeled=True)
        architecture, parent = inputs.starting_point(config, "f2l", source)
        earlier = sequence_state.domains_seen(parent) if parent else 1
        # Refuses an alignment that does not fit, before the backbone's long pass.
        method_of(config, architecture.backbone is not None, None)
        total = earlier + len(config.targets)
        if len(config.tests) not in (0, len(config.targets), total):
            raise InputError(
                f"--tests names {len(config.tests)} sets: give {total}, one for each domain from "
                f"the source on, or {len(config.targets)}, one for each of --targets"
            )
        source, *others = Preparer(architecture, config)(
            source,
            *(read("targets", data, bool(config.extra_labels)) for data in config.targets),
            *(read("tests", data, True) for data in config.tests),
        )
        targets = [_distinct(target) for target in others[: len(config.targets)] if target]
        tests = others[len(config.targets) :]
        split = Source.of(source, architecture, config.seed) if source else None
        origin = parent or split
        assert origin is not None
        return cls(origin, split, targets, [*[None] * (total - len(tests)), *tests])

    @property
    def domains(self) -> list[Domain | None]:
        return [self.source.train if self.source else None, *self.targets, *self.tests]


def _distinct(domain: Domain) -> Domain:
    return domain.take(distinct(domain.images)[0])
