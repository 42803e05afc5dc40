"""How a model does on each domain of its example store. With its answers noted, no TensorFlow."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cidatf.checks.exams import Exam
from cidatf.config.values import PathLike
from cidatf.data.names import JUNK
from cidatf.examples.labels import UNCLEAR, Label, current_labels
from cidatf.examples.recall import all_images
from cidatf.examples.store import ANSWERS, AUDIT, CONTEST, EXAM, FINDINGS, TEST, Contents
from cidatf.model.lineage import Lineage
from cidatf.recipes import REVIEW
from cidatf.reports.commands import command

if TYPE_CHECKING:
    from cidatf.commands.keeper import Keeper
    from cidatf.model.folder import ModelFolder
    from cidatf.model.predictor import Predictor

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Examined:
    """A model's exams by their domains, and the digests of the images there that lack a label."""

    exams: dict[str, Exam]
    unlabeled: dict[str, list[str]]

    @classmethod
    def of(cls, keeper: Keeper, model: ModelFolder) -> Examined:
        assert keeper.store is not None
        with keeper.store.read_only() as contents:
            labels = _exam_labels(contents, model.lineage)
            answers = contents.notes(ANSWERS).get(model.lineage.key, {})
        if any(label.name and i not in answers for e in labels.values() for i, label in e.items()):
            answers = note_answers(keeper, model.lineage.key, lambda: _predictor(model))
        exams, unlabeled = {}, {}
        for domain, exam in labels.items():
            unlabeled[domain] = [image for image, label in exam.items() if not label.name]
            pairs = [
                (answers[i], label) for i, label in exam.items() if label.name and i in answers
            ]
            # A model of good parts has no name for a defect.
            right = [a == n if a else n not in model.class_names for a, (n, _) in pairs]
            picked = [label.kind not in (AUDIT, TEST) for _, label in pairs]
            exams[domain] = Exam(
                np.array(right, bool), np.array(picked, bool), len(unlabeled[domain])
            )
        return cls(exams, unlabeled)


def _predictor(model: ModelFolder) -> Predictor:
    from cidatf.runtime import start_tensorflow

    start_tensorflow()
    return model.served_predictor()


def _exam_labels(contents: Contents, lineage: Lineage) -> dict[str, dict[str, Label]]:
    """Of the domains in use. An audit of two models is no fair sample, and is left out."""
    labels, retired = current_labels(contents, lineage, lambda _: False), contents.domains()
    exams: dict[str, dict[str, Label]] = defaultdict(dict)
    for image, row in contents.images().items():
        label = labels.get(image, Label(UNCLEAR, ""))
        is_scored = label.name not in (None, JUNK) and label.kind != CONTEST
        if row["role"] == EXAM and is_scored and not retired[row["domain"]]:
            exams[row["domain"]][image] = label
    return exams


def note_answers(keeper: Keeper, key: str, load: Callable[[], Predictor]) -> dict[str, str]:
    """Of the model with this key, for every exam image. It is asked about the new ones alone."""
    if not (keeper.has_store and keeper.store):
        return {}
    with keeper.store.read_only() as contents:
        noted = contents.notes(ANSWERS).get(key, {})
        exam = [image for image, row in contents.images().items() if row["role"] == EXAM]
        new = all_images(contents, [image for image in exam if image not in noted])
    answers = {image: noted[image] for image in exam if image in noted}
    if new:
        predictor = load()
        from cidatf.commands.predict import classify

        given = classify(predictor, new, dataclasses.replace(keeper.config, quiet=True))[1]
        answers |= zip(new.ids, given.names_or_blanks, strict=True)
        # They can be worked out again, so a store that cannot be written to loses nothing.
        with contextlib.suppress(OSError), keeper.store.opened(keeper.lineage.id) as contents:
            contents.note(ANSWERS, key, answers)
    return answers


def domain_rows(keeper: Keeper, model: ModelFolder, place: PathLike) -> list[Row]:
    """With the batches that `drift` has found to be of no known domain. `place` is of --model."""
    assert keeper.store is not None
    exams = Examined.of(keeper, model).exams
    with keeper.store.read_only() as contents:
        stored, findings = contents.summary(), contents.notes(FINDINGS)
    rows = {row["name"]: row for row in stored}
    # A finding about an earlier model says nothing of what this one needs.
    urgent = {n: f for n, f in findings.items() if f["next"] and f["model"] == model.lineage.key}
    blank = {"retired": False, "last_seen": "", "teach": 0, "exam": 0, "labels": 0}
    rows |= {name: {"name": name, **blank} for name in urgent if name not in rows}
    best = max((exam.accuracy.value for exam in exams.values() if exam.accuracy), default=0)
    for name, row in rows.items():
        exam, found = exams.get(name), findings.get(name, {})
        accuracy = exam and exam.accuracy
        row |= {"accuracy": accuracy and accuracy.value, "interval": accuracy and accuracy.interval}
        row["scored"] = len(exam.is_right) if exam and accuracy else 0
        row["last_seen"] = max(row["last_seen"] or "", found.get("date", ""))
        row["drift"] = found.get("finding")
        row["next"] = None if row["retired"] else _next(place, name, exam, best, urgent.get(name))
    return [*rows.values()]


def _next(
    place: PathLike, domain: str, exam: Exam | None, best: float, found: Mapping[str, str] | None
) -> str:
    """`best` is the highest accuracy on any domain, which shows what the model can do."""
    accuracy, sheet = exam and exam.accuracy, {"domain": domain, "output_dir": "SHEET"}
    if found:
        return found["next"]
    if accuracy and accuracy.high < best - REVIEW.tolerated_gap:
        return command("review", model=place, images="NEW_IMAGES", **sheet)
    if not accuracy or accuracy.high - accuracy.low > REVIEW.widest_interval:
        images = None if exam and exam.unlabeled else "NEW_IMAGES"
        return command("review --audit", model=place, images=images, **sheet)
    return command("drift", model=place, images="NEW_IMAGES", domain=domain)
