"""The Office-31 runs that the label-free measurements share."""

import argparse
import itertools
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cidatf
from cidatf.data.domain import Domain

CONFIGS = Path(__file__).resolve().parent.parent / "configs"
DOMAINS = ("amazon", "dslr", "webcam")
TASKS = list(itertools.permutations(DOMAINS, 2))
SOURCE_SEED = 200
MANNERS: dict[str, Any] = {"export": False, "report": False, "quiet": True, "force": True}


def classes_in(config: str, flag: str) -> list[str]:
    lines = (CONFIGS / f"{config}.cfg").read_text(encoding="utf-8").splitlines()
    return next(line for line in lines if line.startswith(f"--{flag}=")).split("=")[1].split(",")


SHARED, NEW = classes_in("office31", "shared_classes"), classes_in("office31", "new_classes")
OTHERS = classes_in("office_step1", "new_classes")


def task_name(source: str, target: str) -> str:
    return f"{source[0]}→{target[0]}".upper()


class Office:
    """Runs with the default backbone and recipe."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.data_dir, self.folder = options.data_dir.resolve(), options.output_dir / "office"
        self.options: dict[str, Any] = {"data_dir": self.data_dir, **MANNERS}

    def source(self, domain: str) -> Path:
        """Trained once, and upgraded by all draws."""
        folder = self.folder / domain
        if not (folder / "metrics.json").is_file():
            settings: dict[str, Any] = {"shared_classes": SHARED, "seed": SOURCE_SEED}
            cidatf.train(f"office31/{domain}", folder, **settings, **self.options)
        return folder

    def measured(self, name: str, work: Callable[[Path], Any]) -> Any:
        """Keeps the result of `work`, and not the models that it leaves in its folder."""
        record = self.folder / f"{name}.json"
        if not record.is_file():
            result = work(self.folder / name)
            self.folder.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps(result))
            shutil.rmtree(self.folder / name, ignore_errors=True)
        return json.loads(record.read_text())

    def upgrade(self, model: Path, folder: Path, seed: int, **options: Any) -> dict[str, Any]:
        return cidatf.upgrade(model, output_dir=folder, seed=seed, **self.options | options).metrics

    def draw(self, source: str, target: str, seed: int) -> dict[str, Any]:
        """The standard task."""

        def work(folder: Path) -> dict[str, Any]:
            data: dict[str, Any] = {"target": f"office31/{target}", "new_classes": NEW}
            return self.upgrade(self.source(source), folder, seed, **data)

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
