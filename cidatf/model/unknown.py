"""How unlike every known class an image is."""

import dataclasses
from typing import Any

import numpy as np
from keras import ops

from cidatf.recipes import UNKNOWN


@dataclasses.dataclass(frozen=True)
class UnknownScore:
    """The `unknown` score: 1 less the cosine to the nearest anchor, within 0..1.

    Attributes:
        anchors: (A, D) typical features of the known classes.
        centre: (D,) where angles are measured from.
        threshold: The score that `UNKNOWN.false_alarm_rate` of known images exceed.
    """

    anchors: np.ndarray
    centre: np.ndarray
    threshold: np.ndarray

    @classmethod
    def around(cls, anchors: np.ndarray, threshold: float = 1.0) -> "UnknownScore":
        anchors = anchors.astype(np.float32)
        return cls(anchors, anchors.mean(axis=0), np.array(threshold, np.float32))

    def __call__(self, features: Any) -> Any:
        """(N,) scores of (N, D) features, which may be symbolic."""
        points, anchors = (
            ops.normalize(ops.subtract(ops.cast(rows, "float32"), self.centre), axis=1)
            for rows in (features, self.anchors)
        )
        nearest = ops.max(ops.matmul(points, ops.convert_to_numpy(anchors).T), axis=1)
        return ops.clip(1 - nearest, 0, 1)

    def calibrated(self, features: np.ndarray, labels: np.ndarray | None = None) -> "UnknownScore":
        """Sets the threshold on known images.

        If they went into the anchors, give their labels: each is then scored against the class
        means of the others, since an image lies unduly near a mean that it is part of.
        """
        scores = self(features).numpy()
        if labels is not None:
            folds = np.argsort(np.argsort(labels, kind="stable")) % UNKNOWN.folds
            for fold in np.unique(folds) if len(folds) > 1 else ():
                inside = folds == fold
                means = [features[~inside & (labels == c)].mean(0) for c in set(labels[~inside])]
                others = dataclasses.replace(self, anchors=np.stack(means))
                scores[inside] = others(features[inside]).numpy()
        threshold = np.quantile(scores, 1 - UNKNOWN.false_alarm_rate, method="higher")
        return dataclasses.replace(self, threshold=np.array(threshold, np.float32))
