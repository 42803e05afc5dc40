"""How often an operating point keeps its promise on fresh images, over 200 random splits.

A model learns 15 labels a class. The other images are split in halves: one sets the point, and
the other tries it. `true` is the share of splits that keep it on the whole set, from which a set of
the first half's size is drawn with replacement: there the chance of a small second half is gone.
"""

from pathlib import Path

import numpy as np

import cidatf
from benchmarks import harness
from cidatf.checks.promises import CannotPromise, Trial, point_for
from cidatf.data.readers import read
from cidatf.model.operating_point import Promise
from cidatf.runtime import start_tensorflow

_TASKS = {
    "solar, mono": ("solarcells/mono", Promise("functional", 0.95)),
    "solar, poly": ("solarcells/poly", Promise("functional", 0.95)),
    "steel, neu": ("steel/neu", Promise("inclusion", 0.95)),
    "steel, xsdd": ("steel/xsdd", Promise("inclusion", 0.95)),
    "blood cells": ("bloodcells/bccd", Promise("neutrophil", 0.9)),
    "waste": ("waste/web", Promise(precision=0.95)),
}
_LABELS, _SPLITS = 15, 200


def _kept(trial: Trial, setting: np.ndarray, trying: np.ndarray, promise: Promise) -> list[float]:
    """Whether it is kept, the share of misses, and the cost. NaN where nothing was promised."""
    own = trial.take(setting)
    try:
        point = point_for(promise, Trial(own.answers, own.truth, np.arange(len(setting))))
    except CannotPromise:
        return [np.nan] * 3
    rates = {name: rate.value for name, rate in trial.take(trying).rates(point).items() if rate}
    misses = rates.get("escapes", rates.get("errors", 0))
    cost = rates.get("false_rejects", rates["reviewed"])
    return [1 - misses >= (promise.recall or promise.precision or 1), misses, cost]


def _measure(records: harness.Records, task: str, seed: int, folder: Path) -> list[float]:
    (place, promise), rng = _TASKS[task], np.random.default_rng(seed)
    domain = read("images", place, labeled=True, data_dir=records.data_dir)
    domain = domain.take(rng.permutation(len(domain)))
    rows = np.concatenate(
        [np.flatnonzero(domain.labels == c)[:_LABELS] for c in domain.class_names()]
    )
    taught, rest = domain.take(rows), domain.take(np.delete(np.arange(len(domain)), rows))
    run = cidatf.train(([*taught.images], taught.labels), folder, seed=seed, **records.options)
    answers = cidatf.predict(run, [*rest.images], quiet=True, force=True)
    trial, half = Trial(answers, rest.required_labels(), np.arange(len(rest))), len(rest) // 2
    orders = (rng.permutation(len(rest)) for _ in range(_SPLITS))
    halves = np.array([_kept(trial, order[:half], order[half:], promise) for order in orders])
    draws = (rng.choice(len(rest), half) for _ in range(_SPLITS))
    true = np.nanmean([_kept(trial, draw, np.arange(len(rest)), promise)[0] for draw in draws])
    return [
        float(np.mean(~np.isnan(halves[:, 0]))),
        float(true),
        *np.nanmean(halves, axis=0).tolist(),
    ]


def main() -> None:
    options = harness.arguments(__doc__, _TASKS, [601, 602, 603])
    start_tensorflow()
    records = harness.Records(options, "promises")
    harness.print_header("", "asked", "promised", "kept, true", "kept, in a half", "misses", "cost")
    for task in options.tasks:
        promise = _TASKS[task][1]
        runs = records.of_seeds(task, options.seeds, _measure, task)
        asked = f"recall {promise.recall}" if promise.recall else f"precision {promise.precision}"
        harness.print_row(task, asked, *map(harness.spread, zip(*runs, strict=True)))


if __name__ == "__main__":
    main()
