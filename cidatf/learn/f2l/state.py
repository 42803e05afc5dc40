"""All that passes from one domain to the next."""

import dataclasses

import numpy as np

from cidatf.learn.f2l.memory import ImageMemory
from cidatf.model.model import Model


@dataclasses.dataclass(frozen=True)
class State:
    """Nothing else carries over, so a sequence gives the same result in one process or many.

    Attributes:
        model: The generalist, with what CIDA needs to upgrade it. For a method with a single
            encoder, that encoder.
        specialist: E_T^t. It shares the generalist's frozen head (C_0) and its Gaussians.
        source_features: A sample of E_0(X_0), which stands in for the source in alignment.
        source_labels: Their classes.
        discriminator: The weights of DD_T^t, once an adversarial alignment has made one.
        domains: How many have been seen, the source included.
    """

    model: Model
    specialist: Model
    memory: ImageMemory
    source_features: np.ndarray
    source_labels: np.ndarray
    discriminator: list[np.ndarray]
    domains: int
