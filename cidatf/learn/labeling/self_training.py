"""The labels that a network gives its own training images, in each round of self-training."""

import numpy as np
from scipy.special import softmax

from cidatf.learn.labeling.evidence import PseudoLabels


def own_labels(logits: np.ndarray, balancing: float, knows_junk: bool) -> PseudoLabels:
    """From (N, classes + 1) logits. If it `knows_junk`, it abstains where the last one is largest.

    A shift makes a network favour some classes, so each is divided by a power of its mean.
    """
    probabilities = softmax(logits[:, :-1], axis=1)
    scores = probabilities / (probabilities.mean(axis=0) + 1e-9) ** balancing
    scores /= scores.sum(axis=1, keepdims=True)
    is_junk = logits[:, -1] > logits[:, :-1].max(axis=1)
    return PseudoLabels.of_scores(scores * ~(is_junk & knows_junk)[:, None])
