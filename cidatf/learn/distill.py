"""A candidate whose teacher stays as it is, and which is about to get a student."""

from typing import Any

from cidatf.data.photos import marks_of
from cidatf.learn.candidate import Candidate
from cidatf.learn.f2l import storage
from cidatf.learn.inputs.distill import DistillData
from cidatf.model.folder import ModelFolder


def as_teacher(folder: ModelFolder, data: DistillData, facts: dict[str, Any]) -> Candidate:
    last, model = folder.lineage.last, folder.model()
    facts = facts | {"settings": last.get("settings", {})}
    # A test must leave out what the student learnt with labels.
    marked = model.with_marks(marks_of(data.shots)) if data.shots else model
    if not storage.is_sequence(folder):
        return Candidate(marked, model, facts)
    extras = storage.extras_of(storage.load_state(folder))
    return Candidate(marked, model, facts | {"domains": last["domains"]}, extras)
