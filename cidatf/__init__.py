"""Keeps a deployed image classifier right while its domain and its classes change.

The names in `__all__` are the public API. Everything in the subpackages is internal.
"""

from cidatf.api import (
    adopt,
    benchmark,
    discover,
    drift,
    edit,
    evaluate,
    export,
    follow,
    inspect,
    load,
    predict,
    review,
    train,
    tune,
    upgrade,
)
from cidatf.errors import InputError, TrainingError
from cidatf.results import Predictions, Run

__all__ = [
    "InputError",
    "Predictions",
    "Run",
    "TrainingError",
    "adopt",
    "benchmark",
    "discover",
    "drift",
    "edit",
    "evaluate",
    "export",
    "follow",
    "inspect",
    "load",
    "predict",
    "review",
    "train",
    "tune",
    "upgrade",
]
