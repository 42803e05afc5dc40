"""Which images make up an epoch."""

import numpy as np


def shuffled(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows out of `size`, none repeated before all were drawn."""
    return np.concatenate([rng.permutation(size) for _ in range(-(-count // size))])[:count]


def weighted(
    labels: np.ndarray, weights: np.ndarray, balancing: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` rows by their weights, with the classes' totals evened out part of the way."""
    odds = weights / np.bincount(labels, weights)[labels] ** balancing
    return rng.choice(len(labels), count, p=odds / odds.sum())


def balanced(labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows, with each class equally likely."""
    odds = 1 / np.bincount(labels)[labels]
    return rng.choice(len(labels), count, p=odds / odds.sum())
