"""Runs the real commands for a benchmark, and formats their figures."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.data.domain import Domain

CONFIGS = Path(__file__).resolve().parent.parent / "configs"
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")


def arguments(
    description: str | None, tasks: Iterable[str], seeds: list[int]
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--output_dir", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--tasks", nargs="+", choices=list(tasks), default=list(tasks))
    parser.add_argument("--seeds", nargs="+", type=int, default=seeds)
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side, a thread each")
    parsed = parser.parse_args()
    if parsed.jobs > 1:
        os.environ.update(dict.fromkeys(_ONE_THREAD, "1"))
    return parsed


def run(app: str, folder: Path, flags: Sequence[str]) -> dict[str, Any]:
    """Returns a run's metrics, with its process's time and memory. A measured run is skipped."""
    cost = folder / "cost.json"
    if not cost.is_file():
        command = [sys.executable, "-m", f"apps.{app}", *flags]
        started = time.monotonic()
        manners = ["--quiet", "--noexport", "--noreport", "--force"]
        process = subprocess.Popen([*command, f"--output_dir={folder}", *manners])
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{folder} failed")
        seconds = time.monotonic() - started
        cost.write_text(json.dumps({"wall_seconds": seconds, "peak_gb": usage.ru_maxrss / 2**20}))
    return json.loads((folder / "metrics.json").read_text()) | json.loads(cost.read_text())


def thinned(domain: Domain, kept: Mapping[str, float], folder: Path, seed: int) -> Path:
    """Writes, beside a run's folder, the digits with only a random share of some classes."""
    shares = [kept.get(label, 1) for label in domain.required_labels()]
    domain = domain.take(np.random.default_rng(seed).random(len(domain)) < shares)
    folder.parent.mkdir(parents=True, exist_ok=True)
    np.savez(folder.with_suffix(".npz"), x=domain.images, y=domain.required_labels().astype(int))
    return folder.with_suffix(".npz").resolve()


def side_by_side(
    options: argparse.Namespace, work: Callable[[str], None], names: Iterable[str]
) -> None:
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(work, names))


def each_task(
    options: argparse.Namespace, measure: Callable[[str, int], dict[str, Any]]
) -> Iterable[tuple[str, list[dict[str, Any]]]]:
    with ThreadPoolExecutor(options.jobs) as pool:
        futures = {t: [pool.submit(measure, t, s) for s in options.seeds] for t in options.tasks}
        for task, runs in futures.items():
            yield task, [future.result() for future in runs]


def spread(fractions: Sequence[float]) -> str:
    """Mean ± sample standard deviation, in percent."""
    deviation = f" ± {100 * np.std(fractions, ddof=1):.1f}" if len(fractions) > 1 else ""
    return f"{100 * np.mean(fractions):.1f}{deviation}"


def cost(runs: Sequence[dict[str, Any]]) -> str:
    seconds, memory = (max(run[key] for run in runs) for key in ("wall_seconds", "peak_gb"))
    return f"{seconds:.0f} s, {memory:.1f} GB"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
