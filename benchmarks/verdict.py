"""The gate, on random runs that are good or bad by their true accuracy.

python -m benchmarks.verdict --data_dir=data

Each run is given no labels but one shot of each new class. If it is held, its sheet is answered
from the true labels, in order, and given to `promote` when the page would say that it is enough.
"""

import csv
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from sklearn.metrics import roc_auc_score

import cidatf
from benchmarks import harness
from benchmarks.natural_runs import DATA_SETS, FROM_SCRATCH, NaturalRun
from cidatf.data.domain import Domain
from cidatf.data.readers import read
from cidatf.runtime import start_tensorflow

_CLEAR_CHANGE = 0.05
_SEEDS_FROM_SCRATCH = 8
_BUDGETS = (0, 15, 30, 60)
_KINDS = {"loses": "lose 5 points", "neither": "neither", "gains": "gain 5 points"}

Outcome = dict[str, Any]


def _target(run: NaturalRun, seed: int, data_dir: Path, folder: Path) -> Domain:
    """As files, since a sheet names those."""
    from cidatf.commands.sheet_folder import SheetFolder

    target = read("target", run.target, labeled=True, data_dir=data_dir, seed=seed)
    target = target.only([*run.known, *run.new]) if run.new else target
    paths = [SheetFolder(folder).row_of(image, None).path for image in target.images]
    return dataclasses.replace(target, ids=np.array(paths, object))


def _answers(model: cidatf.Run, images: Domain) -> np.ndarray:
    return np.array(cidatf.predict(model, images.ids.tolist(), force=True, quiet=True).labels)


def _outcome(records: harness.Records, data_set: str, seed: int, folder: Path) -> Outcome:
    drawn, rng = NaturalRun.draw(data_set, seed, records.data_dir), np.random.default_rng(seed)
    target = _target(drawn, seed, records.data_dir, folder)
    shots = [rng.choice(target.ids[target.labels == name]) for name in drawn.new]
    options: dict[str, Any] = records.options | {
        "export": True,
        "export_dir": folder / "served",
        "seed": seed,
    }
    job = cidatf.follow if drawn.method == "f2l" else cidatf.upgrade
    first: dict[str, Any] = {"source": f"{drawn.source}@part=0:80", "shared_classes": drawn.known}
    base = job(output_dir=folder / "base", **first, **options)
    data: dict[str, Any] = {"targets": [target.ids.tolist()]}
    if drawn.method == "cida":
        data = {"target": target.ids.tolist(), "shots": (shots, drawn.new) if shots else None}
        data["new_classes"] = drawn.new
    run = job(base, output_dir=folder / "run", **data, **options | {"force": False})
    candidate = run
    if "stopped_at" in run.metrics:
        # F2L keeps no model that failed, so there is nothing to promote. It is made for its score.
        candidate = job(base, output_dir=folder / "forced", **data, **options | {"export": False})
    before, after = _answers(base, target), _answers(candidate, target)
    # The images adapted to are scored, since their class shares are those in service.
    scored = (target.positions([*drawn.known, *drawn.new]) >= 0) & ~np.isin(target.ids, shots)
    gains = (after == target.labels).astype(int) - (before == target.labels)
    outcome: Outcome = {
        "data_set": data_set,
        "method": drawn.method,
        "gain": float(gains[scored].mean()),
    }
    outcome["kept"] = _change_on_source(drawn, seed, records.data_dir, base, candidate)
    outcome |= {"verdict": run.metrics["verdict"], "labels": None, "promotions": []}
    if not run.held and candidate is run:
        return outcome | {"labels": 0}
    answers = dict(
        zip(target.ids, zip(target.required_labels(), before, after, strict=True), strict=True)
    )
    return outcome | (_promoted(run, answers) if (run.output_dir / "compare.csv").is_file() else {})


def _change_on_source(drawn: NaturalRun, seed: int, data_dir: Path, *models: cidatf.Run) -> float:
    """In accuracy, on the fifth of the source that was kept back."""
    place = f"{drawn.source}@part=80:100"
    held_out = read("source", place, labeled=True, data_dir=data_dir, seed=seed).only(drawn.known)
    before, after = (
        np.array(cidatf.predict(model, list(held_out.images), force=True, quiet=True).labels)
        for model in models
    )
    return float(np.mean(after == held_out.labels) - np.mean(before == held_out.labels))


