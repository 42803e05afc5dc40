"""Which images make up an epoch."""

import numpy as np


def shuffled(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows out of `size`, none repeated before all were drawn."""
    return np.concatenate([rng.permutation(size) for _ in range(-(-count // size))])[:count]


def balanced(labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows, with each class equally likely."""
    odds = 1 / np.bincount(labels)[labels]
    return rng.choice(len(labels), count, p=odds / odds.sum())


def most_confident(labels: np.ndarray, confidence: np.ndarray, share: float) -> np.ndarray:
    """The rows of each class's most confident `share`, and at least one (Algorithm 3)."""
    order = np.argsort(-confidence, kind="stable")
    classes = (order[labels[order] == label] for label in np.unique(labels))
    return np.concatenate([rows[: max(1, round(share * len(rows)))] for rows in classes])
