"""The label-free verdict on runs that are good or bad by design, as a Markdown table.

python -m benchmarks.verdict --data_dir=data
"""

import argparse
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cidatf
from benchmarks import harness
from benchmarks.office_runs import MANNERS, NEW, OTHERS, SHARED, TASKS, Office, as_list
from cidatf.runtime import start_tensorflow

# Its name, whether it is good, and the job that takes an output folder.
Case = tuple[str, bool, Callable[..., cidatf.Run]]


def _noise(side: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(256, size=(count, side, side, 3), dtype=np.uint8)


def _photos(office: Office, seed: int) -> Iterator[Case]:
    source, target = TASKS[seed % len(TASKS)]
    rng, model = np.random.default_rng(seed), office.source(source)
    upgrade, follow = (functools.partial(job, model) for job in (cidatf.upgrade, cidatf.follow))

    def listed(name: str, classes: list[str]) -> Path:
        images = office.images(target, classes)
        return as_list(office.folder / f"{name}_{seed}.csv", images.ids, images.labels)

    def shots_from(name: str, classes: list[str]) -> Path:
        paths, picks = office.images(target, classes).ids, np.zeros(0, object)
        # Amazon holds copies, and one image cannot be a shot of two classes.
        while len({Path(pick).read_bytes() for pick in picks}) < len(NEW):
            picks = rng.choice(paths, len(NEW), replace=False)
        return as_list(office.folder / f"{name}_{seed}.csv", picks, NEW)

    whole, known, other = (
        listed(*each) for each in (("whole", SHARED + NEW), ("known", SHARED), ("other", OTHERS))
    )
    half = listed("half", list(rng.choice(SHARED, 5, replace=False)))
    standard = functools.partial(upgrade, target=whole, new_classes=NEW)
    yield "new classes", True, standard
    yield "half of the classes", True, functools.partial(upgrade, target=half, test=half)
    yield "F2L", True, functools.partial(follow, targets=[known], tests=[known])
    yield "noise", False, functools.partial(upgrade, target=_noise(64, 60))
    yield "unrelated objects", False, functools.partial(upgrade, target=other)
    wrong = {"target": whole, "test": whole, "shots": shots_from("wrong", SHARED)}
    yield "shots of known classes", False, functools.partial(upgrade, **wrong)
    yield "wild learning rate", False, functools.partial(standard, learning_rate=10.0)


def _digits(office: Office, seed: int) -> Iterator[Case]:
    """With the demo's digits, at half the effort."""
    from cidatf.data.datasets import read_demo

    def trained(name: str, **options: Any) -> Path:
        folder = office.folder / name
        return cidatf.train("demo:mnist", folder, effort=0.5, **MANNERS, **options).output_dir

    new, uci = list("56789"), read_demo("uci", "train")
    half, whole = trained("half_of_digits", shared_classes=list("01234")), trained("digits")
    upgrade = functools.partial(cidatf.upgrade, half, effort=0.5)
    standard = functools.partial(upgrade, target="demo:uci", new_classes=new)

    def follow(angles: str) -> Callable[..., cidatf.Run]:
        domain: dict[str, Any] = {"targets": [f"demo:mnist@rotate={angles}"]}
        tests = [f"demo:mnist@test@rotate={angles}"]
        return functools.partial(cidatf.follow, whole, tests=tests, effort=0.5, **domain)

    picks = np.random.default_rng(seed).choice(uci.only(list("01234")).images, len(new), False)
    wrong = {"target": "demo:uci", "test": "demo:uci", "shots": (picks, new)}
    yield "new classes", True, standard
    yield "F2L, a near rotation", True, follow("15:45")
    yield "noise", False, functools.partial(upgrade, target=_noise(28, 300))
    yield (
        "photos",
        False,
        functools.partial(upgrade, target=f"{office.data_dir}/caltech10@sample=300"),
    )
    yield "shots of known classes", False, functools.partial(upgrade, **wrong)
    yield "wild learning rate", False, functools.partial(standard, learning_rate=10.0)
    yield "F2L, skipped rotations", False, follow("75:105")


def _outcome(folder: Path, job: Callable[..., cidatf.Run], seed: int) -> dict[str, Any]:
    try:
        metrics = job(output_dir=folder, seed=seed, **MANNERS).metrics
    except cidatf.TrainingError:
        return {"level": "stopped by a NaN", "accuracy": None}
    test = metrics.get("test", {})
    accuracy = test["after"]["all"] if "after" in test else None
    if "generalist" in test:
        accuracy = test["generalist"]["matrix"][-1][-1]
    return metrics["verdict"] | {"accuracy": accuracy}


def _table(options: argparse.Namespace, kind: str, cases: Callable[..., Iterator[Case]]) -> None:
    office = Office(options)
    rows: dict[tuple[str, bool], list[dict[str, Any]]] = {}
    for seed in options.seeds:
        for index, (name, is_good, job) in enumerate(cases(office, seed)):
            work = functools.partial(_outcome, job=job, seed=seed)
            outcome = office.measured(f"verdict_{kind}_{index}_{seed}", work)
            rows.setdefault((name, is_good), []).append(outcome)
    for (name, is_good), outcomes in rows.items():
        accuracies = [each["accuracy"] for each in outcomes if each["accuracy"] is not None]
        harness.print_row(
            f"{kind}: {name}",
            "good" if is_good else "bad",
            ", ".join(each["level"] for each in outcomes),
            ", ".join(harness.spread([accuracy]) for accuracy in accuracies),
        )


def main() -> None:
    kinds = {"photos": _photos, "digits": _digits}
    options = harness.arguments(__doc__, kinds, [204, 205, 206])
    start_tensorflow()
    harness.print_header("run", "by design", "verdicts", "accuracies")
    for kind in options.tasks:
        _table(options, kind, kinds[kind])


if __name__ == "__main__":
    main()
