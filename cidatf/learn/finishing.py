"""What a model learns of a domain once it is trained: its confidence, a profile, and its shots."""

import numpy as np

from cidatf.data.domain import Domain
from cidatf.data.photos import marks_of, rows_in
from cidatf.errors import warn
from cidatf.learn.adaptation.target import Target
from cidatf.learn.confidence import Neighbourhoods, calibrated
from cidatf.learn.profiling import profiled
from cidatf.learn.training.stages import Session
from cidatf.model.model import Model
from cidatf.recipes import CALIBRATION

_NAMED_DISPUTES = 20


def finished(
    model: Model,
    parent: Model,
    target: Target,
    shots: Domain | None,
    session: Session,
    left_out: tuple[np.ndarray, np.ndarray] | None = None,
    purpose: str = "finishing",
    doubt: float = 0,
) -> tuple[Model, list[dict[str, str]]]:
    """Returns the model, and the shots whose labels it disputes."""
    model, rng = model.succeeding(parent), session.rng(purpose)
    if shots:
        model = model.with_marks(marks_of(shots))
    if len(target.images) < CALIBRATION.fewest_images:
        return model, []
    if len(target.images) > CALIBRATION.most_images:
        target = target.sample(CALIBRATION.most_images, rng)
    seen = Neighbourhoods.of(model.classifier, target.images)
    # Shots of new classes alone are no picture of a domain.
    if not target.only_shots or len(target.new_classes) < len(np.unique(target.shot_labels)):
        hidden = None
        if left_out:
            picks, given = left_out
            hidden = target.shot_rows[picks], target.shot_labels[picks], given
        error = seen.error(hidden, doubt)
        model = calibrated(model, seen.as_if_unseen(model.classifier), error)
        model = profiled(model, np.delete(target.images, target.imagined_rows, axis=0), rng)
    return model, disputed_labels(seen, parent, target, shots) if shots else []


def disputed_labels(
    seen: Neighbourhoods, parent: Model, target: Target, shots: Domain
) -> list[dict[str, str]]:
    """Warns of the shots that look mislabeled, and returns them."""
    rows = rows_in(target.images, shots.images)
    parents = parent.classifier.labels(shots.images)
    labels = shots.positions([*parent.class_names, *target.new_classes])
    found = [
        {"path": shots.ids[n], "label": shots.required_labels()[n], "looks_like": name}
        for n in np.flatnonzero(seen.disputed((rows, labels), parents))
        for name in [parent.class_names[parents[n]]]
    ]
    if found:
        line = "\n  {path!r} is labeled {label!r}, and looks like {looks_like!r}"
        lines = "".join(line.format(**each) for each in found[:_NAMED_DISPUTES])
        warn(
            f"{shots.origin}: the model disputes {len(found)} of its labels, and uses them:{lines}"
        )
    return found
