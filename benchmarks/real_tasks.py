"""The tasks of configs/benchmarks/real_images.cfg, for measurements that vary them."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any

import filelock

import cidatf
from apps import cida
from apps.common import parse
from benchmarks.harness import Records

_FLAGFILES = Path(__file__).resolve().parent.parent / "configs/benchmarks"
_SOURCE_SEED = 500


@dataclasses.dataclass(frozen=True)
class RealTask:
    name: str
    source: str
    target: str
    shared_classes: list[str]
    new_classes: list[str]

    def source_model(self, records: Records, backbone: str = "auto") -> Path:
        """Trained once, and upgraded by all draws."""
        folder = records.folder.with_name("sources") / backbone / self.name
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{folder}.lock"):
            if not (folder / "metrics.json").is_file():
                settings: dict[str, Any] = {
                    "shared_classes": self.shared_classes,
                    "backbone": backbone,
                }
                cidatf.train(self.source, folder, seed=_SOURCE_SEED, **settings, **records.options)
        return folder


def _tasks(benchmark: str) -> dict[str, RealTask]:
    """Those that add classes."""
    lines = (_FLAGFILES / f"{benchmark}.cfg").read_text(encoding="utf-8").splitlines()
    named = (s.removeprefix("--task=").split(": ") for s in lines if "--new_classes" in s)
    parsed = {name: parse(cida.FLAGS, shlex.split(flags)) for name, flags in named}
    fields = [field.name for field in dataclasses.fields(RealTask)[1:]]
    return {name: RealTask(name, *map(flags.__getitem__, fields)) for name, flags in parsed.items()}


TASKS = _tasks("real_images")
# With networks from scratch.
SMALL_TASKS = {
    "signs": _tasks("small_images")["signs"],
    "digits": RealTask(
        "digits", "mnist.npz@train[:10000]", "usps.h5@train[:2000]", [*"01234"], [*"56789"]
    ),
}
