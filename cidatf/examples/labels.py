"""Which stored label counts for an image, and what its class is called by now."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cidatf.examples.store import SHEET, SHOTS, TEACH, Contents
from cidatf.model.lineage import Lineage, key_of

# A person's label no longer tells the class, as after that class was split.
UNCLEAR = ""
# The key of a step, and the new name of each class that it changed. None retires a class.
Edit = tuple[str, Mapping[str, str | None]]


class Label(NamedTuple):
    """`name` is None for a class that has been retired."""

    name: str | None
    kind: str


def edits_of(lineage: Lineage) -> list[Edit]:
    edits = []
    for count, step in enumerate(lineage.runs, start=1):
        if changes := step.get("changes") or dict.fromkeys(step.get("splits", ()), UNCLEAR):
            edits.append((key_of(lineage.runs[:count]), changes))
    return edits


def renamed(name: str, then: Sequence[Edit], today: Sequence[Edit]) -> str | None:
    """A label that was given after the edits `then`, for a model that has had those of `today`.

    An edit that this model never had, as after a rollback, is undone first.
    """
    for key, changes in then[::-1]:
        if name and key not in dict(today):
            before = [old for old, new in changes.items() if new == name]
            # It may have been merged into a class that kept its name.
            name = before[0] if len(before) == 1 else UNCLEAR if before else name
    current: str | None = name
    for key, changes in today:
        if current and key not in dict(then):
            current = changes.get(current, current)
    return current


def current_labels(
    contents: Contents, lineage: Lineage, is_suspect: Callable[[Any], bool]
) -> dict[str, Label]:
    """The newest label of each image. A shot that `is_suspect` does not teach.

    Nor does the same label on an earlier sheet, from which it may have come.
    """
    today, images = edits_of(lineage), contents.images()
    found: dict[str, Label] = {}
    barred, edits = set(), {}
    for row in contents.labels():
        image, given = row["image"], (row["image"], row["label"])
        if row["kind"] == SHOTS and images[image]["role"] == TEACH and is_suspect(row):
            barred.add(given)
        elif image not in found and not (row["kind"] == SHEET and given in barred):
            if row["batch"] not in edits:
                edits[row["batch"]] = json.loads(row["edits"])
            found[image] = Label(renamed(row["label"], edits[row["batch"]], today), row["kind"])
    return found