def _promoted(run: cidatf.Run, answers: dict[str, tuple[str, str, str]]) -> Outcome:
    """`answers` has each image's true class, and those of the two models."""
    from cidatf.checks.paired import UNDECIDED, Paired, Tally

    with (run.output_dir / "compare.csv").open(encoding="utf-8-sig") as file:
        header, *rows = [*csv.reader(file)][: 1 + _BUDGETS[-1]]
    known = np.array([answers[row[0]] for row in rows], object)
    counts = range(1, len(rows) + 1)
    enough = [n for n in counts if Tally.of(Paired(*known[:n].T)).outcome != UNDECIDED]
    promotions, sheet = [], run.output_dir.with_name("filled.csv")
    # One who is turned down though the page said "enough" goes on, to the next of the budgets.
    for count in sorted({*enough[:1], *(n for n in _BUDGETS if n in enough)}):
        with sheet.open("w", newline="", encoding="utf-8") as file:
            filled = ([path, answers[path][0], *rest] for path, _, *rest in rows[:count])
            csv.writer(file).writerows([header, *filled])
        result = cidatf.promote(run, sheet, quiet=True)
        promotions.append([count, result.outcome, *result.reasons])
        if result.in_service or result.outcome == "worse":
            return {"labels": count if result.in_service else None, "promotions": promotions}
    return {"promotions": promotions}


def _kind(outcome: Outcome) -> str:
    if min(outcome["gain"], outcome["kept"]) <= -_CLEAR_CHANGE:
        return "loses"
    return "gains" if outcome["gain"] >= _CLEAR_CHANGE else "neither"


def _in_service(outcomes: Sequence[Outcome], budget: int) -> int:
    return sum(each["labels"] is not None and each["labels"] <= budget for each in outcomes)


def _print_tables(outcomes: Sequence[Outcome], tasks: Sequence[str]) -> None:
    from cidatf.checks.forgetting import FORGETTING
    from cidatf.checks.label_free import LABEL_FREE

    by_kind = {kind: [each for each in outcomes if _kind(each) == kind] for kind in _KINDS}
    harness.print_header("in service", "runs", *(f"{n or 'no'} labels" for n in _BUDGETS))
    losers = by_kind["loses"]
    rows = {_KINDS[kind]: own for kind, own in by_kind.items()} | {
        "lose on the target": [each for each in losers if each["gain"] <= -_CLEAR_CHANGE],
        "lose on the source alone": [each for each in losers if each["gain"] > -_CLEAR_CHANGE],
    }
    for title, own in rows.items():
        counts = (_in_service(own, budget) for budget in _BUDGETS)
        harness.print_row(title, len(own), *(f"{n} ({n / max(len(own), 1):.0%})" for n in counts))
    needed = [each["labels"] or np.inf for each in by_kind["gains"] if each["labels"] != 0]
    print(f"\nOf the gaining runs, {len(needed)} were held.", end=" ")
    print(f"Their median needed {np.median(needed):g} labels.\n")
    harness.print_header("in service with no labels / with 60 / runs", *_KINDS.values())
    for name in tasks:
        kinds = ([each for each in own if each["data_set"] == name] for own in by_kind.values())
        cells = (f"{_in_service(k, 0)} / {_in_service(k, _BUDGETS[-1])} / {len(k)}" for k in kinds)
        harness.print_row(name, *cells)
    print()
    harness.print_header("check", "AUROC")
    for check in (*LABEL_FREE, *FORGETTING):
        good, bad = (
            [
                values[check.name]
                for e in by_kind[kind]
                if check.name in (values := e["verdict"]["checks"])
            ]
            for kind in ("gains", "loses")
        )
        if good and bad:
            area = roc_auc_score([1] * len(good) + [0] * len(bad), good + bad)
            harness.print_row(check.name, f"{area:.2f}")


def main() -> None:
    options = harness.arguments(__doc__, DATA_SETS, range(701, 731))
    records = harness.Records(options, "verdict")
    start_tensorflow()
    # Nothing here reads a SavedModel, and writing SigLIP's would take most of the time.
    with mock.patch("cidatf.service.formats.package.write_saved_model", lambda _, to: to.mkdir()):
        outcomes = [
            records.measured(f"{name}_{seed}", functools.partial(_outcome, records, name, seed))
            for name in options.tasks
            for seed in options.seeds[: _SEEDS_FROM_SCRATCH if name in FROM_SCRATCH else None]
        ]
    _print_tables(outcomes, options.tasks)


if __name__ == "__main__":
    main()
