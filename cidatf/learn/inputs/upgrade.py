"""The data of a CIDA run, split by class and stripped of the labels that training may not see."""

import dataclasses
from typing import Any

import numpy as np

from cidatf import limits
from cidatf.config.learning import CidaConfig
from cidatf.config.values import LINEAR_METHODS
from cidatf.data.descriptions import in_words
from cidatf.data.domain import Domain, objects
from cidatf.data.names import check_spellings
from cidatf.data.photos import distinct, is_among, marks_of
from cidatf.data.sheets import without_junk
from cidatf.errors import InputError
from cidatf.features.preparation import Preparer
from cidatf.learn.adaptation.target import Target
from cidatf.learn.inputs import good_parts
from cidatf.learn.inputs.class_texts import Described, class_texts, given_descriptions, require_text
from cidatf.learn.inputs.lesson import Lesson
from cidatf.learn.inputs.recipe import upgrade_recipe
from cidatf.learn.inputs.shots import check_shots, draw_shots, refuse_slips, refuse_unnamed_groups
from cidatf.learn.inputs.source import Source
from cidatf.learn.inputs.start import Start, with_weighed_depths
from cidatf.learn.labeling.names import imagined_shots, imagined_steps, name_logits
from cidatf.model import reading
from cidatf.model.architecture import Architecture
from cidatf.model.folder import ModelFolder
from cidatf.model.model import Model
from cidatf.recipes import Recipe


