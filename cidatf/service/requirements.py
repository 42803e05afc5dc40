"""What a serving folder's clients rely on, whatever the labels say: its classes and promise."""

from collections.abc import Sequence

from cidatf.errors import some
from cidatf.model.lineage import Lineage, Step, renamed
from cidatf.model.operating_point import OperatingPoint
from cidatf.service.folder import ServingFolder


def unmet(folder: ServingFolder, lineage: Lineage, class_names: Sequence[str]) -> list[str]:
    reasons = []
    if served := folder.in_service():
        edits = lineage.edits_since(served.steps)
        kept = dict.fromkeys(filter(None, (renamed(name, edits) for name in served.class_names)))
        if lacking := [name for name in kept if name not in class_names]:
            reasons.append(
                f"It lacks {some(lacking)}, which the model in service knows. Go on from that "
                "model, and to drop a class, use `cidatf edit --retire`."
            )
    if owed_point(folder, lineage):
        reasons.append(
            "It gives no decisions yet, because each model needs its own threshold to keep the "
            "promised recall or precision. `cidatf edit --test` sets one from labels."
        )
    return reasons


def due_point(folder: ServingFolder, lineage: Lineage) -> Step | None:
    """The one whose promise a model must keep: asked for since, in service, or inherited."""
    served = folder.in_service() if folder.exists else None
    steps = served.steps if served else []
    own = lineage.points_since(steps)
    # What was asked before the promise in service, or was rolled back, is no longer wanted.
    since = max((step["date"] for step in steps if step.get("asked")), default="")
    withdrawn = folder.rolled_back() if served else set()
    asks = (step for step in own if step.get("asked") and step["date"] >= since)
    points = [step["point"] for step in asks if step["key"] not in withdrawn]
    points += [lineage.naming(step["point"], steps) for step in steps[-1:] if "point" in step]
    return next(iter([*points, *(step["point"] for step in own)]), None)


def owed_point(folder: ServingFolder, lineage: Lineage) -> Step | None:
    """That point, unless the model keeps its promise."""
    due, own = due_point(folder, lineage), lineage.last.get("point")
    is_kept = due and own and OperatingPoint.of(due).promise == OperatingPoint.of(own).promise
    return None if is_kept else due
