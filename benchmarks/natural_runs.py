"""Upgrades drawn at random from a data set: any two domains, class split and class shares."""

import dataclasses
from pathlib import Path

import numpy as np

from cidatf.data.readers import read

_DIGITS = ("mnist.npz@train[:3000]", "usps.h5@train[:2000]", "mnist.npz@test[:3000]@rotate=20:50")
DATA_SETS = {
    "blood": [f"bloodcells/{name}" for name in ("bccd", "cellavision", "jtsc")],
    "waste": ["waste/trashnet", "waste/web"],
    "pacs": [f"pacs/{name}" for name in ("photo", "art_painting", "cartoon", "sketch")],
    "office": [f"office31/{name}" for name in ("amazon", "dslr", "webcam")],
    "solar": ["solarcells/mono", "solarcells/poly"],
    "steel": ["steel/neu", "steel/xsdd"],
    "signs": [f"signs/light{name}" for name in ("1_bright", "2_medium", "3_dim", "4_dark")],
    "digits": list(_DIGITS),
}
FROM_SCRATCH = ("signs", "digits")


def first_part(paths: np.ndarray, data_set: str, share: float) -> np.ndarray:
    """Which images show the first `share` of the scenes. A traffic sign's frames are one scene."""
    keys = [path.rpartition("_")[0] if data_set == "signs" else path for path in paths]
    scenes = list(dict.fromkeys(keys))
    return np.isin(keys, scenes[: int(share * len(scenes))])


@dataclasses.dataclass(frozen=True)
class NaturalRun:
    """`method` is "cida" or "f2l"."""

    method: str
    source: str
    target: str
    known: list[str]
    new: list[str]

    @classmethod
    def draw(cls, data_set: str, seed: int, data_dir: Path) -> "NaturalRun":
        rng = np.random.default_rng([seed, len(data_set)])
        source, target = rng.choice(DATA_SETS[data_set], 2, replace=False).tolist()
        earlier, present = (
            read("images", place, labeled=True, data_dir=data_dir).class_names()
            for place in (source, target)
        )
        count = rng.integers(1, len(present) // 2 + 1) * (rng.random() < 0.4)
        new = rng.choice(present, count, replace=False).tolist()
        shape = rng.choice(["whole", "skewed", "small"], p=[0.4, 0.4, 0.2])
        if shape != "whole":
            percents = [2, 10, 40, 100] if shape == "skewed" else [25]
            kept = {name: max(rng.choice(percents), 40 * (name in new)) for name in present}
            kept[rng.choice(present)] = 100 if shape == "skewed" else 40
            target += "@thin=" + "+".join(f"{name}:{share}" for name, share in kept.items())
        method = "f2l" if not new and rng.random() < 0.3 else "cida"
        return cls(method, source, target, [name for name in earlier if name not in new], new)
