"""How unlike every known class an image is."""

import dataclasses
from typing import Any

import numpy as np
from keras import ops
from sklearn.cluster import KMeans

from cidatf.recipes import UNKNOWN


def _nothing() -> np.ndarray:
    return np.zeros((0, 0), np.float32)


@dataclasses.dataclass(frozen=True)
class UnknownScore:
    """The `unknown` score: 1 less the cosine to the nearest anchor, within 0..1.

    Attributes:
        anchors: (A, D) typical features of the known classes. A model of good parts alone has
            none, and its one feature is the score.
        centre: (D,) where angles are measured from.
        threshold: The score that `UNKNOWN.false_alarm_rate` of known images exceed.
        rejects: (R, D) typical features of no class. An image that is nearest to one scores 1.
    """

    anchors: np.ndarray = dataclasses.field(default_factory=_nothing)
    centre: np.ndarray = dataclasses.field(default_factory=_nothing)
    threshold: np.ndarray = dataclasses.field(kw_only=True)
    rejects: np.ndarray = dataclasses.field(default_factory=_nothing)

    @classmethod
    def around(cls, anchors: np.ndarray, centred: bool) -> "UnknownScore":
        """A backbone's features are not centred: from between two domains, all else looks alike."""
        anchors = anchors.astype(np.float32)
        return cls(anchors, centred * anchors.mean(axis=0), threshold=np.array(1, np.float32))

    def __call__(self, features: Any) -> Any:
        """(N,) scores of (N, D) features, which may be symbolic."""
        if not len(self.anchors):
            return ops.cast(features, "float32")[:, 0]

        def directions(rows: Any) -> Any:
            return ops.normalize(ops.subtract(ops.cast(rows, "float32"), self.centre), axis=1)

        def nearest(anchors: np.ndarray) -> Any:
            return ops.max(ops.matmul(points, ops.convert_to_numpy(directions(anchors)).T), axis=1)

        points = directions(features)
        known = nearest(self.anchors)
        if len(self.rejects):
            known = ops.where(nearest(self.rejects) > known, 0.0, known)
        return ops.clip(1 - known, 0, 1)

    def rejecting(self, features: np.ndarray) -> "UnknownScore":
        """With these as its examples of no class, summed up by k-means if they are many."""
        rejects = np.unique(features.astype(np.float32), axis=0)
        if len(rejects) > UNKNOWN.most_rejects:
            rejects = KMeans(UNKNOWN.most_rejects, random_state=0).fit(rejects).cluster_centers_
        # A score of 1 must pass it.
        threshold = (
            np.minimum(self.threshold, np.float32(0.999)) if len(rejects) else self.threshold
        )
        return dataclasses.replace(self, rejects=rejects, threshold=np.asarray(threshold))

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
