"""Office-31 runs for the benchmarks. They share one process, which starts TensorFlow once."""

import argparse
import itertools
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import cidatf
from benchmarks.harness import CONFIGS
from cidatf.config import ReadingConfig
from cidatf.data.domain import Domain

DOMAINS = ("amazon", "dslr", "webcam")
TASKS = list(itertools.permutations(DOMAINS, 2))
SOURCE_SEED = 200


def classes_in(config: str, flag: str) -> list[str]:
    lines = (CONFIGS / f"{config}.cfg").read_text(encoding="utf-8").splitlines()
    return next(line for line in lines if line.startswith(f"--{flag}=")).split("=")[1].split(",")


SHARED, NEW = classes_in("office31", "shared_classes"), classes_in("office31", "new_classes")
OTHERS = classes_in("office_step1", "new_classes")


def task_name(source: str, target: str) -> str:
    return f"{source[0]}→{target[0]}".upper()


class Office:
    """Runs with one backbone and recipe."""

    def __init__(self, options: argparse.Namespace, backbone: str, recipe: str = "tuned") -> None:
        self.backbone, self.data_dir = backbone, options.data_dir.resolve()
        self.folder: Path = options.output_dir / f"{backbone}_{recipe}"
        manners = {"export": False, "report": False, "quiet": True, "force": True}
        self.options = {"data_dir": self.data_dir, "recipe": recipe, **manners}

    def source(self, domain: str) -> Path:
        """Trained once, and upgraded by all draws."""
        folder = self.folder / domain
        if not (folder / "metrics.json").is_file():
            settings = {"shared_classes": SHARED, "backbone": self.backbone, "seed": SOURCE_SEED}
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
            data = {"target": f"office31/{target}", "new_classes": NEW}
            return self.upgrade(self.source(source), folder, seed, **data)

        return self.measured(f"{source}_{target}_{seed}", work)

    def images(self, domain: str, classes: list[str], seed: int = 0) -> Domain:
        from cidatf.data.readers import read

        path = self.data_dir / "office31" / domain
        return read("images", path, labeled=True, seed=seed).only(classes)

    def features(self, domain: Domain, model: Path) -> np.ndarray:
        from cidatf.storage.model_folder import ModelFolder
        from cidatf.workflows.preparation import Preparer

        (prepared,) = Preparer(ModelFolder(model).architecture, ReadingConfig())(domain)
        assert prepared is not None
        return prepared.images.astype(np.float32)


def as_list(path: Path, images: Any, labels: Any) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (f"{image},{label}\n" for image, label in zip(images, labels, strict=True))
    path.write_text("path,label\n" + "".join(rows), encoding="utf-8")
    return path.resolve()
