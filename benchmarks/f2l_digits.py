"""F2L on rotated MNIST and on three digit sets, as a Markdown table.

python -m benchmarks.f2l_digits --data_dir=data
"""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness
from cidatf.data.readers import read

_ROTATED, _THREE = (
    f"--flagfile={harness.CONFIGS / n}.cfg" for n in ("rotated_mnist", "three_digits")
)
_FEWER_TESTS = "--tests=" + ",".join(
    f"mnist.npz@test@sample=2000@rotate={start}:{start + 45}" for start in range(0, 315, 45)
)
TASKS = {
    "rotated": [_ROTATED],
    "rotated_no_rotation": [_ROTATED, _FEWER_TESTS, "--augment=zoom,shear,shift,tone"],
    "rotated_memory_500": [_ROTATED, _FEWER_TESTS, "--memory_size=500"],
    "rotated_paper": [_ROTATED, _FEWER_TESTS, "--recipe=paper"],
    "rotated_paper_from_generalist": [
        *(_ROTATED, _FEWER_TESTS, "--recipe=paper", "--specialist_init=generalist")
    ],
    "three_digits": [_THREE],
    "skewed": [_THREE, "--channels=1", "--tests=mnist.npz@test,usps.h5@test"],
    "partial": [_THREE, "--channels=1", "--tests=mnist.npz@test,usps.h5@test"],
}
# The share of each USPS digit that stays in the only target. All ten are tested.
KEPT: dict[str, list[float]] = {"skewed": [1, 0.1] * 5, "partial": [0, 1, 1, 0, 1, 1, 1, 0, 1, 1]}


def main() -> None:
    options = harness.arguments(__doc__, TASKS, [203, 204, 205])

    def measure(name: str, seed: int) -> dict[str, Any]:
        folder: Path = options.output_dir / f"{name}_{seed}"
        flags = [*TASKS[name], f"--data_dir={options.data_dir}", f"--seed={seed}"]
        if name in KEPT:
            usps = read("targets", "usps.h5", labeled=True, data_dir=options.data_dir)
            kept = {str(digit): share for digit, share in enumerate(KEPT[name])}
            flags.append(f"--targets={harness.thinned(usps, kept, folder, seed)}")
        return harness.run("f2l", folder, flags)

    scores = ("APA", "AHA", "ALA", "ADiA")
    harness.print_header("task", *scores, "each domain at the end", "source_only", "cost")
    for name, runs in harness.each_task(options, measure):
        results = [run["test"]["generalist"] for run in runs]
        # A matrix's first row is the source model on every domain, which is `source_only`.
        first, *_, last = np.mean([result["matrix"] for result in results], axis=0)
        harness.print_row(
            f"`{name}`",
            *(harness.spread([result[score] for result in results]) for score in scores),
            *(" ".join(harness.spread([value]) for value in row) for row in (last, first)),
            harness.cost(runs),
        )


if __name__ == "__main__":
    main()
