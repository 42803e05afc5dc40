"""Discovery and the unknown score on Office-31, as Markdown tables.

python -m benchmarks.label_free --data_dir=data
"""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import cidatf
from benchmarks import harness
from benchmarks.office_runs import NEW, OTHERS, SHARED, TASKS, Office, as_list, task_name
from cidatf.runtime import start_tensorflow

# Each domain is the target once.
_ROUND = [("amazon", "dslr"), ("dslr", "webcam"), ("webcam", "amazon")]


def _print_round(
    office: Office, options: argparse.Namespace, name: str, work: Callable[..., list[float]]
) -> None:
    """A row for each task of the round, over the seeds."""
    for source, target in _ROUND:
        runs = [
            office.measured(
                f"{name}_{source}_{target}_{seed}",
                functools.partial(work, source=source, target=target, seed=seed),
            )
            for seed in options.seeds
        ]
        harness.print_row(task_name(source, target), *map(harness.spread, np.transpose(runs)))


def _discovery(office: Office, options: argparse.Namespace) -> None:
    def work(folder: Path, source: str, target: str) -> dict[str, Any]:
        images, model = office.images(target, SHARED + NEW), office.source(source)
        listed = as_list(folder / "target.csv", images.ids, images.labels)
        estimated = cidatf.discover(model, listed, folder / "own", quiet=True, overwrite=True)
        groups = cidatf.discover(
            model, listed, folder / "found", groups=2 * len(NEW), quiet=True, overwrite=True
        )
        is_pick = np.isin(images.ids, [members[0] for members in groups.values()])
        picks, rest = images.take(is_pick), images.take(~is_pick)
        shots = as_list(folder / "shots.csv", picks.ids, picks.labels)
        office.upgrade(model, folder / "run", options.seeds[0], target=listed, shots=shots)
        # A class that was not found counts as all wrong.
        test = as_list(folder / "test.csv", rest.ids, rest.labels)
        right = np.array(cidatf.predict(folder / "run", test).labels) == rest.required_labels()
        return {
            "estimated": len(estimated),
            "found": np.isin(NEW, picks.required_labels()).mean(),
            "private": right[np.isin(rest.required_labels(), NEW)].mean(),
        }

    harness.print_header("task", "own estimate", "found", "PRIV", "PRIV of random shots")
    for source, target in TASKS:
        measure = functools.partial(work, source=source, target=target)
        result = office.measured(f"discovery_{source}_{target}", measure)
        drawn = [office.draw(source, target, s)["test"]["after"]["private"] for s in options.seeds]
        cells = (harness.spread(v) for v in ([result["found"]], [result["private"]], drawn))
        harness.print_row(task_name(source, target), result["estimated"], *cells)


def _unknown(office: Office, options: argparse.Namespace) -> None:
    """Half of the target is adapted to. The other half is scored, with classes 11 to 20."""

    def work(folder: Path, source: str, target: str, seed: int) -> list[float]:
        part = f"office31/{target}@part="
        office.upgrade(office.source(source), folder, seed, target=part + "0:50", new_classes=NEW)
        images = office.images(target + "@part=50:100", SHARED + NEW + OTHERS, seed)
        test = as_list(folder / "test.csv", images.ids, images.labels)
        unknown = cidatf.predict(folder, test).unknown
        scores = cidatf.evaluate(folder, test, quiet=True)
        auroc = roc_auc_score(np.isin(images.required_labels(), OTHERS), unknown)
        return [
            auroc,
            *(scores[n] for n in ("false_alarms", "others_flagged")),
        ]

    harness.print_header("task", "AUROC", "false alarms", "unknown flagged")
    _print_round(office, options, "unknown", work)


def main() -> None:
    tables = {"discovery": _discovery, "unknown": _unknown}
    options = harness.arguments(__doc__, tables, [501, 502, 503])
    start_tensorflow()
    for name in options.tasks:
        tables[name](Office(options), options)


if __name__ == "__main__":
    main()
