"""The arguments and the Markdown rows of the measurements that are not tasks × methods."""

import argparse
import functools
import json
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np

import cidatf
from cidatf.config.values import PathLike
from cidatf.research.benchmarking import tables

MANNERS: dict[str, Any] = {"export": False, "report": False, "quiet": True, "force": True}
MANNERS["keep_examples"] = False


class Records:
    """Results that are measured once."""

    def __init__(self, options: argparse.Namespace, name: str) -> None:
        self.data_dir, self.folder = options.data_dir.resolve(), options.output_dir / name
        self.options: dict[str, Any] = {"data_dir": self.data_dir, **MANNERS}

    def upgrade(self, model: PathLike, folder: Path, seed: int, **options: Any) -> cidatf.Run:
        return cidatf.upgrade(model, output_dir=folder, seed=seed, **self.options | options)

    def measured(self, name: str, work: Callable[[Path], Any]) -> Any:
        """Keeps the result of `work`, and not the models that it leaves in its folder."""
        record = self.folder / f"{name}.json"
        self.folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(record.with_suffix(".lock")):
            if not record.is_file():
                record.write_text(json.dumps(work(self.folder / name)))
                shutil.rmtree(self.folder / name, ignore_errors=True)
        return json.loads(record.read_text())

    def of_seeds(
        self, task: str, seeds: Iterable[int], work: Callable[..., Any], *given: Any
    ) -> list[Any]:
        """`work(records, *given, seed, folder)` for each seed, measured once."""
        return [
            self.measured(f"{task} {n}", functools.partial(work, self, *given, n)) for n in seeds
        ]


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


def peer(script: str) -> list[str]:
    """The command of a script beside this one, in the environment that holds the peers."""
    return [os.environ.get("PEER_PYTHON", "python"), str(Path(__file__).with_name(f"{script}.py"))]


def spread(fractions: Sequence[float]) -> str:
    return tables.spread(100 * np.array(fractions))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
