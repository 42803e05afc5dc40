"""The Office-31 runs that the label-free measurements share."""

import argparse
import itertools
from pathlib import Path
from typing import Any

import cidatf
from benchmarks.harness import Records
from cidatf.data.domain import Domain

CONFIGS = Path(__file__).resolve().parent.parent / "configs"
DOMAINS = ("amazon", "dslr", "webcam")
TASKS = list(itertools.permutations(DOMAINS, 2))
SOURCE_SEED = 500


def classes_in(config: str, flag: str) -> list[str]:
    lines = (CONFIGS / f"{config}.cfg").read_text(encoding="utf-8").splitlines()
    return next(line for line in lines if line.startswith(f"--{flag}=")).split("=")[1].split(",")


SHARED, NEW = classes_in("office31", "shared_classes"), classes_in("office31", "new_classes")
OTHERS = classes_in("office_step1", "new_classes")


def task_name(source: str, target: str) -> str:
    return f"{source[0]}→{target[0]}".upper()


class Office(Records):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options, "office")

    def source(self, domain: str) -> Path:
        """Trained once, and upgraded by all draws."""
        folder = self.folder / domain
        if not (folder / "metrics.json").is_file():
            settings: dict[str, Any] = {"shared_classes": SHARED}
            cidatf.train(f"office31/{domain}", folder, seed=SOURCE_SEED, **settings, **self.options)
        return folder

    def draw(self, source: str, target: str, seed: int) -> dict[str, Any]:
        """The standard task."""

        def work(folder: Path) -> dict[str, Any]:
            data: dict[str, Any] = {"target": f"office31/{target}", "new_classes": NEW}
            return self.upgrade(self.source(source), folder, seed, **data).metrics

        return self.measured(f"{source}_{target}_{seed}", work)

    def images(self, domain: str, classes: list[str], seed: int = 0) -> Domain:
        from cidatf.data.readers import read

        path = self.data_dir / "office31" / domain
        return read("images", path, labeled=True, seed=seed).only(classes)


def as_list(path: Path, images: Any, labels: Any) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (f"{image},{label}\n" for image, label in zip(images, labels, strict=True))
    path.write_text("path,label\n" + "".join(rows), encoding="utf-8")
    return path.resolve()
