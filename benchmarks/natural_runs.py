"""Chains of upgrades drawn at random from a data set: any domains, class shares and shots."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from cidatf.data.domain import Domain, objects

METERS = ("gmt", "emeter", "heliowatt", "techem", "iskra", "altair", "pp", "integra", "lcd")
DATA_SETS = {
    "blood": [f"bloodcells/{name}" for name in ("bccd", "cellavision", "jtsc")],
    "waste": ["waste/trashnet", "waste/web"],
    "pacs": [f"pacs/{name}" for name in ("photo", "art_painting", "cartoon", "sketch")],
    "solar": ["solarcells/mono", "solarcells/poly"],
    "steel": ["steel/neu", "steel/xsdd"],
    "meters": [f"meters/{name}" for name in METERS],
    "signs": [f"signs/light{name}" for name in ("1_bright", "2_medium", "3_dim", "4_dark")],
    "digits": [
        "mnist.npz@train[:1500]",
        "usps.h5@train[:1000]",
        "mnist.npz@test[:1000]@rotate=20:50",
    ],
}
_SHOTS = {"none": 0.3, "true": 0.15, "swapped": 0.25, "filled down": 0.15, "renamed": 0.15}
_TRUE_SHOTS, _WRONG_SHOTS = 3, 10


def first_part(paths: np.ndarray, data_set: str, share: float) -> np.ndarray:
    """Which images show the first `share` of the scenes. A traffic sign's frames are one scene."""
    keys = [path.rpartition("_")[0] if data_set == "signs" else path for path in paths]
    scenes = list(dict.fromkeys(keys))
    return np.isin(keys, scenes[: int(share * len(scenes))])


@dataclasses.dataclass(frozen=True)
class NaturalRun:
    """`target` has its true labels, and `shots` those that were typed."""

    kind: str
    target: Domain
    shots: Domain

    @classmethod
    def draw(cls, domain: Domain, known: Sequence[str], rng: np.random.Generator) -> "NaturalRun":
        """A class that the model lacks has one shot, whatever the kind."""
        target = domain.take(rng.permutation(len(domain)))
        if rng.random() < 0.3:
            target = target.only(known)
        if rng.random() < 0.4:
            shares = {name: rng.choice([0.1, 0.4, 1]) for name in target.class_names()}
            kept = [shares[name] if name in known else 1 for name in target.required_labels()]
            target = target.take(rng.random(len(target)) < kept)
        kind = str(rng.choice([*_SHOTS], p=[*_SHOTS.values()]))
        labels, old = target.required_labels(), [n for n in target.class_names() if n in known]
        rows = [np.flatnonzero(labels == n)[0] for n in target.class_names() if n not in known]
        typed = labels[rows].tolist()
        for name, label, count in _typed(kind, rng.permutation(old).tolist()):
            rows += (own := np.flatnonzero(labels == name)[:count].tolist())
            typed += [label] * len(own)
        shots = target.take(np.array(rows, int))
        return cls(kind, target, dataclasses.replace(shots, labels=objects(typed)))


def _typed(kind: str, names: list[str]) -> Iterator[tuple[str, str, int]]:
    """For the known classes that get shots: the true name, the typed one, and how many."""
    labels = {
        "true": names,
        "swapped": names[:2][::-1],
        "filled down": names[:1] * len(names),
        "renamed": [f"new kind of {name}" for name in names[:1]],
    }
    for name, label in zip(names, labels.get(kind, []), strict=False):
        yield name, label, _TRUE_SHOTS if kind == "true" else _WRONG_SHOTS