@dataclasses.dataclass(frozen=True)
class UpgradeData:
    """Prepared images. `unlabeled` has no labels, and only the tests are ever scored.

    Attributes:
        source: Given to the upgrade only where its method rereads the source.
        oracle: The classes of `unlabeled`, only for a baseline that is marked `oracle`.
        junk: For benchmarks: images of no class, which are among the `unlabeled`.
        texts: A vector for each class, if the backbone reads text.
        tests_wait: Whether the tests are so large that `with_tests` prepares them after training.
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
    described: Described
    texts: np.ndarray | None
    tests_wait: bool

    @classmethod
    def read(cls, config: CidaConfig, parent: ModelFolder | None) -> "UpgradeData":
        def read(flag: str, labeled: bool = True) -> Domain | None:
            data = getattr(config, flag)
            return (
                None
                if data is None
                else reading.read(config, flag, data, start.architecture, labeled=labeled)
            )

        start, described = _start(config, parent)
        target = _read_target(config, start.architecture)
        start = start.meeting(target)
        shots = reading.read_several(config, "shots", start.architecture, labeled=True)
        shots, marked = without_junk(shots) if shots else (None, None)
        start = start if target else start.meeting(shots)
        test, source_test = read("test"), read("source_test")
        rejects, junk = read("reject", labeled=False), read("junk", labeled=False)
        architecture, preparer = start.architecture, Preparer(start.architecture.space, config)
        recipe = upgrade_recipe(config, architecture)
        source_test = source_test and reading.scorable(source_test, architecture.class_names)
        known = list(architecture.class_names)
        if target and config.drawn_classes:
            target = _with_benchmark_classes(target, config, known)
            if config.skip_bad_images or start.is_large(target):
                (target,) = preparer.admit(target, fills=False)
            assert target is not None
            shots = draw_shots(target, config)
        taught = [*(shots.class_names() if shots else ()), *described]
        new = tuple(name for name in dict.fromkeys(taught) if name not in known)
        class_names = (*known, *new)
        limits.require_within("the model", len(class_names), limits.MOST_CLASSES, "classes")
        check_spellings(class_names)
        if architecture.knows_good_parts and config.upgrades:
            good_parts.check_upgrade(config, class_names, shots)
        meant = {*config.new_classes, *described}
        if shots:
            reading.require_classes("new_classes", config.new_classes, [*class_names], shots.origin)
            refuse_slips(shots, new, known, meant)
        unscored = len(test or ())
        test = test and reading.scorable(test, class_names)
        unscored -= len(test or ())
        test = test or (target if config.drawn_classes else None)
        stored = start.parent.texts if start.parent else None
        texts = class_texts(config, architecture, class_names, described, stored)
        tests = [test, source_test]
        if tests_wait := any(map(start.is_large, tests)):
            test, source_test = preparer.admit(*tests, fills=False)
            tests = []
        source, prepared = start.prepare(
            target and start.sampled(target), shots, rejects, marked, junk, *tests
        )
        if config.starts_from_names and architecture.depths and prepared[0]:
            labeled = _named(prepared[0], class_names, texts)
            architecture, prepared = with_weighed_depths(
                architecture, prepared[0], labeled, prepared
            )
        target, shots, rejects, marked, junk, *tests = prepared
        if marked:
            rejects = rejects.joined(marked) if rejects else marked
            target = target and (target.take(~is_among(target.images, marked.images)) or None)
        test, source_test = tests or (test, source_test)
        if shots:
            check_shots(shots, rejects)
            refuse_unnamed_groups(shots, new, meant, start.parent)
        if target and junk:
            target = target.joined(junk)
        data = cls(
            start.parent or source or _imagined_source(architecture, texts, target),
            recipe,
            class_names,
            new,
            target and target.without_labels(),
            shots,
            test,
            unscored,
            source_test,
            source if config.rereads_source else None,
            target.positions(class_names) if target and config.extra_labels else None,
            rejects,
            junk,
            described,
            texts,
            tests_wait,
        )
        return data if tests_wait else data._without_learnt_tests(config)

    def with_tests(self, config: CidaConfig) -> "UpgradeData":
        test, source_test = Preparer(self.origin.architecture.space, config)(
            self.test, self.source_test
        )
        ready = dataclasses.replace(self, test=test, source_test=source_test, tests_wait=False)
        return ready._without_learnt_tests(config)

    def _without_learnt_tests(self, config: CidaConfig) -> "UpgradeData":
        marks = (
            np.union1d(self.origin.marks, marks_of(self.shots)) if self.shots else self.origin.marks
        )
        # A benchmark's shots are among its test images by design.
        data = self.unscoring(self.shots.images) if self.shots and config.drawn_classes else self
        test, source_test = (reading.unlearnt(d, marks) for d in (data.test, data.source_test))
        return dataclasses.replace(data, test=test, source_test=source_test)

    def unscoring(self, inputs: np.ndarray | None) -> "UpgradeData":
        """Without these images in its test."""
        if not self.test or inputs is None or not len(inputs):
            return self
        return dataclasses.replace(
            self, test=self.test.take(~is_among(self.test.images, inputs)) or None
        )

    @property
    def domains(self) -> list[Domain | None]:
        """All that makes a run the same run. What format 1 lacks comes last, if it is given."""
        source = self.source.train if self.source else None
        target = self.unlabeled and dataclasses.replace(self.unlabeled, labels=self.oracle)
        lines = objects([f"{name}: {texts}" for name, texts in self.described.items()])
        words = Domain("--descriptions", np.zeros((len(lines), 1), np.uint8), lines, lines)
        later = filter(None, [self.rejects, words])
        return [target, self.shots, self.test, self.source_test, source, *later]

    @property
    def lesson(self) -> Lesson:
        return Lesson(self.unlabeled, self.shots, self.rejects)

    def target(self, parent: Model, lesson: Lesson) -> Target:
        target = lesson.target(self.class_names, self.new_classes, parent.space.empty())
        if self.oracle is not None and self.unlabeled:
            shots = target.shots
            target = Target.of(self.unlabeled.images, *shots, self.new_classes, oracle=self.oracle)
        source = self.source.labeled if self.source else None
        target = dataclasses.replace(target, source=source, texts=self.texts)
        new = np.arange(len(parent.class_names), len(self.class_names))
        if self.texts is None or not len(classes := np.setdiff1d(new, target.shot_labels)):
            return target
        if target.only_shots:
            steps = imagined_steps(self.texts, parent.memory.replay.class_means())
            return target.with_imagined(steps[classes], classes)
        return target.with_imagined(imagined_shots(self.texts, target.images)[classes], classes)


def _start(config: CidaConfig, parent: ModelFolder | None) -> tuple[Start, Described]:
    if config.starts_from_names:
        described = given_descriptions(config, ())
        start = Start.of_names(config, list(described))
    else:
        if (
            (config.descriptions is not None or not config.num_shots)
            and config.backbone == "auto"
            and not config.model
        ):
            config = dataclasses.replace(config, backbone="siglip")
        start = Start.read(config, "cida", parent, config.drawn_classes)
        described = given_descriptions(config, start.architecture.class_names)
    if not config.num_shots:
        described = {name: [in_words(name)] for name in config.drawn_classes} | dict(described)
    if described or config.method == "names":
        require_text(start.architecture, "--descriptions" if config.descriptions else "using names")
    if config.method in LINEAR_METHODS and not start.architecture.space.cached_backbone:
        raise InputError(f"--method={config.method} needs a frozen backbone")
    return start, described


def _named(images: Domain, class_names: tuple[str, ...], texts: np.ndarray | None) -> Domain:
    """Labeled by the names that fit them best, as a model with no source has no other labels."""
    assert texts is not None
    best = name_logits(images.images, texts).argmax(axis=1)
    return dataclasses.replace(images, labels=objects(class_names)[best])


def _imagined_source(
    architecture: Architecture, texts: np.ndarray | None, target: Domain | None
) -> Source:
    assert texts is not None and target is not None
    names = objects(architecture.class_names)
    shots = imagined_shots(texts, target.images[distinct(target.images)[0]])[: len(names)]
    train = Domain("--descriptions", shots, names, names)
    return Source(architecture, train, train.take(slice(0)), is_imagined=True)


def _with_benchmark_classes(target: Domain, config: CidaConfig, known: list[str]) -> Domain:
    reading.require_classes("shared_classes", config.shared_classes, known, "the model")
    reading.require_classes(
        "new_classes", config.drawn_classes, target.class_names(), target.origin
    )
    check_spellings([*known, *target.class_names()])
    return target.only([*(config.shared_classes or known), *config.drawn_classes])


def _read_target(config: CidaConfig, architecture: Architecture) -> Domain | None:
    labeled = bool(config.drawn_classes or config.extra_labels)
    try:
        return reading.read_several(config, "target", architecture, labeled=labeled)
    except InputError as error:
        hint = "\nA baseline's oracle needs a labeled target; --oracle_share=0 does without."
        raise InputError(f"{error}{hint * bool(config.extra_labels)}") from error
