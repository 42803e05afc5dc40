"""The runs that led to a model. Imports no TensorFlow."""

import dataclasses
import datetime
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Step = dict[str, Any]


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def key_of(steps: Sequence[Mapping[str, Any]]) -> str:
    """Tells the model that these runs made from every other, in its folder and in its exports."""
    if steps and "key" in steps[-1]:
        return steps[-1]["key"]
    return short_hash([[s.get("run"), s.get("upgrade", s["method"]), s.get("date")] for s in steps])


def learnt_by(steps: Sequence[Step]) -> list[str]:
    """The domains that these runs have learnt, oldest first."""
    return [name for step in steps for name in step.get("learnt", ())]


def steps_of_teacher(steps: Sequence[Step]) -> Sequence[Step]:
    """Up to the last that changed the teacher, which distilling does not."""
    return steps_of_teacher(steps[:-1]) if steps and steps[-1]["method"] == "distill" else steps


@dataclasses.dataclass(frozen=True)
class Lineage:
    """`name` and `id` are the first run's, and are inherited.

    Beside its facts, each run's step holds how the model stood when it was made:
        advice, verdict: Of the checks without labels, and the level that it got with labels.
        against, rival: The key of the model that it was compared with, and where that lies.
        held: Whether it was kept out of service, so that only labels or --force let it in.
        examples, learnt: The way from its run to the example store, or False where none is
            wanted; and the domains that it learnt from there.
        order: Of the classes, which fixes their keys on the pages.
        point, asked: Its operating point, if it has one, and whether flags asked for that.
    """

    name: str
    id: str
    runs: list[Step]

    @property
    def last(self) -> Step:
        return self.runs[-1]

    @property
    def key(self) -> str:
        return key_of(self.runs)

    @property
    def keys(self) -> list[str]:
        """Of all its models."""
        return [key_of(self.runs[: count + 1]) for count in range(len(self.runs))]

    @property
    def order(self) -> list[str | None]:
        """Of its classes, as last recorded. One that is gone leaves a gap, so no other moves."""
        return next((run["order"] for run in self.runs[::-1] if "order" in run), [])

    def extended(self, run: Step) -> "Lineage":
        return dataclasses.replace(self, runs=[*self.runs, run])

    @property
    def margin(self) -> float:
        """The share of accuracy that its student may lose against a large model."""
        return next((run["margin"] / 100 for run in self.runs[::-1] if "margin" in run), 0.0)

    @property
    def parents_point(self) -> Step | None:
        """Of the large model that its last run began with. No student's point holds for that."""
        earlier = steps_of_teacher(self.runs[:-1])
        is_large = all(step["method"] != "distill" for step in earlier)
        return earlier[-1].get("point") if earlier and is_large else None

    def points_since(self, other: Sequence[Mapping[str, Any]]) -> list[Step]:
        """Its steps that have an operating point, since it parted from these runs.

        The latest comes first, and each good class has today's name.
        """
        lines = (runs for runs in self._unshared(other)[::-1] if "point" in runs[-1])
        return [runs[-1] | {"point": self.naming(runs[-1]["point"], runs)} for runs in lines]

    def naming(self, point: Step, runs: Sequence[Mapping[str, Any]]) -> Step:
        """The point that these runs ended in, with this lineage's name for its good class."""
        return point | {"good": renamed(point["good"], self.edits_since(runs))}

    def learnt_since(self, other: Sequence[Mapping[str, Any]]) -> list[str]:
        """The domains that it has learnt since it parted from these runs."""
        return [name for runs in self._unshared(other) for name in runs[-1].get("learnt", ())]

    def keys_through_edits(self) -> list[str]:
        """Its own key, then those of the models that it is a mere edit of, the latest first."""
        count = len(self.runs)
        while count > 1 and "changes" in self.runs[count - 1]:
            count -= 1
        return [key_of(self.runs[:n]) for n in range(len(self.runs), count - 1, -1)]

    def edits_since(self, other: Sequence[Mapping[str, Any]]) -> list[dict[str, str | None]]:
        """The changes of classes that it has had, in order, since it parted from these runs."""
        return [runs[-1]["changes"] for runs in self._unshared(other) if runs[-1].get("changes")]

    def _unshared(self, other: Sequence[Mapping[str, Any]]) -> list[list[Step]]:
        """The runs that led to each of its models which these runs did not make, in order."""
        keys = {key_of(other[: count + 1]) for count in range(len(other))}
        own = (self.runs[: count + 1] for count in range(len(self.runs)))
        return [runs for runs in own if key_of(runs) not in keys]


def in_order(order: Sequence[str | None], names: Iterable[str]) -> list[str | None]:
    """With those of these classes that it lacks at its end, and with gaps for any others."""
    left = dict.fromkeys(names)
    places = [name if left.pop(name or "", False) is None else None for name in order]
    return [*places, *left]


def renamed(name: str | None, edits: Sequence[Mapping[str, str | None]]) -> str | None:
    """What a class is called after these edits, or None once it is retired."""
    for changes in edits:
        name = name and changes.get(name, name)
    return name
