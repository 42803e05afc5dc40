"""Joins a command to the example store of its model, or does without one."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cidatf.data import sheets
from cidatf.data.domain import Domain, objects
from cidatf.data.location import locate_all
from cidatf.data.names import JUNK
from cidatf.data.photos import is_among
from cidatf.errors import InputError, some, warn
from cidatf.examples.keeping import Intake
from cidatf.examples.labels import edits_of
from cidatf.examples.places import domain_name, is_foreign, store_of
from cidatf.examples.recall import Recalled, Wanted
from cidatf.examples.store import EXAM, SHEET, SHOTS, TEACH, ExampleStore
from cidatf.model.lineage import Lineage, Step, learnt_by
from cidatf.storage.atomic import relative

if TYPE_CHECKING:
    from cidatf.commands.opening import Opened
    from cidatf.config.shared import ExamplesConfig
    from cidatf.features.preparation import Preparer
    from cidatf.features.spaces import InputSpace
    from cidatf.learn.inputs.lesson import Lesson
    from cidatf.learn.inputs.source import Source
    from cidatf.model.folder import ModelFolder
    from cidatf.service.folder import ServingFolder

_TRAINING_METHODS = ("cida", "f2l", "adopt")


@dataclasses.dataclass
class Keeper:
    """One command's use of a store.

    Attributes:
        origin: What has the architecture that its images are kept for.
        is_on: If not, it reads and writes nothing.
        fingerprint: Of the run, under which its shots are kept until it has a model.
        learnt: The domains that this run has learnt so far.
        has_taught: Whether it has, with the store, though it may have been given no image.
    """

    config: ExamplesConfig
    lineage: Lineage
    serving: ServingFolder
    origin: ModelFolder | Source
    store: ExampleStore | None
    is_on: bool
    fingerprint: str = ""
    learnt: list[str] = dataclasses.field(default_factory=list)
    has_taught: bool = False
    _before_lesson: int = 0

    @classmethod
    def of(
        cls,
        config: ExamplesConfig,
        parent: Opened | None,
        lineage: Lineage,
        serving: ServingFolder,
        origin: ModelFolder | Source,
    ) -> Keeper:
        """The choice to keep none is handed down, as is the place of the store."""
        recorded = lineage.last.get("examples") if parent else None
        is_wanted = recorded is not False or bool(config.examples_dir)
        if not (is_wanted if config.keep_examples is None else config.keep_examples):
            return cls(config, lineage, serving, origin, None, False)
        if config.examples_dir:
            store = ExampleStore(Path(config.examples_dir))
            _require_usable(
                store, lineage, [serving.path, *([parent.folder.path] if parent else [])]
            )
        else:
            run = parent and parent.first_run
            places = [Path(os.path.relpath(run / recorded))] if run and recorded else []
            store = store_of(lineage, serving.path, places)
        return cls(config, lineage, serving, origin, store, config.uses_store)

    @classmethod
    def of_model(cls, config: ExamplesConfig, model: Opened) -> Keeper:
        """For a command that trains nothing."""
        serving = model.recorded_folder or model.serving_folder(None)
        lineage = model.folder.lineage
        try:
            return cls.of(config, model, lineage, serving, model.folder)
        except OSError as error:
            warn(f"going on without {error}")
            return cls(config, lineage, serving, model.folder, None, False)

    @property
    def space(self) -> InputSpace:
        return self.origin.architecture.space

    @property
    def preparer(self) -> Preparer:
        from cidatf.features.preparation import Preparer

        return Preparer(self.space, self.config)

    @property
    def has_store(self) -> bool:
        return self.is_on and self.store is not None and self.store.exists

    @property
    def newest_domain(self) -> str | None:
        return next(iter(self._all_learnt()[::-1]), None)

    @property
    def new_name(self) -> str:
        """Of the run's new domain, at the gate."""
        return self.config.domain or self.newest_domain or ""

    def name_of(self, target: Domain, unnamed: str = "") -> str:
        own = domain_name(target, target.place, self.config.data_dir)
        return self.config.domain or own or self.new_name or unnamed

    def earlier_name(self, test: Domain) -> str:
        return domain_name(test, test.place, self.config.data_dir) or "an earlier domain"

    def facts(self, run: Path) -> dict[str, Any]:
        """For the run's step of the lineage."""
        if self.store is None:
            return {"examples": False}
        place = {"examples": relative(self.store.path, run)} if self.store.exists else {}
        return place | ({"learnt": self.learnt} if self.learnt or self.has_taught else {})

    @contextlib.contextmanager
    def intake(self, unnamed: str | None = None) -> Iterator[Intake]:
        assert self.store is not None
        if is_first := not self.store.exists:
            _require_apart(self.store, self.config)
        with self.store.opened(self.lineage.id) as contents:
            if is_first and not self.config.quiet:
                print(
                    f"Labels and a sample of the images are kept in {self.store.path}, for later "
                    "runs to learn from. --nokeep_examples keeps none.",
                )
            for name, bound in self.config.store_bounds.items():
                contents.set(name, bound)
            unnamed = unnamed or self.newest_domain or self.lineage.name
            yield Intake(
                contents, self.preparer, self.config, self.lineage, unnamed, self.fingerprint
            )
            contents.trim()

    def _written(self, write: Callable[[Intake], Any], unnamed: str | None = None) -> Any:
        from cidatf.features.cluster import on_chief

        def work() -> Any:
            with self.intake(unnamed) as intake:
                return write(intake)

        return on_chief(work)

    def keep_source(self, source: Source) -> None:
        """An adopted classifier's images have no labels, or none that a person gave."""
        if not self.is_on or source.is_imagined or not source.train:
            return

        def write(intake: Intake) -> str:
            # With a target, --domain names that.
            name = intake.name(source.train)
            if not {"target", "targets"} & dict(self.config.given_data()).keys():
                name = self.config.domain or name
            if source.train.labels is None:
                intake.unlabeled(source.train, name)
            else:
                intake.source(source.train, source.held_out, name)
            return name

        self.learnt.append(self._written(write))

    def keep_judging(self, labeled: Domain | None, domain: str | None) -> None:
        """Labels that were given to judge a model: a test, an audit, or a sheet."""
        if self.is_on and labeled:
            self._written(lambda intake: intake.judging(labeled, domain or intake.name(labeled)))

    def keep_test(self, test: Domain | None, target: Domain | None) -> None:
        """Of the domain that the run has just learnt, less the images that it was trained on."""
        if test and target and not sheets.picks_of(test, self.config.data_dir):
            test = test.take(~is_among(test.images, target.images))
        self.keep_judging(test, self.newest_domain)

    def keep_earlier(self, labeled: Domain | None) -> None:
        """The test of an earlier domain, all of which may join the exam."""
        if self.is_on and labeled:
            self._written(lambda intake: intake.judging(labeled, intake.name(labeled), share=1))

    def keep_typed(self, labeled: Domain | None, domain: str | None) -> None:
        """Labels to teach with, which this command makes no model of."""

        def write(intake: Intake) -> None:
            assert labeled is not None
            intake.typed(labeled, [domain or intake.name(labeled)] * len(labeled), SHEET)

        if self.is_on and labeled:
            self._written(write)

    @contextlib.contextmanager
    def aside(self, labeled: Domain | None) -> Iterator[None]:
        """For a command that trains nothing, and does its own work even if nothing can be kept.

        Of `labeled` images, a sheet starts a store here, and a mere test does not.
        """
        was_on = self.is_on
        self.is_on &= (
            not labeled or self.has_store or bool(sheets.picks_of(labeled, self.config.data_dir))
        )
        try:
            yield
        except OSError as error:
            warn(f"the labels could not be kept: {error}")
        finally:
            self.is_on = was_on

    def worth_labeling(self, images: Domain, class_names: Sequence[str]) -> Domain:
        """Less those in an exam, whose labels would teach nothing, and those that have one."""
        if not self.has_store:
            return images
        stored = self.recall(class_names)
        spent = stored.images.take(stored.is_exam | (stored.labels != ""))
        return (spent and images.take(~is_among(images.images, spent.images))) or images

    def lesson(
        self, given: Lesson, known: Sequence[str], new: Sequence[str], unnamed: str
    ) -> Lesson:
        """Keeps what a run was given. Returns that less its exam, and with the earlier examples."""
        from cidatf.features.cluster import is_chief, plainly

        if not self.is_on:
            return given
        domains = self._written(lambda intake: self._keep(intake, given, known), unnamed)
        if not self.has_store:
            raise InputError("--examples_dir: all workers must share the example store")
        self.has_taught = True
        recalled = plainly(lambda: self.recall([*known, *new]))
        lesson = given.with_stored(recalled, domains, self._unstored())
        if given.unlabeled and not self.config.quiet and is_chief():
            print(_described(given, lesson), flush=True)
        self.learnt += [name for name in domains if name not in self.learnt]
        exam = recalled.images.take(recalled.is_exam)
        if given.shots and exam and (aside := is_among(given.shots.images, exam.images)).any():
            warn(
                f"{given.shots.origin}: {aside.sum():,} of its images are in the exam, so their "
                f"labels judge models and teach none: {some(given.shots.ids[aside], 3)}"
            )
        return lesson

    def _keep(self, intake: Intake, given: Lesson, known: Sequence[str]) -> list[str]:
        """Returns the domains of the run."""
        self._before_lesson = intake.contents.last_batch()
        targets = given.unlabeled.by_place() if given.unlabeled else []
        domains = [self.config.domain or intake.name(target) for target in targets]
        junk = given.rejects and dataclasses.replace(
            given.rejects, labels=objects([JUNK] * len(given.rejects))
        )
        homes = []
        for part in (part for each in (given.shots, junk) if each for part in each.by_place()):
            names = objects([self._home(intake, part, domains)] * len(part))
            for target, name in zip(targets, domains, strict=True):
                names[is_among(part.images, target.images)] = name
            digests = np.array(intake.typed(part, names.tolist(), SHOTS))
            images = intake.contents.images()
            is_exam = np.array([images[each]["role"] == EXAM for each in digests])
            labels = part.required_labels()
            # A new class must have something to be learnt from.
            untaught = np.setdiff1d(labels, [*labels[~is_exam], *known, JUNK])
            intake.contents.set_role(digests[np.isin(labels, untaught)].tolist(), TEACH)
            homes += [images[each]["domain"] for each in digests]
        # After the shots, which would otherwise fall into the exam.
        for target, name in zip(targets, domains, strict=True):
            intake.unlabeled(target, name)
        return list(dict.fromkeys(domains or homes))

    def _home(self, intake: Intake, shots: Domain, domains: Sequence[str]) -> str:
        """Of shots that are in no target. A folder of shots is seldom a domain of its own."""
        own, retired = intake.name(shots), intake.contents.domains()
        if self.config.domain and not domains:
            return self.config.domain
        if intake.sheet_of(shots) or retired.get(own) is False:
            return own
        in_use = (name for name in self._all_learnt()[::-1] if not retired.get(name))
        return next(iter([*domains, *in_use]), own)

    def recall(self, class_names: Sequence[str]) -> Recalled:
        assert self.store is not None
        with self.store.opened(self.lineage.id) as contents:
            learnt, is_suspect = self._all_learnt(), self._suspicion()
            recalled = Recalled.read(contents, self.lineage, class_names, learnt, is_suspect)
        return recalled.prepared(self.preparer)

    def to_judge_on(self, class_names: Sequence[str], is_wanted: Wanted) -> dict[str, Domain]:
        """Stored images as they lie there, by their domains."""
        if not (self.has_store and self.store):
            return {}
        with self.store.read_only() as contents:
            known = self.lineage, class_names, self._all_learnt(), self._suspicion()
            stored = Recalled.read(contents, *known, is_wanted)
        return {
            name: stored.images.take(stored.domains == name) for name in sorted({*stored.domains})
        }

    def stored_domains(self) -> dict[str, dict[str, Any]]:
        rows = self.store.summary() if self.has_store and self.store else []
        return {row["name"]: row for row in rows}

    def retired_domains(self) -> list[str]:
        return [name for name, domain in self.stored_domains().items() if domain["retired"]]

    def covers(self, steps: Sequence[Step]) -> bool:
        """Whether each domain that these runs have learnt has an exam, or is retired."""
        covered = {
            n for n, each in self.stored_domains().items() if each["exam"] or each["retired"]
        }
        trainings = [step for step in steps if step["method"] in _TRAINING_METHODS]
        return bool(trainings) and all(
            {*step.get("learnt", [None])} <= covered for step in trainings
        )

    def _suspicion(self) -> Callable[[Any], bool]:
        """Of shots whose run broke off, failed or was rolled back. They may have been the cause."""
        history = self.serving.history() if self.serving.exists else []
        cleared = {entry["key"] for entry in history} | set(self.lineage.keys)
        withdrawn = self.serving.rolled_back() if history else set()

        def is_suspect(batch: Any) -> bool:
            if batch["verdict"] is None:
                return batch["model"] != self.fingerprint
            has_failed = batch["verdict"] == "failed" and batch["model"] not in cleared
            return has_failed or batch["model"] in withdrawn

        return is_suspect

    def _all_learnt(self) -> list[str]:
        return learnt_by(self.lineage.runs) + self.learnt

    def _unstored(self) -> int:
        """How many of the lineage's trainings the store knows nothing of."""
        stored = self.stored_domains()
        steps = (step for step in self.lineage.runs if step["method"] in _TRAINING_METHODS)
        return sum(not {*step.get("learnt", [None])} <= stored.keys() for step in steps)

    def teaching_images(self) -> int:
        if not (self.has_store and self.store):
            return 0
        return sum(domain["teach"] for domain in self.store.summary())

    def conclude(self, lineage: Lineage, verdict: str, has_setback: bool) -> None:
        """After a setback, the last lesson taught a model that was dropped."""
        if self.has_store and self.store:
            with self.store.opened(self.lineage.id) as contents:
                edits = edits_of(lineage)
                if has_setback:
                    contents.conclude(self.fingerprint, "", verdict, edits, self._before_lesson)
                contents.conclude(self.fingerprint, lineage.key, verdict, edits)


