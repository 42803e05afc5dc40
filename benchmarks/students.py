"""Students beside their teachers and a peer, from 15 labels a class. The mean over classes.

PEER_PYTHON=peers/bin/python python -m benchmarks.students --data_dir=data
"""

import functools
import json
import subprocess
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

PEER = harness.peer("student_peer")
_TASKS = {
    "waste": "waste/web",
    "sketch": "pacs/sketch",
    "blood": "bloodcells/jtsc",
    "steel": "steel/xsdd",
    "Office": "office31/amazon@sample=1500",
}
_LABELS = 15


def _by_peer(shots: Domain, test: Domain, seconds: float, seed: int, folder: Path) -> list[str]:
    names = shots.class_names()
    job = {"train": shots.ids.tolist(), "labels": shots.positions(names).tolist()}
    job |= {"test": test.ids.tolist(), "seconds": seconds, "seed": seed}
    (file := folder / "peer.json").write_text(json.dumps(job))
    said = subprocess.run([*PEER, "train", file], capture_output=True, check=True).stdout
    return [names[position] for position in json.loads(said)]


def _in_eight_bits(student: cidatf.Run, pool: Domain, test: Domain, folder: Path) -> np.ndarray:
    from cidatf.service.formats.runtimes import runner

    options: dict[str, Any] = {"format": "litert", "int8": True, "force": True, "quiet": True}
    (export,) = cidatf.export(student, export_dir=folder, images=[*pool.images], **options)
    model, run = cidatf.load(student, force=True), runner("litert", export)
    pixels = model.space.preprocessing.load(test.images)
    return np.array([model.class_names[run(p[None])["probabilities"].argmax()] for p in pixels])


def _scores(records: harness.Records, place: str, seed: int, folder: Path) -> dict[str, float]:
    domain = read("images", place, labeled=True, data_dir=records.data_dir, seed=seed)
    order = np.random.default_rng(seed).permutation(len(domain))
    pool, test = map(domain.take, np.split(order, [len(domain) * 7 // 10]))
    rows = [np.flatnonzero(pool.labels == name)[:_LABELS] for name in pool.class_names()]
    shots = pool.take(np.concatenate(rows))
    labeled, images = ([*shots.images], shots.labels), [*pool.images]
    options: dict[str, Any] = records.options | {"seed": seed, "shots": labeled}
    teacher = cidatf.train(labeled, folder / "teacher", target=images, **options)
    del options["report"]
    start = time.process_time()
    student = cidatf.distill(teacher, images, folder / "student", **options)
    seconds = time.process_time() - start
    alone = cidatf.train(
        labeled, folder / "alone", backbone="mobilenet4", seed=seed, **records.options
    )
    runs = {"teacher": teacher, "student": student, "its backbone, on the labels alone": alone}
    answers: dict[str, Any] = {
        name: cidatf.predict(run, [*test.images], force=True, quiet=True).labels
        for name, run in runs.items()
    }
    answers["student in int8, by LiteRT"] = _in_eight_bits(student, pool, test, folder / "served")
    answers["the peer"] = _by_peer(shots, test, seconds, seed, folder)
    scores = {name: balanced_accuracy_score(test.labels, given) for name, given in answers.items()}
    found = student.metrics["student"]
    return scores | {
        "agreement on held-out images": found["agreement"],
        "runs that kept the tuning": found["tuned"],
    }


def main() -> None:
    options = harness.arguments(__doc__, _TASKS, [501, 502])
    start_tensorflow()
    records = harness.Records(options, "students")
    runs = [
        [
            records.measured(
                f"{name}_{seed}", functools.partial(_scores, records, _TASKS[name], seed)
            )
            for name in options.tasks
        ]
        for seed in options.seeds
    ]
    harness.print_header("", *options.tasks, "mean")
    for row in runs[0][0]:
        scores = np.array([[run[row] for run in of_seed] for of_seed in runs], float)
        harness.print_row(row, *map(harness.spread, [*scores.T, scores.mean(axis=1)]))


if __name__ == "__main__":
    main()
