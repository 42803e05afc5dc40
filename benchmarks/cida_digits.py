"""CIDA between MNIST and USPS, as a Markdown table.

python -m benchmarks.cida_digits --data_dir=data
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import cidatf
from benchmarks import harness
from cidatf.data.readers import read


@dataclasses.dataclass(frozen=True)
class Task:
    """`kept` gives the share of a class's adaptation images that stays, where it is not all."""

    source: str = "mnist.npz"
    target: str = "usps.h5"
    shared: str = "01234"
    kept: Mapping[str, float] = dataclasses.field(default_factory=dict)
    recipe: str = "tuned"
    subset: str = ""


TASKS = {
    "mnist_to_usps": Task(),
    "usps_to_mnist": Task("usps.h5", "mnist.npz"),
    "rare_new_classes": Task(kept={"5": 0.1, "6": 0.3, "7": 0.1, "9": 0.2}),
    "missing_0_and_1": Task(kept={"0": 0, "1": 0}),
    "odd_digits_shared": Task(shared="13579"),
    "paper_mnist_to_usps": Task(recipe="paper", subset="[:1500]"),
}


def _source_run(task: Task, output_dir: Path) -> Path:
    return output_dir / f"source_{task.recipe}_{Path(task.source).stem}_{task.shared}"


def _flags(task: Task, data_dir: Path) -> list[str]:
    shared = ",".join(task.shared)
    return [f"--data_dir={data_dir}", f"--recipe={task.recipe}", f"--shared_classes={shared}"]


def main() -> None:
    options = harness.arguments(__doc__, TASKS, [101, 102, 103, 104, 105])
    data_dir, output_dir = options.data_dir, options.output_dir

    def train(name: str) -> None:
        task = TASKS[name]
        flags = [
            *_flags(task, data_dir),
            f"--source={task.source}@train{task.subset and '[:4000]'}",
        ]
        harness.run("cida", _source_run(task, output_dir), [*flags, "--seed=100"])

    def measure(name: str, seed: int) -> dict[str, Any]:
        task, folder = TASKS[name], output_dir / f"{name}_{seed}"
        target = f"{task.target}@train{task.subset}"
        if task.kept:
            whole = read("target", target, labeled=True, data_dir=data_dir)
            target = str(harness.thinned(whole, task.kept, folder, seed))
        new = ",".join(digit for digit in "0123456789" if digit not in task.shared)
        flags = [f"--model={_source_run(task, output_dir)}", f"--target={target}"]
        flags += [f"--test={task.target}@test", f"--new_classes={new}", f"--seed={seed}"]
        return harness.run("cida", folder, _flags(task, data_dir) + flags) | {"folder": folder}

    def on_source(task: Task, run: Path) -> float:
        test = read("test", f"{task.source}@test", labeled=True, data_dir=data_dir).only(
            task.shared
        )
        return float(np.mean(cidatf.predict(run, test.images, quiet=True).labels == test.labels))

    sources = {_source_run(TASKS[name], output_dir): name for name in options.tasks}
    harness.side_by_side(options, train, sources.values())
    harness.print_header(
        *("task", "ALL, no adaptation", "ALL", "PRIV", "ALL of each draw"),
        *("source test, before", "after", "upgrade's cost"),
    )
    for name, runs in harness.each_task(options, measure):
        task = TASKS[name]
        before, after = ([run["test"][key] for run in runs] for key in ("before", "after"))
        harness.print_row(
            f"`{name}`",
            harness.spread([before[0]["all"]]),
            harness.spread([scores["all"] for scores in after]),
            harness.spread([scores["private"] for scores in after]),
            " ".join(harness.spread([scores["all"]]) for scores in after),
            harness.spread([on_source(task, _source_run(task, output_dir))]),
            harness.spread([on_source(task, run["folder"]) for run in runs]),
            harness.cost(runs),
        )


if __name__ == "__main__":
    main()
