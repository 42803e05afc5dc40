"""The data of an F2L run, read and checked before the first domain is trained."""

import dataclasses

import numpy as np

from cidatf import plugins
from cidatf.config import FollowConfig
from cidatf.data.domain import Domain
from cidatf.data.photos import distinct
from cidatf.errors import InputError
from cidatf.recipes import Recipe, SpecialistRecipe
from cidatf.storage.model_folder import ModelFolder
from cidatf.workflows import inputs, sequence_state
from cidatf.workflows.class_texts import class_texts
from cidatf.workflows.inputs import Source, Start
from cidatf.workflows.methods import follow_recipe


@dataclasses.dataclass(frozen=True)
class SequenceData:
    """Prepared images.

    Attributes:
        origin: The source to train on, or the model to go on from.
        source: Labeled source images, where the run has any.
        targets: Distinct images, with labels only for a supervised method.
        tests: One for each domain of the whole sequence, the source first; None where not given.
        texts: The class names of a first model whose backbone reads text.
    """

    origin: Source | ModelFolder
    recipe: Recipe[SpecialistRecipe]
    source: Source | None
    targets: list[Domain]
    tests: list[Domain | None]
    texts: np.ndarray | None

    @classmethod
    def read(cls, config: FollowConfig) -> "SequenceData":
        start = Start.read(config, "f2l")
        architecture = start.architecture

        def read(flag: str, data: object, labeled: bool) -> Domain:
            needs_labels = labeled or bool(config.shared_classes)
            domain = inputs.read(config, flag, data, start.architecture, labeled=needs_labels)
            if config.shared_classes:
                domain = domain.only(config.shared_classes)
            if labeled and flag == "tests":
                domain = inputs.scorable(domain, architecture.class_names)
            elif labeled:
                inputs.require_known(domain, architecture)
            return domain if labeled else domain.without_labels()

        earlier = sequence_state.domains_seen(start.parent) if start.parent else 1
        recipe = follow_recipe(config, architecture.space.pretrained)
        if plugins.file_of(config.alignment):
            # A mistake in the user's file shows before the backbone's long pass.
            plugins.load("alignment", config.alignment)
        total = earlier + len(config.targets)
        if len(config.tests) not in (0, len(config.targets), total):
            raise InputError(
                f"--tests names {len(config.tests)} sets: give {total}, one for each domain from "
                f"the source on, or {len(config.targets)}, one for each of --targets"
            )
        listed = []
        for data in config.targets:
            listed.append(start.sampled(read("targets", data, bool(config.extra_labels))))
            start = start.meeting(listed[-1])
        listed += [read("tests", data, True) for data in config.tests]
        texts = (
            None
            if start.parent
            else class_texts(config, architecture, architecture.class_names, {})
        )
        source, others = start.prepare(*listed)
        origin = start.parent or source
        assert origin is not None
        targets = [_distinct(target) for target in others[: len(config.targets)] if target]
        tests = others[len(config.targets) :]
        return cls(origin, recipe, source, targets, [*[None] * (total - len(tests)), *tests], texts)

    @property
    def domains(self) -> list[Domain | None]:
        return [self.source.train if self.source else None, *self.targets, *self.tests]


def _distinct(domain: Domain) -> Domain:
    return domain.take(distinct(domain.images)[0])
