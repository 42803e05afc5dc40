"""Lets the audits in the example store correct a candidate's confidence."""

import dataclasses

import numpy as np

from cidatf.commands.keeper import Keeper
from cidatf.examples.labels import current_labels
from cidatf.examples.store import AUDIT
from cidatf.features.preparation import Preparer
from cidatf.learn.candidate import Candidate
from cidatf.learn.confidence import calibrated_by_audits
from cidatf.learn.learners import learner_of


def with_audited_confidence(keeper: Keeper, candidate: Candidate) -> Candidate:
    """It changes no class. Labels that were given as a test serve the scores alone."""
    model = candidate.student or candidate.model
    if not (keeper.has_store and keeper.store):
        return candidate
    with keeper.store.read_only() as contents:
        labels = current_labels(contents, keeper.lineage, lambda _: False)
        audited = [str(contents.file(i)) for i, label in labels.items() if label.kind == AUDIT]
    if not (audited and learner_of(model.classifier.architecture).tells_classes):
        return candidate
    stored = keeper.to_judge_on(model.class_names, lambda _, __, is_exam, ___: is_exam)
    exams = [
        (exam.images, np.where(np.isin(exam.ids, audited), exam.positions(model.class_names), -1))
        for exam in Preparer(model.space, keeper.config)(*stored.values())
        if exam
    ]
    if not exams:
        return candidate
    model = calibrated_by_audits(model, exams)
    if candidate.student:
        return dataclasses.replace(candidate, student=model)
    return dataclasses.replace(candidate, model=model)
