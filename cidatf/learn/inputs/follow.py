"""The data of an F2L run, read and checked before the first domain is trained."""

import dataclasses
from typing import Any

import numpy as np

from cidatf import plugins
from cidatf.config.learning import FollowConfig
from cidatf.data.domain import Domain
from cidatf.data.names import JUNK, check_spellings
from cidatf.data.photos import distinct, is_among, marks_of, short_marks
from cidatf.errors import InputError, some, warn
from cidatf.learn.f2l import storage
from cidatf.learn.inputs import good_parts
from cidatf.learn.inputs.class_texts import class_texts
from cidatf.learn.inputs.recipe import follow_recipe
from cidatf.learn.inputs.shots import check_shots
from cidatf.learn.inputs.source import Source
from cidatf.learn.inputs.start import Start
from cidatf.model import reading
from cidatf.model.architecture import Architecture
from cidatf.model.folder import ModelFolder
from cidatf.recipes import Recipe


@dataclasses.dataclass(frozen=True)
class SequenceData:
    """Prepared images.

    Attributes:
        origin: The source to train on, or the model to go on from.
        source: Labeled source images, where the run has any.
        targets: Distinct images, with labels only for a supervised method.
        shots: For each target, its labeled images, if it has any.
        others: Likewise, those that are labeled as junk, or as a class that the model lacks.
        tests: One for each domain of the whole sequence, the source first; None where not given.
        texts: The class names of a first model whose backbone reads text.
    """

    origin: Source | ModelFolder
    recipe: Recipe[Any]
    source: Source | None
    targets: list[Domain]
    shots: list[Domain | None]
    others: list[Domain | None]
    tests: list[Domain | None]
    texts: np.ndarray | None

    @classmethod
    def read(cls, config: FollowConfig, parent: ModelFolder | None) -> "SequenceData":
        start = Start.read(config, "f2l", parent)
        good_parts.refuse(architecture := start.architecture, "f2l")

        def read(flag: str, data: object, labeled: bool) -> Domain:
            needs_labels = labeled or bool(config.shared_classes)
            domain = reading.read(config, flag, data, start.architecture, labeled=needs_labels)
            if config.shared_classes:
                domain = domain.only(config.shared_classes)
            if labeled and flag == "tests":
                domain = reading.scorable(domain, architecture.class_names)
            elif labeled:
                reading.require_known(domain, architecture)
            return domain if labeled else domain.without_labels()

        earlier = storage.domains_seen(start.parent) if start.parent else 1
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
        whole = [read("targets", data, bool(config.extra_labels)) for data in config.targets]
        for target in whole:
            start = start.meeting(target)
        tests = [read("tests", data, True) for data in config.tests]
        shots, junk = _labels_by_domain(config, start.architecture, whole)
        texts = (
            None
            if start.parent
            else class_texts(config, architecture, architecture.class_names, {})
        )
        source, prepared = start.prepare(*map(start.sampled, whole), *shots, *junk, *tests)
        count, origin = len(whole), start.parent or source
        assert origin is not None
        targets, shots, junk = (prepared[n * count : (n + 1) * count] for n in range(3))
        for each, marked in zip(shots, junk, strict=True):
            if each:
                check_shots(each, marked)
        cleaned = [_distinct(t, marked) for t, marked in zip(targets, junk, strict=True) if t]
        marks = np.concatenate([origin.marks, *map(marks_of, filter(None, shots))])
        fair = [reading.unlearnt(test, marks) for test in prepared[3 * count :]]
        padded = [*[None] * (total - len(tests)), *fair]
        return cls(origin, recipe, source, cleaned, shots, junk, padded, texts)

    @property
    def first_source(self) -> Source:
        assert isinstance(self.origin, Source)
        return self.origin

    @property
    def domains(self) -> list[Domain | None]:
        shots = self.shots if any(self.shots) else []
        return [self.source.train if self.source else None, *self.targets, *self.tests, *shots]


def _labels_by_domain(
    config: FollowConfig, architecture: Architecture, targets: list[Domain]
) -> tuple[list[Domain | None], list[Domain | None]]:
    """For each target: its shots, and the images to leave out, which are of no known class."""
    if not (given := reading.read_several(config, "shots", architecture, labeled=True)):
        return [None] * len(targets), [None] * len(targets)
    names = architecture.class_names
    check_spellings([*names, *given.class_names()])
    if new := [name for name in given.class_names() if name not in (*names, JUNK)]:
        warn(
            f"{given.origin}: F2L adds no class, so the images of {some(new)} are left out. "
            "To add them, give the same file to `cidatf cida` first"
        )
    homes, is_known = _homes(given, targets), given.positions(names) >= 0
    shots, others = (
        [given.take((homes == home) & kind) or None for home in range(len(targets))]
        for kind in (is_known, ~is_known)
    )
    return shots, others


def _homes(shots: Domain, targets: list[Domain]) -> np.ndarray:
    """The position of the target that holds each shot. The rest go where all others are."""
    marks, homes = short_marks(shots.images), np.full(len(shots), -1)
    for position, target in enumerate(targets if len(targets) > 1 else ()):
        homes[np.isin(marks, short_marks(target.images))] = position
    found = np.unique(homes[homes >= 0]) if len(targets) > 1 else [0]
    if len(found) != 1 and (homes < 0).any():
        raise InputError(
            f"{shots.origin}: {some(shots.ids[homes < 0], 3)} is in none of --targets, so its "
            "domain is unclear; follow one domain in each run"
        )
    return np.where(homes < 0, found[0], homes)


def _distinct(domain: Domain, left_out: Domain | None) -> Domain:
    if left_out and not (domain := domain.take(~is_among(domain.images, left_out.images))):
        raise InputError(f"{domain.origin}: --shots gives none of its images a known class")
    return domain.take(distinct(domain.images)[0])
