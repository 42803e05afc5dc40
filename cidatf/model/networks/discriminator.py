"""The network that tells two kinds of features apart, for every adversarial method."""

from collections.abc import Sequence

import keras
import numpy as np

from cidatf.model.networks.layers import batch_norm, dense


def discriminator(
    width: int,
    name: str,
    rng: np.random.Generator,
    outputs: int = 1,
    hidden: Sequence[int] = (128, 128),
    normalised: bool = False,
) -> keras.Model:
    inputs = x = keras.Input((width,))
    for depth, units in enumerate(hidden):
        x = dense(units, f"{name}_hidden{depth}", rng)(x)
        x = keras.layers.ReLU()(batch_norm(f"{name}_norm{depth}")(x) if normalised else x)
    return keras.Model(inputs, dense(outputs, f"{name}_out", rng)(x), name=name)
