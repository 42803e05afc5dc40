"""Upgrades of classifiers that plain Keras trained, and students of a teacher that errs.

python -m benchmarks.adoption --data_dir=data
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import cidatf
from benchmarks import harness, office_runs
from cidatf.data.domain import Domain
from cidatf.data.readers import read
from cidatf.runtime import start_tensorflow

_TEACHERS_ACCURACY = 0.9
_TAUGHT = {
    "digits": "mnist.npz@train[:6000]",
    "paintings": "pacs/art_painting",
    "waste": "waste/trashnet",
    "blood": "bloodcells/jtsc",
}

Scores = dict[str, list[float]]


def _labeled(records: harness.Records, place: str) -> Domain:
    return read("images", place, labeled=True, data_dir=records.data_dir)


def _digits(known: str, records: harness.Records, seed: int, folder: Path) -> Scores:
    """MNIST to USPS: ALL, PRIV, and the accuracy that is kept on MNIST."""
    from benchmarks.plain_keras import digit_network

    source, scores = _labeled(records, "mnist.npz@train").only([*known]), {}
    folder.mkdir(exist_ok=True)
    digit_network(source, seed).save(file := folder / "theirs.keras")
    data: dict[str, Any] = {"target": "usps.h5@train", "test": "usps.h5@test"}
    data |= {"source_test": "mnist.npz@test", "new_classes": sorted({*"0123456789"} - {*known})}
    ways = {"adopted": source.images} | (
        {"adopted without images": None} if data["new_classes"] else {}
    )
    for name, images in ways.items():
        own: dict[str, Any] = {"scaling": "0..1"} if images is None else {"images": images}
        base = cidatf.adopt(file, folder / name, seed=seed, **own, **records.options)
        metrics = records.upgrade(base, folder / f"{name} upgrade", seed, **data).metrics
        for row, moment in (("not upgraded", "before"), (name, "after")):
            test = metrics["test"][moment]
            scores[row] = [test["all"], test["private"] or 0, metrics["source_test"][moment]]
    return scores


def _office(records: harness.Records, seed: int, folder: Path) -> Scores:
    """ALL and PRIV, as the mean of the six tasks. The seeds share their classifiers."""
    from benchmarks.plain_keras import linear_on_resnet

    names = office_runs.SHARED
    runs: dict[str, list[list[float]]] = {}
    for source, target in office_runs.TASKS:
        home, photos = records.folder / source, _labeled(records, f"office31/{source}").only(names)
        if not (file := home / "theirs.keras").is_file():
            home.mkdir(exist_ok=True)
            linear_on_resnet(photos, names, office_runs.SOURCE_SEED).save(file)
        theirs: dict[str, Any] = {"class_names": names, "scaling": "imagenet", **records.options}
        labeled = [*photos.images], photos.labels
        bases = {
            "adopted": cidatf.adopt(file, home / "with", images=[*photos.images], **theirs),
            "adopted without images": cidatf.adopt(file, home / "without", **theirs),
            "trained by cidatf": cidatf.train(
                labeled, home / "ours", backbone="resnet50", **records.options
            ),
        }
        data = {"target": f"office31/{target}", "new_classes": office_runs.NEW, "overwrite": True}
        for name, base in bases.items():
            test = records.upgrade(base, folder, seed, **data).metrics["test"]
            for row, moment in [
                (name, "after"),
                *[("not upgraded", "before")] * (name == "adopted"),
            ]:
                runs.setdefault(row, []).append([test[moment]["all"], test[moment]["private"]])
    return {name: np.mean(scores, axis=0).tolist() for name, scores in runs.items()}


def _students(records: harness.Records, seed: int, folder: Path) -> Scores:
    """The accuracy on a held-out 30% of each set, by what the other 70% were labeled with."""
    rng = np.random.default_rng(seed)
    scores: Scores = {}
    for name, place in _TAUGHT.items():
        domain = _labeled(records, place)
        pool, test = map(
            domain.take, np.split(rng.permutation(len(domain)), [len(domain) * 7 // 10])
        )
        options: dict[str, Any] = {"seed": seed, "overwrite": True, **records.options}
        options["backbone"] = "small" if name == "digits" else "auto"
        images, names, truth = (
            [*pool.images],
            pool.class_names(),
            pool.positions(pool.class_names()),
        )

        def accuracy(run: cidatf.Run, test: Domain = test) -> float:
            return float(np.mean(cidatf.predict(run, [*test.images]).labels == test.labels))

        run = cidatf.train((images, pool.labels), folder, **options)
        scores.setdefault("true labels", []).append(accuracy(run))
        # One teacher errs anywhere. The other gives the hardest images their runner-up.
        answers = _left_out_answers(run, pool, truth)
        own = answers[np.arange(len(pool)), truth]
        answers[np.arange(len(pool)), truth] = -np.inf
        others = (truth + rng.integers(1, len(names), len(pool))) % len(names)
        for teacher, ranks, wrong in (
            ("errs at random", rng.random(len(pool)), others),
            ("errs on the hardest", own - answers.max(axis=1), answers.argmax(axis=1)),
        ):
            errs = ranks.argsort().argsort() < (1 - _TEACHERS_ACCURACY) * len(pool)
            given = np.array(names)[np.where(errs, wrong, truth)]
            run = cidatf.adopt(None, folder, predictions=given, images=images, **options)
            scores.setdefault(f"a teacher that {teacher}", []).append(accuracy(run))
    return scores


def _left_out_answers(run: cidatf.Run, pool: Domain, truth: np.ndarray) -> np.ndarray:
    """Of a linear model on pixels or features, for each image while it is left out."""
    from cidatf.config.shared import ReadingConfig
    from cidatf.features.preparation import Preparer
    from cidatf.learn.labeling.noisy import left_out_scores

    config = ReadingConfig(quiet=True)
    (prepared,) = Preparer(cidatf.load(run).space, config)(pool)
    assert prepared is not None
    return left_out_scores(prepared.images.reshape(len(pool), -1), np.eye(truth.max() + 1)[truth])


_DIGITS = "ALL", "PRIV", "MNIST"
_TASKS: dict[str, tuple[Callable[..., Scores], tuple[str, ...]]] = {
    "digits": (functools.partial(_digits, "0123456789"), _DIGITS),
    "new_digits": (functools.partial(_digits, "01234"), _DIGITS),
    "office": (_office, ("ALL", "PRIV")),
    "predictions": (_students, tuple(_TAUGHT)),
}


def main() -> None:
    options = harness.arguments(__doc__, _TASKS, [401, 402, 403])
    start_tensorflow()
    records = harness.Records(options, "adoption")
    for task in options.tasks:
        measure, columns = _TASKS[task]
        runs = [
            records.measured(f"{task}_{seed}", functools.partial(measure, records, seed))
            for seed in options.seeds
        ]
        harness.print_header(task, *columns)
        for row in runs[0]:
            harness.print_row(row, *map(harness.spread, np.array([run[row] for run in runs]).T))
        print()


if __name__ == "__main__":
    main()