def _described(given: Lesson, lesson: Lesson) -> str:
    aside = len(given.unlabeled or ()) - len(lesson.unlabeled or ())
    earlier = lesson.earlier.domains if lesson.earlier else ()
    return (
        f"Domain {some(lesson.domains)}: {aside:,} images are set aside as its exam. "
        f"The store adds {len(earlier):,} examples of earlier domains."
    )


def _require_apart(store: ExampleStore, config: ExamplesConfig) -> None:
    """Among the user's images it would be read as a class, and in a model it would be shipped."""
    folders = [Path(place.name) for place in locate_all(config) if place.scheme == "file"]
    folders += [Path(run, "model") for run in [getattr(config, "output_dir", None)] if run]
    for folder in folders:
        if store.path.resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"--examples_dir: the example store would lie in {str(folder)!r}; name another "
                "place for it, or pass --nokeep_examples"
            )


def _require_usable(store: ExampleStore, lineage: Lineage, shipped: Sequence[Path]) -> None:
    place = repr(str(store.path))
    if any(store.path.resolve().is_relative_to(folder.resolve()) for folder in shipped):
        raise InputError(f"--examples_dir: {place} lies in a folder that must hold no image")
    if is_foreign(store.path) or store.owner not in (None, lineage.id):
        raise InputError(
            f"--examples_dir: {place} holds other files, or the examples of an unrelated model; "
            "choose another folder"
        )
