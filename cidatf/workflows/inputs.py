"""Reads and checks a run's data, all of it before training starts."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cidatf.config import Data, RunConfig
from cidatf.data import readers
from cidatf.data.domain import Domain, check_spellings
from cidatf.data.preprocessing import Preprocessing, distinct
from cidatf.errors import InputError, some
from cidatf.networks.classifier import Architecture
from cidatf.networks.heads import Level

_HELD_OUT_SHARE, _HELD_OUT_MOST = 0.1, 500


def read(config: RunConfig, flag: str, data: Data, *, labeled: bool) -> Domain:
    return readers.read(
        flag,
        data,
        labeled=labeled,
        data_dir=config.data_dir,
        usual_split="test" if flag.startswith("test") else "train",
        seed=config.seed,
    )


def prepared(domain: Domain, preprocessing: Preprocessing) -> Domain:
    return dataclasses.replace(domain, images=preprocessing.load(domain))


def scorable(test: Domain, class_names: Sequence[str]) -> Domain:
    """The test images whose class the model will know."""
    check_spellings([*class_names, *test.class_names()])
    return test.only(class_names)


@dataclasses.dataclass(frozen=True)
class Source:
    """Distinct prepared images to train a first model on, and others to check it on."""

    architecture: Architecture
    train: Domain
    held_out: Domain

    @classmethod
    def of(
        cls, domain: Domain, preprocessing: Preprocessing, encoder: str, hidden: int, seed: int
    ) -> "Source":
        names = tuple(domain.class_names())
        if len(names) < 2:
            raise InputError(f"{domain.origin} needs two classes or more, and has {some(names)}")
        domain = prepared(domain, preprocessing)
        # Copies of one image would flatter the held-out accuracy.
        keys = np.stack([distinct(domain.images)[1], domain.positions(names)], axis=1)
        domain = domain.take(np.unique(keys, axis=0, return_index=True)[1])
        labels, held = domain.positions(names), np.zeros(len(domain), bool)
        rng = np.random.default_rng(seed)
        for label in range(len(names)):
            rows = rng.permutation(np.flatnonzero(labels == label))
            held[rows[: min(round(_HELD_OUT_SHARE * len(rows)), _HELD_OUT_MOST)]] = True
        architecture = Architecture(names, preprocessing, encoder, (Level(len(names), hidden),))
        return cls(architecture, domain.take(~held), domain.take(held))

    @property
    def labels(self) -> np.ndarray:
        return self.train.positions(self.architecture.class_names)

    def describe(self) -> str:
        size, _, channels = self.architecture.preprocessing.shape
        return (
            f"Source: {len(self.train):,} distinct images of "
            f"{len(self.architecture.class_names)} classes, and {len(self.held_out):,} held out; "
            f"{size}x{size} {'grey' if channels == 1 else 'colour'}, "
            f"network {self.architecture.encoder!r}."
        )
