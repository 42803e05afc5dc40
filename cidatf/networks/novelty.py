"""How unlike every known class an image is."""

import dataclasses

import numpy as np
import tensorflow as tf

FALSE_ALARM_RATE = 0.05
_FOLDS = 5


@dataclasses.dataclass(frozen=True)
class Novelty:
    """The `unknown` score: 1 less the cosine to the nearest anchor, within 0..1.

    Attributes:
        anchors: (A, D) typical features of the known classes.
        centre: (D,) where angles are measured from.
        threshold: The score that `FALSE_ALARM_RATE` of known images exceed.
    """

    anchors: np.ndarray
    centre: np.ndarray
    threshold: np.ndarray

    @classmethod
    def around(cls, anchors: np.ndarray, threshold: float = 1.0) -> "Novelty":
        anchors = anchors.astype(np.float32)
        return cls(anchors, anchors.mean(axis=0), np.array(threshold, np.float32))

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        points, anchors = (
            tf.math.l2_normalize(tf.cast(rows, tf.float32) - self.centre, axis=1)
            for rows in (features, self.anchors)
        )
        nearest = tf.reduce_max(tf.matmul(points, anchors, transpose_b=True), axis=1)
        return tf.clip_by_value(1 - nearest, 0, 1)

    def calibrated(self, features: np.ndarray, labels: np.ndarray | None = None) -> "Novelty":
        """Sets the threshold on known images.

        If they went into the anchors, give their labels: each is then scored against the class
        means of the others, since an image lies unduly near a mean that it is part of.
        """
        scores = self(features).numpy()
        if labels is not None:
            folds = np.argsort(np.argsort(labels, kind="stable")) % _FOLDS
            for fold in np.unique(folds) if len(folds) > 1 else ():
                inside = folds == fold
                means = [features[~inside & (labels == c)].mean(0) for c in set(labels[~inside])]
                others = dataclasses.replace(self, anchors=np.stack(means))
                scores[inside] = others(features[inside]).numpy()
        threshold = np.quantile(scores, 1 - FALSE_ALARM_RATE, method="higher")
        return dataclasses.replace(self, threshold=np.array(threshold, np.float32))
