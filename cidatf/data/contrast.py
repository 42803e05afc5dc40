"""Local contrast normalisation, which makes small images alike in any light."""

from typing import Any

import numpy as np
from keras import ops

from cidatf.recipes import CONTRAST

_CHUNK = 1024


def normalise(pixels: Any) -> Any:
    """Maps (N, side, side, channels) in 0..255, which may be symbolic, to whole numbers there.

    A pixel becomes its logarithm's departure from its surroundings, in units of their deviation.
    """
    steps = np.arange(pixels.shape[1])
    weights = np.exp(-(((steps[:, None] - steps) / CONTRAST.blur) ** 2) / 2)
    weights = (weights / weights.sum(axis=0)).astype(np.float32)

    def blurred(planes: Any) -> Any:
        for _ in range(2):
            planes = ops.swapaxes(ops.matmul(planes, weights), 2, 3)
        return planes

    logs = ops.log(ops.transpose(ops.cast(pixels, "float32"), (0, 3, 1, 2)) + CONTRAST.black)
    detail = logs - blurred(logs)
    deviation = ops.sqrt(blurred(ops.mean(detail * detail, axis=1, keepdims=True)))
    floor = CONTRAST.floor * ops.mean(deviation, axis=(2, 3), keepdims=True) + 1e-3
    levels = 128 + CONTRAST.levels_a_deviation * detail / (deviation + floor)
    return ops.transpose(ops.round(ops.clip(levels, 0, 255)), (0, 2, 3, 1))


def normalised(images: np.ndarray) -> np.ndarray:
    parts = (images[start : start + _CHUNK] for start in range(0, len(images), _CHUNK))
    return np.concatenate([normalise(part).numpy().astype(np.uint8) for part in parts])
