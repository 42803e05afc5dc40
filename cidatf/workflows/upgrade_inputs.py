"""The data of a CIDA run, split by class and stripped of the labels that training may not see."""

import dataclasses
import re
from typing import Any

import numpy as np

from cidatf import limits
from cidatf.adaptation.target import Target
from cidatf.config import LINEAR_METHODS, CidaConfig
from cidatf.data.domain import Domain
from cidatf.data.names import check_spellings, lookalikes
from cidatf.data.photos import distinct
from cidatf.errors import InputError, some, warn
from cidatf.model.architecture import Architecture
from cidatf.recipes import Recipe
from cidatf.storage.model_folder import ModelFolder
from cidatf.workflows import inputs
from cidatf.workflows.inputs import Source, Start
from cidatf.workflows.methods import upgrade_recipe


@dataclasses.dataclass(frozen=True)
class UpgradeData:
    """Prepared images. `unlabeled` has no labels, and only the tests are ever scored.

    Attributes:
        source: Given to the upgrade only where its method rereads the source.
        oracle: The classes of `unlabeled`, only for a baseline that is marked `oracle`.
        junk: For benchmarks: images of no class, which are among the `unlabeled`.
    """

    origin: Source | ModelFolder
    recipe: Recipe[Any]
    class_names: tuple[str, ...]
    new_classes: tuple[str, ...]
    unlabeled: Domain | None
    shots: Domain | None
    test: Domain | None
    unscored: int
    source_test: Domain | None
    source: Source | None
    oracle: np.ndarray | None
    rejects: Domain | None
    junk: Domain | None

    @classmethod
    def read(cls, config: CidaConfig) -> "UpgradeData":
        def read(flag: str, labeled: bool = True) -> Domain | None:
            data = getattr(config, flag)
            return (
                None
                if data is None
                else inputs.read(config, flag, data, start.architecture, labeled=labeled)
            )

        start = Start.read(config, "cida", config.new_classes)
        target = _read_target(config, start.architecture)
        start = start.meeting(target)
        shots = read("shots")
        start = start if target else start.meeting(shots)
        test, source_test = read("test"), read("source_test")
        rejects, junk = read("reject", labeled=False), read("junk", labeled=False)
        architecture = start.architecture
        if config.method in LINEAR_METHODS and not architecture.space.cached_backbone:
            raise InputError(f"--method={config.method} needs a frozen backbone")
        recipe = upgrade_recipe(config, architecture.space.pretrained)
        source_test = source_test and inputs.scorable(source_test, architecture.class_names)
        known, taught = list(architecture.class_names), shots
        if target and config.new_classes:
            inputs.require_classes("shared_classes", config.shared_classes, known, "the model")
            inputs.require_classes(
                "new_classes", config.new_classes, target.class_names(), target.origin
            )
            check_spellings([*known, *target.class_names()])
            target = target.only([*(config.shared_classes or known), *config.new_classes])
            taught = _draw_shots(target, config)
        new = tuple(name for name in taught.class_names() if name not in known) if taught else ()
        class_names = (*known, *new)
        limits.require_within("the model", len(class_names), limits.MOST_CLASSES, "classes")
        check_spellings(class_names)
        if shots:
            _warn_of_slips(shots, new, known)
        unscored = len(test or ())
        test = test and inputs.scorable(test, class_names)
        unscored -= len(test or ())
        origin, split, prepared = start.prepare(target, shots, test, source_test, rejects, junk)
        target, shots, test, source_test, rejects, junk = prepared
        if target and config.new_classes:
            shots, test = _draw_shots(target, config), test or target
        if shots:
            _check_shots(shots, rejects)
        if target and junk:
            target = target.joined(junk)
        if test and shots and config.new_classes:
            drawn = distinct(np.concatenate([shots.images, test.images]))[1]
            test = test.take(~np.isin(drawn[len(shots) :], drawn[: len(shots)])) or None
        return cls(
            origin,
            recipe,
            class_names,
            new,
            target and target.without_labels(),
            shots,
            test,
            unscored,
            source_test,
            split if config.rereads_source else None,
            target.positions(class_names) if target and config.extra_labels else None,
            rejects,
            junk,
        )

    @property
    def domains(self) -> list[Domain | None]:
        source = self.source.train if self.source else None
        target = self.unlabeled and dataclasses.replace(self.unlabeled, labels=self.oracle)
        rejects = [self.rejects] if self.rejects else []
        return [target, self.shots, self.test, self.source_test, source, *rejects]

    def target(self) -> Target:
        given = self.unlabeled or self.shots or self.rejects
        assert given is not None
        rejects = self.rejects.images[distinct(self.rejects.images)[0]] if self.rejects else None
        if given is self.rejects:
            return dataclasses.replace(Target.unlabeled(given.images[:0]), rejects=rejects)
        shots = given.images[:0], np.zeros(0, np.int32)
        if self.shots:
            shots = self.shots.images, self.shots.positions(self.class_names)
        source = self.source.labeled if self.source else None
        target = Target.of(given.images, *shots, self.new_classes, source, self.oracle)
        return dataclasses.replace(target, rejects=rejects)


def _read_target(config: CidaConfig, architecture: Architecture) -> Domain | None:
    if config.target is None:
        return None
    labeled = bool(config.new_classes or config.extra_labels)
    try:
        return inputs.read(config, "target", config.target, architecture, labeled=labeled)
    except InputError as error:
        hint = "\nA baseline's oracle needs a labeled target; --oracle_share=0 does without."
        raise InputError(f"{error}{hint * bool(config.extra_labels)}") from error


def _draw_shots(target: Domain, config: CidaConfig) -> Domain:
    rng, rows = np.random.default_rng(config.seed), []
    for name in config.new_classes:
        members = np.flatnonzero(target.labels == name)
        if len(members) < config.num_shots:
            raise InputError(f"--num_shots: the class {name!r} has only {len(members)} images")
        rows.append(rng.choice(members, config.num_shots, replace=False))
    return target.take(np.concatenate(rows))


def _warn_of_slips(shots: Domain, new: tuple[str, ...], known: list[str]) -> None:
    for name in new:
        if close := lookalikes(name, known):
            warn(
                f"{shots.origin}: {name!r} becomes a new class, and is spelt nearly as "
                f"{some(close)}; if that is a typo, correct it or use --aliases"
            )


def _check_shots(shots: Domain, rejects: Domain | None) -> None:
    if unnamed := [name for name in shots.class_names() if re.fullmatch(r"group_\d+", name)]:
        warn(
            f"{shots.origin}: {some(unnamed)} will become classes under these names; "
            "rename each folder, or delete it"
        )
    first, places = distinct(shots.images)
    labels = shots.required_labels()
    for row in np.flatnonzero(labels != labels[first[places]]):
        other = shots.ids[first[places[row]]]
        raise InputError(
            f"{shots.origin}: {other!r} and {shots.ids[row]!r} are one image in two classes"
        )
    if rejects:
        places = distinct(np.concatenate([shots.images, rejects.images]))[1]
        for row in np.flatnonzero(np.isin(places[: len(shots)], places[len(shots) :])):
            raise InputError(f"{shots.origin}: {shots.ids[row]!r} is in --reject too")
