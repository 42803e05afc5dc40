"""The arguments and the Markdown rows of the measurements that are not tasks × methods."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from cidatf.benchmarking import tables


def arguments(
    description: str | None, tasks: Iterable[str], seeds: Sequence[int] = ()
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--output_dir", type=Path, default=Path("runs/measurements"))
    parser.add_argument("--tasks", nargs="+", choices=list(tasks), default=list(tasks))
    if seeds:
        parser.add_argument("--seeds", nargs="+", type=int, default=seeds)
    return parser.parse_args()


def spread(fractions: Sequence[float]) -> str:
    return tables.spread(100 * np.array(fractions))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
