"""Rounds of `review` against random picks, and audits of the models that they give.

python -m benchmarks.review --data_dir=data

True labels stand in for the person. A round has 5 labels a class.
"""

import csv
import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np

import cidatf
from benchmarks import harness
from benchmarks.natural_runs import first_part
from benchmarks.real_tasks import SMALL_TASKS, TASKS, RealTask
from cidatf.data.domain import Domain
from cidatf.data.readers import read
from cidatf.runtime import start_tensorflow

_ROUNDS, _A_CLASS, _AUDITS, _AUDITED = 3, 5, 100, 60
# Of two models, in accuracy: about five points.
_APART = (0.035, 0.065)
_ONE_SHOT = "no review"
_ALL = {n: task for n, task in TASKS.items() if not n.startswith(("solar", "steel"))} | SMALL_TASKS


def _as_files(records: harness.Records, task: RealTask) -> Domain:
    """A sheet names files, so arrays are written out once."""
    from cidatf.commands.sheet_folder import SheetFolder

    domain = read("target", task.target, labeled=True, data_dir=records.data_dir)
    domain = domain.only([*task.shared_classes, *task.new_classes])
    copies = SheetFolder(records.folder / task.name)
    return dataclasses.replace(
        domain, ids=np.array([copies.row_of(i, None).path for i in domain.images])
    )


def _rounds(records: harness.Records, task: RealTask, seed: int, folder: Path) -> dict[str, Any]:
    """For each model: its accuracy and answers on a held-out 30%, and its answers on all images."""
    domain, rng = _as_files(records, task), np.random.default_rng(seed)
    truth = dict(zip(domain.ids.tolist(), domain.required_labels(), strict=True))
    paths = rng.permutation(list(truth))
    is_pool = first_part(paths, task.name, 0.7)
    pool, held_out = paths[is_pool], paths[~is_pool]
    source = task.source_model(records, "auto" if task.name in TASKS else "small")
    budget, results = _A_CLASS * len(domain.class_names()), {}

    def labeled(paths: list[str]) -> tuple[list[str], list[str]]:
        return paths, [truth[path] for path in paths]

    def score(name: str, shots: list[str]) -> None:
        new = sorted({truth[path] for path in shots}.intersection(task.new_classes))
        data = {"target": pool.tolist(), "shots": labeled(shots), "new_classes": new}
        run = records.upgrade(source, folder / name, seed, **data)
        answers = cidatf.predict(run, list(truth))
        right = np.array([*truth.values()]) == np.array(answers.labels)
        unseen = np.isin([*truth], held_out)
        results[name] = {
            "accuracy": right[unseen].mean(),
            "unseen": [answers.confidences[unseen].tolist(), right[unseen].tolist()],
            "answers": [answers.labels, answers.confidences.tolist(), right.tolist()],
        }

    if task.name in TASKS:
        score(_ONE_SHOT, [next(p for p in pool if truth[p] == name) for name in task.new_classes])
    picked: list[str] = []
    for number in range(1, _ROUNDS + 1):
        earlier = labeled(picked) if picked else None
        options: dict[str, Any] = {"budget": budget, "labels": earlier, "seed": seed, "quiet": True}
        sheet = cidatf.review(
            source, pool.tolist(), folder / str(number), overwrite=True, **options
        )
        with sheet.open(encoding="utf-8") as file:
            picked = [row["path"] for row in csv.DictReader(file)]
        score(f"review {number}", picked)
        score(f"random {number}", pool[: number * budget].tolist())
    return results


def _audits(runs: list[dict[str, Any]]) -> None:
    from cidatf.checks.estimates import Sample, ranking
    from cidatf.learn.labeling import picks

    rng, held, told = np.random.default_rng(0), [], []
    for run in runs:
        models = [[np.array(part) for part in model["answers"]] for model in run.values()]
        for (_, confidences, right), _ in itertools.product(models, range(_AUDITS)):
            rows, groups = picks.audit_by_confidence(confidences, _AUDITED, rng)
            found = Sample.stratified(groups[rows], np.bincount(groups)).share(right[rows])
            held.append([found.low <= right.mean() <= found.high, found.value - right.mean()])
        for (ours, _, first), (theirs, _, second) in itertools.permutations(models, 2):
            for _ in range(_AUDITS * (_APART[0] < first.mean() - second.mean() < _APART[1])):
                rows, groups = picks.audit_of_disagreement(ours != theirs, _AUDITED, rng)
                sample = Sample.stratified(groups[rows], np.bincount(groups))
                gain = sample.difference(first[rows], second[rows])
                told.append([gain.value > 0, *(ranking(gain) == v for v in ("better", "worse"))])
    columns = (
        "audits",
        "interval holds",
        "bias",
        "comparisons",
        "better is ahead",
        "called better",
    )
    harness.print_header(*columns, "called worse")
    shares = ([f"{100 * v:.1f}" for v in np.mean(rows, axis=0)] for rows in (held, told or [[]]))
    harness.print_row(len(held), *next(shares), len(told), *next(shares))


def main() -> None:
    options = harness.arguments(__doc__, _ALL, range(501, 504))
    start_tensorflow()
    from cidatf.checks.scores import calibration_error

    records, runs = harness.Records(options, "review"), {}
    for name, seed in itertools.product(options.tasks, options.seeds):
        work = functools.partial(_rounds, records, _ALL[name], seed)
        runs[name, seed] = records.measured(f"{name}_{seed}", work)

    def accuracies(name: str, model: str) -> list[float]:
        return [runs[name, seed][model]["accuracy"] for seed in options.seeds]

    def error(name: str, model: str) -> list[float]:
        """Of all seeds' images together, since few images have a high ECE by chance alone."""
        pooled = np.hstack([runs[name, seed][model]["unseen"] for seed in options.seeds])
        return [calibration_error(*pooled)]

    for title, measure in (("accuracy", accuracies), ("ECE", error)):
        photos = [name for name in options.tasks if name in TASKS]
        harness.print_header(title, *options.tasks, "mean of the photos")
        for model in dict.fromkeys(model for run in runs.values() for model in run):
            found = {
                n: measure(n, model) for n in options.tasks if model in runs[n, options.seeds[0]]
            }
            cells = (harness.spread(found[name]) if name in found else "" for name in options.tasks)
            mean = harness.spread(np.mean([found[n] for n in photos], axis=0)) if photos else ""
            harness.print_row(model, *cells, mean)
        print()
    _audits(list(runs.values()))


if __name__ == "__main__":
    main()
