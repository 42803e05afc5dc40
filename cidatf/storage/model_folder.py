"""A model on disk: a JSON manifest and named arrays. Loading runs no code from it."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.config import PathLike
from cidatf.errors import InputError
from cidatf.networks.classifier import Architecture, Classifier
from cidatf.networks.model import Model
from cidatf.networks.prototypes import Prototypes
from cidatf.networks.sketches import Sketches
from cidatf.storage.atomic import replacing, write_json
from cidatf.storage.run_folder import MANIFEST, model_path

FORMAT_VERSION = 1

Arrays = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Lineage:
    """The runs that led to a model. `name` and `id` are the first one's, and are inherited."""

    name: str
    id: str
    runs: list[dict[str, Any]]


def arrays_of(record: Any) -> Arrays:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save_model(
    folder: Path, model: Model, lineage: Lineage, extras: Mapping[str, Arrays] | None = None
) -> None:
    parts = {
        "weights": model.classifier.weights(),
        "prototypes": arrays_of(model.prototypes),
        "sketches": arrays_of(model.sketches),
        **(extras or {}),
    }
    with replacing(folder) as draft:
        draft.mkdir()
        for name, arrays in parts.items():
            np.savez(draft / f"{name}.npz", allow_pickle=False, **arrays)
        manifest = {
            "format_version": FORMAT_VERSION,
            **dataclasses.asdict(model.classifier.architecture),
            "lineage": dataclasses.asdict(lineage),
            "sha256": {name: _digest(draft / f"{name}.npz") for name in parts},
        }
        write_json(draft / MANIFEST, manifest)


class ModelFolder:
    """A saved model, checked to be whole. `path` is a run's folder, or the `model` in it."""

    def __init__(self, path: PathLike) -> None:
        self.path = model_path(path)
        if not (self.path / MANIFEST).is_file():
            raise InputError(f"--model: {str(path)!r} holds no model/{MANIFEST}")
        try:
            manifest = json.loads((self.path / MANIFEST).read_text(encoding="utf-8"))
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {manifest['format_version']}, and this cidatf "
                    f"reads up to {FORMAT_VERSION}; upgrade cidatf"
                )
            self.architecture = Architecture.from_dict(manifest)
            self.lineage = Lineage(**manifest["lineage"])
            self.digests: dict[str, str] = manifest["sha256"]
            for name, digest in self.digests.items():
                if _digest(self.path / f"{name}.npz") != digest:
                    raise InputError(f"{name}.npz is truncated or altered")
        except (InputError, OSError) as error:
            raise InputError(f"--model: cannot load {str(self.path)!r}: {error}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"--model: {str(self.path / MANIFEST)!r} is damaged") from error

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        with np.load(self.path / f"{name}.npz") as archive:
            return dict(archive)

    def classifier(self, weights: str = "weights") -> Classifier:
        return Classifier(self.architecture).assign(self.arrays(weights))

    def model(self) -> Model:
        return Model(
            self.classifier(),
            Prototypes(**self.arrays("prototypes")),
            Sketches(**self.arrays("sketches")),
        )
