"""The verdict without labels, on random runs that are good or bad by their true accuracy.

python -m benchmarks.verdict --data_dir=data
"""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import cidatf
from benchmarks import harness
from benchmarks.natural_runs import DATA_SETS, FROM_SCRATCH, NaturalRun
from cidatf.checks.check import Check, Finding
from cidatf.checks.label_free import LABEL_FREE
from cidatf.checks.verdict import LEVELS

_CLEAR_CHANGE = 0.05
_SEEDS_FROM_SCRATCH = 8
# Set anew, `doubtful` is this quantile of the gaining runs, and `failed` this share of it.
_DOUBTFUL, _FAILED = 0.15, 1 / 3

Outcome = dict[str, Any]


def _outcome(records: harness.Records, data_set: str, seed: int, folder: Path) -> Outcome:
    run = NaturalRun.draw(data_set, seed, records.data_dir)
    job = cidatf.follow if run.method == "f2l" else cidatf.upgrade
    verdict = job(output_dir=folder, seed=seed, **run.options, **records.options).metrics["verdict"]
    checks = verdict["checks"]
    kind = "gains" if checks["test"] >= _CLEAR_CHANGE else "neither"
    if min(checks["test"], checks["earlier"]) <= -_CLEAR_CHANGE:
        kind = "loses"
    return {"data_set": data_set, "kind": kind, **verdict}


def _level(outcome: Outcome, checks: Sequence[Check]) -> str:
    """As it would have been with no test images."""
    values = outcome["checks"]
    ranks = [check.rank(Finding(values[check.name])) for check in checks if check.name in values]
    return LEVELS[max(*ranks, bool(outcome["not_measured"]), 0)]


def _values(outcomes: Sequence[Outcome], check: Check, kind: str) -> list[float]:
    chosen = [each["checks"] for each in outcomes if each["kind"] == kind]
    return [values[check.name] for values in chosen if check.name in values]


def _refitted(outcomes: Sequence[Outcome]) -> list[Check]:
    checks = []
    for check in LABEL_FREE:
        doubtful = float(np.quantile(_values(outcomes, check, "gains"), _DOUBTFUL))
        failed = None if check.failed is None else _FAILED * doubtful
        checks.append(dataclasses.replace(check, doubtful=doubtful, failed=failed))
    return checks


def _print_counts(title: str, outcomes: Sequence[Outcome], levels: Sequence[str]) -> None:
    cells = []
    for kind in ("loses", "neither", "gains"):
        given = [lv for each, lv in zip(outcomes, levels, strict=True) if each["kind"] == kind]
        cells.append(" / ".join(str(given.count(level)) for level in LEVELS))
    harness.print_row(title, *cells)


def main() -> None:
    options = harness.arguments(__doc__, DATA_SETS, range(401, 431))
    records = harness.Records(options, "verdict")
    outcomes = [
        records.measured(f"{name}_{seed}", functools.partial(_outcome, records, name, seed))
        for name in options.tasks
        for seed in options.seeds[: _SEEDS_FROM_SCRATCH if name in FROM_SCRATCH else None]
    ]
    harness.print_header("ok / doubtful / failed", "lose 5 points", "neither", "gain 5 points")
    for name in options.tasks:
        own = [each for each in outcomes if each["data_set"] == name]
        _print_counts(name, own, [_level(each, LABEL_FREE) for each in own])
    _print_counts("all", outcomes, [_level(each, LABEL_FREE) for each in outcomes])
    if len(options.tasks) < 2:
        return
    others = {n: _refitted([e for e in outcomes if e["data_set"] != n]) for n in options.tasks}
    levels = [_level(each, others[each["data_set"]]) for each in outcomes]
    _print_counts("all, by thresholds from the other data sets", outcomes, levels)
    print()
    harness.print_header("check", "AUROC")
    for check in LABEL_FREE:
        good, bad = (_values(outcomes, check, kind) for kind in ("gains", "loses"))
        truth = [1] * len(good) + [0] * len(bad)
        harness.print_row(check.name, f"{roc_auc_score(truth, good + bad):.2f}")


if __name__ == "__main__":
    main()
