"""The kinds of model, each of which answers for itself. Commands ask `learner_of` for one."""

import dataclasses
from typing import Any

import numpy as np

from cidatf import recipes
from cidatf.data.augmentation import in_colour
from cidatf.learn import good_parts
from cidatf.learn.adaptation.evidence import Observer
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.upgrade import Upgraded
from cidatf.learn.confidence import Neighbourhoods
from cidatf.learn.first_model import first_model
from cidatf.learn.inputs.lesson import Lesson
from cidatf.learn.inputs.source import Source
from cidatf.learn.labeling import picks
from cidatf.learn.labeling.discovery import Group, find_groups, suspect_groups
from cidatf.learn.labeling.evidence import ABSTAINS
from cidatf.learn.labeling.good_parts import EVEN
from cidatf.learn.labeling.labelers import pseudo_label
from cidatf.learn.training.stages import Session
from cidatf.learn.upgrade import Findings, UpgradeMethod, taught
from cidatf.model.architecture import Architecture
from cidatf.model.model import Model
from cidatf.model.operating_point import OperatingPoint, Promise
from cidatf.recipes import REVIEW, Recipe


@dataclasses.dataclass(frozen=True)
class Picks:
    """The images of a target whose labels would help most.

    Attributes:
        scores: (images, classes). The highest is the guess, if it `has_guesses`.
        is_sure, is_junk: For each of the `rows`.
        seen: The target's neighbourhoods under those guesses, where they can dispute a label.
    """

    rows: np.ndarray
    scores: np.ndarray
    is_sure: np.ndarray
    is_junk: np.ndarray
    has_guesses: bool = True
    seen: Neighbourhoods | None = None


class Learner:
    """Of a model that tells classes apart.

    Attributes:
        tells_classes: Whether held-out accuracy and the checks without labels can judge it.
    """

    tells_classes = True

    def first_model(
        self, source: Source, recipe: Recipe[Any], session: Session, precision: str
    ) -> Model:
        return first_model(source, recipe.source, session, precision)

    def upgrade(
        self,
        parent: Model,
        target: Target,
        lesson: Lesson,
        method: UpgradeMethod,
        recipe: Recipe[Any],
        session: Session,
    ) -> tuple[Model, Findings]:
        if target.new_classes:
            session = dataclasses.replace(session, augment=in_colour(session.augment))
        return taught(parent, target, lesson, method, recipe, session)

    def own_point(self, model: Model) -> OperatingPoint | None:
        """How it decides while no promise has been asked for."""
        return None

    def unknown_groups(
        self, model: Model, images: np.ndarray, wanted: int | None, session: Session
    ) -> list[Group]:
        labeler = recipes.tuned(model.space.pretrained).labeler
        observer = Observer.of("warm-up", model.classifier, model, session)
        unseen = wanted or len(model.class_names)
        evidence = observer.evidence(labeler, Target.unlabeled(images), unseen, "explore images")
        return find_groups(labeler, evidence, wanted)

    def picks(self, model: Model, target: Target, budget: int | None, session: Session) -> Picks:
        """As seen by the pseudo-labeller of the next upgrade."""
        labeler, new = recipes.tuned(model.space.pretrained).labeler, target.new_classes
        labeler = labeler if new else labeler.untrained()
        observer = Observer.of("warm-up", model.classifier, model, session)
        evidence = observer.evidence(labeler, target, name="explore images")
        # Its stored names are those of the known classes alone.
        evidence = dataclasses.replace(evidence, texts=None) if new else evidence
        pseudo = pseudo_label(labeler, evidence)
        scores = picks.class_scores(evidence, pseudo)
        budget = budget or REVIEW.labels_a_class * evidence.num_classes
        rows = picks.informative(evidence, scores, budget, session.rng("picks"))
        labels, seen = scores.argmax(axis=1), Neighbourhoods.of(model.classifier, target.images)
        is_sure = (seen.probabilities.argmax(axis=1) == labels)[rows]
        seen = seen.relabeled(labels)
        is_sure &= seen.dissent(rows, labels[rows]) == 0
        scores[target.shot_rows] = evidence.given
        is_junk = pseudo.labels[rows] == ABSTAINS
        return Picks(rows, scores, is_sure & ~is_junk, is_junk, seen=seen)


class GoodPartsLearner(Learner):
    """Of a model that measures how far an image is from the good parts, its first class."""

    tells_classes = False

    def first_model(
        self, source: Source, recipe: Recipe[Any], session: Session, precision: str
    ) -> Model:
        return good_parts.from_good_parts(source, session.rng("good parts"))

    def upgrade(
        self,
        parent: Model,
        target: Target,
        lesson: Lesson,
        method: UpgradeMethod,
        recipe: Recipe[Any],
        session: Session,
    ) -> tuple[Model, Findings]:
        names = (*parent.class_names, *target.new_classes)
        model = good_parts.with_defects(parent, names, lesson, session.rng("defects"))
        return model, Findings(Upgraded(model), [])

    def own_point(self, model: Model) -> OperatingPoint:
        return OperatingPoint(Promise(model.class_names[0]), EVEN, EVEN)

    def unknown_groups(
        self, model: Model, images: np.ndarray, wanted: int | None, session: Session
    ) -> list[Group]:
        probabilities, suspicion = self._judged(model, images)
        suspects = np.flatnonzero(suspicion >= EVEN)
        return suspect_groups(images, suspects, probabilities, wanted)

    def picks(self, model: Model, target: Target, budget: int | None, session: Session) -> Picks:
        """Images that it would reject or nearly so, of as many kinds."""
        probabilities, suspicion = self._judged(model, target.images)
        budget, rng = budget or REVIEW.suspects, session.rng("picks")
        pool = np.setdiff1d(np.arange(len(suspicion)), target.shot_rows)
        pool = pool[np.argsort(-suspicion[pool], kind="stable")]
        count = max(REVIEW.doubted_a_pick * budget, int(np.sum(suspicion >= EVEN)))
        rows = pool[picks.varied(target.images[pool[:count]], budget, rng)]
        rows = rows[np.argsort(-suspicion[rows], kind="stable")]
        scores = np.pad(probabilities, [(0, 0), (0, len(target.new_classes))])
        scores[:, 0] = 1 - suspicion
        scores[target.shot_rows] = np.eye(scores.shape[1])[target.shot_labels]
        never = np.zeros(len(rows), bool)
        # Its one class is the worst guess for these.
        return Picks(rows, scores, never, never, has_guesses=len(model.class_names) > 1)

    def _judged(self, model: Model, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities, unknown = model.predictor.judge(images)
        promise = self.own_point(model).promise
        suspicion = promise.suspicion(model.class_names, probabilities, unknown)
        return probabilities, np.asarray(suspicion)


def learner_of(architecture: Architecture) -> Learner:
    return GoodPartsLearner() if architecture.knows_good_parts else Learner()
