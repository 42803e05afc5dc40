"""The data of a CIDA run, split by class and stripped of the labels that training may not see."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cidatf.cida.upgrade import Target
from cidatf.config import CidaConfig
from cidatf.data.domain import Domain, check_spellings
from cidatf.data.preprocessing import Preprocessing, distinct
from cidatf.errors import InputError, some
from cidatf.networks.classifier import Architecture
from cidatf.workflows import inputs
from cidatf.workflows.inputs import Source


def read_source(config: CidaConfig) -> Source:
    domain = inputs.read(config, "source", config.source, labeled=True)
    names = domain.class_names()
    _require_classes("shared_classes", config.shared_classes, names, domain.origin)
    shared = config.shared_classes or [name for name in names if name not in config.new_classes]
    domain = domain.only(shared)
    if config.recipe == "paper":
        preprocessing = Preprocessing(config.image_size or 32, config.channels or 3)
        return Source.of(domain, preprocessing, config.backbone_or("cida_digits"), 32, config.seed)
    preprocessing = Preprocessing.suited_to(domain, config.image_size, config.channels)
    return Source.of(domain, preprocessing, config.backbone_or("small"), 0, config.seed)


def _require_classes(flag: str, wanted: Sequence[str], names: list[str], origin: str) -> None:
    if missing := [name for name in wanted if name not in names]:
        raise InputError(f"--{flag}: {origin} has no class {some(missing)}; it has {some(names)}")


@dataclasses.dataclass(frozen=True)
class UpgradeData:
    """Prepared images. `unlabeled` has no labels, and only `test` is ever scored."""

    class_names: tuple[str, ...]
    new_classes: tuple[str, ...]
    unlabeled: Domain | None
    shots: Domain | None
    test: Domain | None
    unscored: int

    @classmethod
    def read(cls, config: CidaConfig, parent: Architecture) -> "UpgradeData":
        def read(flag: str, labeled: bool) -> Domain | None:
            data = getattr(config, flag)
            return None if data is None else inputs.read(config, flag, data, labeled=labeled)

        known = list(parent.class_names)
        target = read("target", labeled=bool(config.new_classes))
        shots, test = read("shots", labeled=True), read("test", labeled=True)
        if target and config.new_classes:
            _require_classes("shared_classes", config.shared_classes, known, "the model")
            _require_classes("new_classes", config.new_classes, target.class_names(), target.origin)
            check_spellings([*known, *target.class_names()])
            target = target.only([*(config.shared_classes or known), *config.new_classes])
            shots, test = _draw_shots(target, config), test or target
        new = tuple(name for name in shots.class_names() if name not in known) if shots else ()
        class_names = (*known, *new)
        check_spellings(class_names)
        unscored = len(test or ())
        test = test and inputs.scorable(test, class_names)
        unscored -= len(test or ())
        target, shots, test = (
            domain and inputs.prepared(domain, parent.preprocessing)
            for domain in (target, shots, test)
        )
        if shots:
            _check_shots(shots)
        if test and shots and config.new_classes:
            drawn = distinct(np.concatenate([shots.images, test.images]))[1]
            test = test.take(~np.isin(drawn[len(shots) :], drawn[: len(shots)])) or None
        return cls(class_names, new, target and target.without_labels(), shots, test, unscored)

    def target(self) -> Target:
        given = self.unlabeled or self.shots
        assert given is not None
        if self.shots is None:
            return Target.of(given.images, given.images[:0], np.zeros(0, np.int32), ())
        labels = self.shots.positions(self.class_names)
        return Target.of(given.images, self.shots.images, labels, self.new_classes)


def _draw_shots(target: Domain, config: CidaConfig) -> Domain:
    rng, rows = np.random.default_rng(config.seed), []
    for name in config.new_classes:
        members = np.flatnonzero(target.labels == name)
        if len(members) < config.num_shots:
            raise InputError(f"--num_shots: the class {name!r} has only {len(members)} images")
        rows.append(rng.choice(members, config.num_shots, replace=False))
    return target.take(np.concatenate(rows))


def _check_shots(shots: Domain) -> None:
    first, places = distinct(shots.images)
    labels = shots.required_labels()
    for row in np.flatnonzero(labels != labels[first[places]]):
        other = shots.ids[first[places[row]]]
        raise InputError(
            f"{shots.origin}: {other!r} and {shots.ids[row]!r} are one image in two classes"
        )
