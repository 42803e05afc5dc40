"""The gate, on random chains of upgrades that are good or bad by their true accuracy.

python -m benchmarks.verdict --data_dir=data

Each upgrade goes on from the model in service. If it is held, its sheet is answered from the true
labels, in order, and given to `promote` when the page would say that it is enough.
"""

import contextlib
import dataclasses
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from sklearn.metrics import roc_auc_score

import cidatf
from benchmarks import harness
from benchmarks.natural_runs import DATA_SETS, NaturalRun
from benchmarks.person import Person
from cidatf.config.using import PromoteConfig
from cidatf.data.domain import Domain, objects
from cidatf.data.readers import read
from cidatf.runtime import start_tensorflow

_CLEAR_CHANGE, _NEXT_TO_NOTHING, _FEWEST_OF_A_CLASS = 0.05, 0.01, 5
_CHAIN, _BUDGETS = 4, (0, 20, 40)
# Networks from scratch take longer.
_MOST_SEEDS = {"meters": 2, "signs": 1, "digits": 1}
_KINDS = ("lose", "gain 5 points", "change next to nothing", "other")
_SERVED, _QUIET = "savedmodels/base", {"quiet": True, "report": False}

Outcome = dict[str, Any]


def _as_files(place: str, data_dir: Path) -> Domain:
    from cidatf.commands.sheet_folder import SheetFolder

    domain = read("images", place, labeled=True, data_dir=data_dir)
    paths = [SheetFolder(Path("files")).row_of(image, None).path for image in domain.images]
    return Domain(place, objects([*map(Path, paths)]), objects(paths), domain.labels)


