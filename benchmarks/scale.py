"""Time and memory of large runs, as a Markdown table. Run it on an idle machine.

python -m benchmarks.scale --data_dir=data
"""

import argparse
import functools
import json
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import cidatf
from benchmarks import harness
from benchmarks.speed import seconds
from cidatf.runtime import start_tensorflow

_WIDTH = 2048


def _made_up(folder: Path, known: int, new: int, sizes: tuple[int, int]) -> list[str]:
    """Tiny stand-in images, whose made-up features are put in the cache. Returns the flags."""
    import keras

    from cidatf.config.learning import CidaConfig
    from cidatf.data.photos import digest
    from cidatf.features.cache import FeatureCache, fetch_backbone

    folder.mkdir(parents=True, exist_ok=True)
    wide = keras.Sequential([keras.Input((16, 16, 3)), keras.layers.Conv2D(_WIDTH, 1)])
    wide.save(folder / "wide.keras")
    config = CidaConfig(source="made up", output_dir=folder, cache_dir=folder)
    cache = FeatureCache(folder, fetch_backbone(str(folder / "wide.keras"), config)[0])
    rng = np.random.default_rng(0)
    means = 0.4 * rng.standard_normal((known + new, _WIDTH), np.float32)
    for name, size, classes in (("source", sizes[0], known), ("target", sizes[1], known + new)):
        images, labels = (
            rng.integers(256, size=(size, 2, 2, 3), dtype="u1"),
            np.arange(size) % classes,
        )
        np.savez(folder / f"{name}.npz", x=images, y=labels)
        shifted = means + 0.3 * rng.standard_normal(means.shape, np.float32)
        for rows in np.array_split(np.arange(size), 20):
            features = shifted[labels[rows]] + rng.standard_normal((len(rows), _WIDTH), np.float32)
            cache.add([digest(image) for image in images[rows]], features)
    flags = [f"--{name}={folder / name}.npz" for name in ("source", "target")]
    flags.append("--new_classes=" + ",".join(map(str, range(known, known + new))))
    return [*flags, f"--backbone={folder}/wide.keras", f"--cache_dir={folder}"]


def _features(options: argparse.Namespace, name: str, *shape: Any) -> None:
    """In a process of its own, whose peak memory is that of this run alone."""
    folder = options.output_dir / name
    shutil.rmtree(folder, ignore_errors=True)
    flags = [*_made_up(folder, *shape), f"--output_dir={folder / 'run'}"]
    manners = ["--quiet", "--noexport", "--noreport", "--force", "--all_images"]
    started = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "apps.cida", *flags, *manners])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{name} failed")
    cost = f"{time.monotonic() - started:.0f} s, {usage.ru_maxrss / 2**20:.1f} GB"
    metrics = json.loads((folder / "run" / "metrics.json").read_text())
    harness.print_row(name, cost, harness.spread([metrics["test"]["after"]["all"]]))


def _ten_times(options: argparse.Namespace) -> None:
    """With the bounds on steps and images lifted, so that both make the same few passes."""
    from cidatf.learn.cida import tuned
    from cidatf.learn.training.stages import Schedule, Session
    from cidatf.recipes import Training

    def unbounded(session: Session, training: Training, size: int) -> Schedule:
        rounds = max(training.passes * size / training.batch_size, 1)
        return Schedule(training.epochs, math.ceil(rounds * session.effort / training.epochs))

    quick: dict[str, Any] = {
        "data_dir": options.data_dir,
        "export": False,
        "quiet": True,
        "force": True,
    }
    base = options.output_dir / "ten_times"
    cidatf.train("usps.h5", base, shared_classes=list("01234"), effort=0.3, **quick)
    with (
        mock.patch.object(Session, "schedule", unbounded),
        mock.patch.object(tuned, "_bounded", lambda target, *_: target),
    ):
        for count in (6000, 60_000):
            data: dict[str, Any] = {
                "target": f"mnist.npz@train[:{count}]",
                "new_classes": list("56789"),
            }
            folder: dict[str, Any] = {"output_dir": f"{base}_{count}", "overwrite": True}
            job = functools.partial(cidatf.upgrade, base, effort=0.1, **data, **folder, **quick)
            harness.print_row(f"{count:,} digits", f"{seconds(job):.0f} s", "")


def main() -> None:
    rows = {
        "visda_size": lambda options: _features(options, "visda_size", 6, 6, (152_397, 55_388)),
        "many_classes": lambda options: _features(
            options, "many_classes", 300, 45, (30_000, 34_500)
        ),
        "ten_times": _ten_times,
    }
    options = harness.arguments(__doc__, rows)
    start_tensorflow()
    harness.print_header("run", "cost", "ALL")
    for name in options.tasks:
        rows[name](options)


if __name__ == "__main__":
    main()
