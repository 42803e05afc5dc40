"""Keeps a deployed image classifier right while its domain and its classes change.

The names in `__all__` are the public API. Everything in the subpackages is internal.
"""

from cidatf.api import (
    adopt,
    benchmark,
    discover,
    distill,
    drift,
    edit,
    evaluate,
    export,
    follow,
    inspect,
    load,
    predict,
    predict_batches,
    promote,
    review,
    rollback,
    train,
    tune,
    upgrade,
)
from cidatf.errors import HeldError, InputError, TrainingError
from cidatf.results import Predictions, Promotion, Run

__all__ = [
    "HeldError",
    "InputError",
    "Predictions",
    "Promotion",
    "Run",
    "TrainingError",
    "adopt",
    "benchmark",
    "discover",
    "distill",
    "drift",
    "edit",
    "evaluate",
    "export",
    "follow",
    "inspect",
    "load",
    "predict",
    "predict_batches",
    "promote",
    "review",
    "rollback",
    "train",
    "tune",
    "upgrade",
]
