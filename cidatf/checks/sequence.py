"""Scores of a model that has followed a sequence of domains."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from cidatf.learn.labeling.graph import neighbour_pairs
from cidatf.model.classifier import Classifier

Matrix = Sequence[Sequence[float | None]]


def summarise(generalist: Matrix, specialist: Matrix) -> dict[str, float | None]:
    """F2L's Equations 9 to 12. Row i, column j is the accuracy on domain j after domain i.

    Sums over all N + 1 domains are divided by N + 1, where the paper prints N. ADiA measures
    from the specialist's diagonal. A score that needs an unmeasured entry is None.
    """
    served, peaks = np.array(generalist, float), np.array(specialist, float).diagonal()
    earlier = served[np.tril_indices(len(served), -1)]
    scores = {
        "APA": served.diagonal().mean(),
        "ALA": served[-1].mean(),
        "AHA": earlier.mean() if earlier.size else np.nan,
        "ADiA": (served[-1] - peaks).mean(),
    }
    return {name: None if np.isnan(score) else float(score) for name, score in scores.items()}


def neighbour_agreement(classifier: Classifier, images: np.ndarray) -> float:
    """A label-free score of fit to a domain, from 0 to 1; higher is better.

    It is the normalised mutual information between the classes given to an image and to its
    nearest neighbours. Those are found on pixels or a backbone's features, so that all models are
    judged on one graph. It cannot see two classes that have swapped names.
    """
    images = images[:: -(-len(images) // 5000)]
    own, others = neighbour_pairs(classifier.embed(images), len(classifier.class_names))
    labels = classifier.labels(images)
    if len(np.unique(labels)) == 1:
        return 0.0
    return float(normalized_mutual_info_score(labels[own], labels[others]))
