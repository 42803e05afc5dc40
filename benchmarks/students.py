"""Students beside their teachers, which have 15 labels a class. The mean accuracy over classes.

python -m benchmarks.students --data_dir=data

The plain route is `cida --source --backbone=mobilenet4` on the teacher's answers.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import balanced_accuracy_score

import cidatf
from benchmarks import harness
from cidatf.data.domain import Domain
from cidatf.data.readers import read
from cidatf.runtime import start_tensorflow

_TASKS = {
    "waste, a quarter": ("waste/web", 0.25),
    "waste, half": ("waste/web", 0.5),
    "waste": ("waste/web", 1),
    "sketch": ("pacs/sketch", 1),
    "blood": ("bloodcells/jtsc", 1),
    "steel": ("steel/xsdd", 1),
    "Office": ("office31/amazon@sample=1500", 1),
}
_LABELS = 15


def _split(records: harness.Records, place: str, seed: int) -> tuple[Domain, Domain]:
    """A pool, and a test that has 30% of every class."""
    domain = read("images", place, labeled=True, data_dir=records.data_dir, seed=seed)
    domain = domain.take(np.random.default_rng(seed).permutation(len(domain)))
    members = (np.flatnonzero(domain.labels == name) for name in domain.class_names())
    tested = np.concatenate([rows[len(rows) * 7 // 10 :] for rows in members])
    return domain.take(np.setdiff1d(np.arange(len(domain)), tested)), domain.take(tested)


def _scores(
    records: harness.Records, place: str, share: float, seed: int, folder: Path
) -> dict[str, float]:
    """The teacher has the whole pool, and the small models this `share` of it."""
    pool, test = _split(records, place, seed)
    rows = [np.flatnonzero(pool.labels == name)[:_LABELS] for name in pool.class_names()]
    shots = pool.take(np.concatenate(rows))
    labeled, options = ([*shots.images], shots.labels), records.options | {"seed": seed}
    teacher = cidatf.train(labeled, folder / "big", target=[*pool.images], shots=labeled, **options)
    images = [*pool.images[: round(share * len(pool))]]
    told = images, cidatf.predict(teacher, images, force=True, quiet=True).labels
    plain = cidatf.train(told, folder / "plain", backbone="mobilenet4", **options)
    del options["report"]
    start = time.process_time()
    student = cidatf.distill(teacher, images, folder / "student", **options)
    seconds, found = time.process_time() - start, student.metrics["student"]
    runs = {"teacher": teacher, "student": student, "the plain route": plain}
    answers: dict[str, Any] = {
        name: cidatf.predict(run, [*test.images], force=True, quiet=True).labels
        for name, run in runs.items()
    }
    scores = {name: balanced_accuracy_score(test.labels, given) for name, given in answers.items()}
    return scores | {"agreement": found["agreement"], "images": len(images), "seconds": seconds}


def main() -> None:
    options = harness.arguments(__doc__, _TASKS, [511])
    start_tensorflow()
    records, titles = (
        harness.Records(options, "students"),
        ("teacher", "the plain route", "student"),
    )
    harness.print_header("", "images", *titles, "agreement", "processor seconds")
    for name in options.tasks:
        runs = records.of_seeds(name, options.seeds, _scores, *_TASKS[name])
        cells = (harness.spread([run[title] for run in runs]) for title in (*titles, "agreement"))
        seconds = np.mean([run["seconds"] for run in runs])
        harness.print_row(name, runs[0]["images"], *cells, f"{seconds:.0f}")


if __name__ == "__main__":
    main()