def _chain(records: harness.Records, data_set: str, seed: int, folder: Path) -> list[Outcome]:
    """Each domain comes in two halves. A third of the source is kept back for the scores."""
    rng = np.random.default_rng([seed, len(data_set)])
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with contextlib.chdir(folder):
        first, *others = rng.permutation(DATA_SETS[data_set]).tolist()
        source = _as_files(first, records.data_dir)
        names = rng.permutation(source.class_names()).tolist()
        source = source.only(names[int(len(names) > 3 and rng.random() < 0.4) :])
        is_kept_back = rng.random(len(source)) < 1 / 3
        taught = source.take(~is_kept_back)
        # A source of cells is learnt too badly to go into service by itself.
        options: dict[str, Any] = {"seed": seed, "domain": first, "force": True, **_QUIET}
        cidatf.train(([*taught.images], taught.labels), "base", **options)
        person = Person(cidatf.load(_SERVED).space.preprocessing)
        person.meet(source)
        served, outcomes = {first: source.take(is_kept_back)}, []
        for step in range(_CHAIN):
            place = others[step // 2 % len(others)]
            domain = _as_files(place, records.data_dir)
            person.meet(half := domain.take(np.arange(len(domain)) % 2 == step % 2))
            drawn = NaturalRun.draw(half, cidatf.load(_SERVED).class_names, rng)
            outcome = _upgrade(drawn, place, f"run {step}", seed, served, person)
            outcomes.append(outcome | {"data_set": data_set, "kind": drawn.kind})
    return outcomes


def _upgrade(
    drawn: NaturalRun, place: str, name: str, seed: int, served: dict[str, Domain], person: Person
) -> Outcome:
    """`served` has the images that score each domain in service, and gets this one's."""
    shots, known = drawn.shots, cidatf.load(_SERVED).class_names
    # The images adapted to are scored, since their class shares are those in service.
    scored = drawn.target.take(~np.isin(drawn.target.ids, shots.ids))
    domains = served | {place: Domain.pooled([served.get(place), scored]) or scored}
    before = _answers(_SERVED, domains)
    data: dict[str, Any] = {"target": [*drawn.target.images], "domain": place}
    if shots:
        data["shots"] = [*shots.images], shots.labels
        data["new_classes"] = [n for n in shots.class_names() if n not in known]
    run = cidatf.upgrade(_SERVED, output_dir=name, seed=seed, **data, **_QUIET)
    outcome = _truth(domains, place, before, _answers(run, domains))
    outcome |= {"verdict": run.metrics["verdict"], "claims": run.metrics["service"]["claims"]}
    outcome |= _labels_needed(run, person) if run.held else {"labels": 0, "unattended": 0}
    if outcome["labels"] is not None:
        served |= domains
    return outcome


def _answers(model: cidatf.Run | str, domains: dict[str, Domain]) -> dict[str, np.ndarray]:
    files = [file for images in domains.values() for file in images.images]
    labels = objects(cidatf.predict(model, files, force=True, quiet=True).labels)
    ends = np.cumsum([*map(len, domains.values())])[:-1]
    return dict(zip(domains, np.split(labels, ends), strict=True))


def _truth(
    domains: dict[str, Domain],
    new: str,
    before: dict[str, np.ndarray],
    after: dict[str, np.ndarray],
) -> Outcome:
    gains, right = {}, {(is_new, moment): Counter[str]() for is_new in (0, 1) for moment in (0, 1)}
    for name, images in domains.items():
        was, now = (answers[name] == images.labels for answers in (before, after))
        gains[name] = float(now.mean() - was.mean())
        for moment, rows in enumerate((was, now)):
            right[name == new, moment].update(images.required_labels()[rows])
    loses_class = any(
        count >= _FEWEST_OF_A_CLASS and 2 * right[is_new, 1][name] <= count
        for is_new in (0, 1)
        for name, count in right[is_new, 0].items()
    )
    changed = max(float(np.mean(before[name] != after[name])) for name in domains)
    least = min(gains.values())
    return {"gain": gains[new], "least": least, "loses_class": loses_class, "changed": changed}


def _labels_needed(run: cidatf.Run, person: Person) -> Outcome:
    """By default and with --unattended: after how many it goes in, or None."""
    from cidatf.commands.judging import Case
    from cidatf.commands.opening import open_model
    from cidatf.commands.sheet_labels import take_sheet
    from cidatf.service.folder import ServingFolder

    config = PromoteConfig(model=run, quiet=True)
    case = Case.of(config, open_model(run), ServingFolder(Path(_SERVED)))
    unattended = dataclasses.replace(case, config=dataclasses.replace(config, unattended=True))
    found: Outcome = {"labels": None, "unattended": None}
    sheet = run.metrics["service"]["comparison"].get("pair")
    assert case.comparison is not None
    rows, labels = case.comparison.evidence.sheets.get(sheet, [])[: _BUDGETS[-1]], []
    for count in range(len(rows) + 1):
        if count:
            labels.append(person.known[rows[count - 1][0]][1])
            labeled = Domain("", objects(labels), objects(labels), objects(labels))
            take_sheet(case.comparison, labeled, {sheet}, np.arange(count) + 1)
        judged = case.judged()
        if found["unattended"] is None and not unattended.judged().grounds.objections:
            found["unattended"] = count
        if judged.decision.status != "open" or not judged.decision.labels_needed:
            break
    if count:
        person.fill(run.output_dir / "compare.csv", count, Path("saved.csv"))
        if cidatf.promote(run, "saved.csv", quiet=True).in_service:
            found["labels"] = count
        assert (found["labels"] is None) == bool(judged.grounds.objections)
    return found


def _kind(outcome: Outcome) -> str:
    if outcome["least"] <= -_CLEAR_CHANGE or outcome["loses_class"]:
        return _KINDS[0]
    if outcome["gain"] >= _CLEAR_CHANGE:
        return _KINDS[1]
    return _KINDS[2 if outcome["changed"] <= _NEXT_TO_NOTHING else 3]


def _in_service(outcomes: Sequence[Outcome], budget: int, way: str = "labels") -> int:
    return sum(each[way] is not None and each[way] <= budget for each in outcomes)


def _print_tables(outcomes: Sequence[Outcome], tasks: Sequence[str]) -> None:
    by_kind = {kind: [each for each in outcomes if _kind(each) == kind] for kind in _KINDS}
    budgets = [f"{n or 'no'} labels" for n in _BUDGETS]
    harness.print_header("runs that", "runs", "`failed`", "in service", *budgets)
    for kind, own in by_kind.items():
        failed = sum(each["verdict"]["level"] == "failed" for each in own)
        for way, title in ("labels", "by default"), ("unattended", "`--unattended`"):
            counts = (_in_service(own, budget, way) for budget in _BUDGETS)
            cells = (f"{n} ({n / max(len(own), 1):.0%})" for n in counts)
            told = (kind, len(own), failed) if way == "labels" else ("", "", "")
            harness.print_row(*told, title, *cells)
    print()
    harness.print_header("in service with no labels / with 40 / runs", *_KINDS)
    for name in tasks:
        kinds = ([each for each in own if each["data_set"] == name] for own in by_kind.values())
        cells = (f"{_in_service(k, 0)} / {_in_service(k, _BUDGETS[-1])} / {len(k)}" for k in kinds)
        harness.print_row(name, *cells)
    print()
    _print_checks(by_kind[_KINDS[1]], by_kind[_KINDS[0]])


def _print_checks(*gainers_and_losers: Sequence[Outcome]) -> None:
    from cidatf.checks.label_free import LABEL_FREE

    harness.print_header("check", "AUROC")
    for name in (check.name for check in LABEL_FREE):
        good, bad = (
            [e["verdict"]["checks"][name] for e in own if name in e["verdict"]["checks"]]
            for own in gainers_and_losers
        )
        if good and bad:
            area = roc_auc_score([1] * len(good) + [0] * len(bad), good + bad)
            harness.print_row(name, f"{area:.2f}")


def main() -> None:
    options = harness.arguments(__doc__, DATA_SETS, range(901, 908))
    records, outcomes = harness.Records(options, "verdict"), []
    start_tensorflow()
    # Nothing here reads a SavedModel, and writing SigLIP's would take most of the time.
    with mock.patch("cidatf.service.formats.package.write_saved_model", lambda _, to: to.mkdir()):
        for name in options.tasks:
            seeds = options.seeds[: _MOST_SEEDS.get(name)]
            chains = records.of_seeds(name, seeds, _chain, name)
            outcomes += [outcome for chain in chains for outcome in chain]
    _print_tables(outcomes, options.tasks)


if __name__ == "__main__":
    main()
