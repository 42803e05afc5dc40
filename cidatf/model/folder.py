"""A model on disk: a JSON manifest and named arrays. Loading runs no code from it."""

import copy
import dataclasses
import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.config import PathLike
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError
from cidatf.model.architecture import Architecture
from cidatf.model.classifier import Classifier
from cidatf.model.manifest import MANIFEST, model_path
from cidatf.model.model import Model
from cidatf.model.profiles import arrays_of_profiles, profiles_of_arrays
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.model.unknown import UnknownScore
from cidatf.model.validation import check_architecture, check_record
from cidatf.storage.atomic import file_digest, read_record, replacing, write_json

# The newest that is read. A model is written in the oldest format that can hold it.
FORMAT_VERSION = 2

_LABELED, _TEMPERATURE, _UNTEMPERED = "sketches.labeled", "temperature", "untempered."
_OUTPUT_LAYER = re.compile(r"level\d+_out\.")

Arrays = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Lineage:
    """The runs that led to a model. `name` and `id` are the first one's, and are inherited."""

    name: str
    id: str
    runs: list[dict[str, Any]]

    def extended(self, run: dict[str, Any]) -> "Lineage":
        return dataclasses.replace(self, runs=[*self.runs, run])


def arrays_of(record: Any) -> Arrays:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def weights_of(model: Model) -> Arrays:
    """The classifier with its unknown score and its temperature."""
    unknown = {f"novelty.{name}": v for name, v in arrays_of(model.unknown).items() if v.size}
    weights = model.classifier.weights()
    if model.temperature != 1:
        # A reader of format 1 knows no temperature, and gets the same from these output layers.
        for name in list(filter(_OUTPUT_LAYER.match, weights)):
            weights |= {_UNTEMPERED + name: weights[name], name: weights[name] / model.temperature}
        weights[_TEMPERATURE] = np.array(model.temperature, np.float32)
    return weights | unknown


def save_model(
    folder: Path,
    model: Model,
    lineage: Lineage,
    parent: Model | None = None,
    extras: Mapping[str, Arrays] | None = None,
) -> None:
    architecture = model.classifier.architecture
    gaussians = dict(arrays_of(model.replay))
    parts: dict[str, Any] = {
        # Apart, since a reader of format 1 takes no other array among the Gaussians.
        "weights": {**weights_of(model), _LABELED: gaussians.pop("labeled")},
        "prototypes": arrays_of(model.prototypes),
        "sketches": gaussians,
        **({} if model.texts is None else {"texts": {"vectors": model.texts}}),
        **({"domains": arrays_of_profiles(model.profiles)} if model.profiles else {}),
        **({"shots": {"marks": model.shot_marks}} if len(model.shot_marks) else {}),
        **(extras or {}),
        **({"parent": weights_of(parent)} if parent else {}),
    }
    with replacing(folder) as draft:
        draft.mkdir()
        for name, arrays in parts.items():
            np.savez(draft / f"{name}.npz", **arrays)
        for name, part in architecture.files.items():
            shutil.copyfile(part.file, draft / name)
        former = parent.classifier.architecture if parent else None
        # A reader of format 1 finds the parent by taking off the last level, and rejects nothing.
        is_plain = former is None or former.levels in (
            architecture.levels[:-1],
            architecture.levels,
        )
        is_plain &= not len(model.unknown.rejects)
        manifest = {
            "format_version": architecture.format_version if is_plain else 2,
            **architecture.to_dict(),
            "parent": former and former.to_dict(),
            "lineage": dataclasses.asdict(lineage),
            "sha256": {name: file_digest(draft / f"{name}.npz") for name in parts},
        }
        write_json(draft / MANIFEST, manifest)


class ModelFolder:
    """A saved model, checked to be whole. `path` is a run's folder, or the `model` in it."""

    def __init__(self, path: PathLike) -> None:
        self.path = model_path(path)
        if not (self.path / MANIFEST).is_file():
            raise InputError(f"--model: {str(path)!r} holds no model/{MANIFEST}")
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {manifest['format_version']}, and this cidatf "
                    f"reads up to {FORMAT_VERSION}; upgrade cidatf"
                )
            self.architecture = Architecture.from_dict(manifest, self.path)
            parent = manifest.get("parent")
            self._parent = parent and Architecture.from_dict(parent, self.path)
            for architecture in filter(None, [self.architecture, self._parent]):
                check_architecture(architecture)
            check_record(manifest)
            self.lineage = Lineage(**manifest["lineage"])
            self.digests: dict[str, str] = manifest["sha256"]
            files = {f"{name}.npz": digest for name, digest in self.digests.items()}
            files |= {name: part.sha256 for name, part in self.architecture.files.items()}
            for name, digest in files.items():
                if file_digest(self.path / name) != digest:
                    raise InputError(f"{name} is truncated or altered")
        except (InputError, OSError) as error:
            raise InputError(f"--model: cannot load {str(self.path)!r}: {error}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> InputError:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        place = str(self.path / MANIFEST)
        return InputError(f"--model: {place!r} is damaged: {' '.join(cause.split())[:200]}")

    def with_range(self, pixel_range: PixelRange | None) -> "ModelFolder":
        """The same model, which reads images that are not 8-bit in this range, if one is given."""
        folder = copy.copy(self)
        if pixel_range:
            folder.architecture = self.architecture.with_range(pixel_range)
        return folder

    def _classifier(self, architecture: Architecture, arrays: Arrays, precision: str) -> Classifier:
        untempered = {name: arrays.get(_UNTEMPERED + name, arrays[name]) for name in arrays}
        try:
            return Classifier(architecture, precision=precision).assign(untempered)
        except InputError:
            raise
        except (ValueError, KeyError) as error:
            raise self._damaged(error) from error

    def require_sound(self, force: bool) -> None:
        """Keeps a failed model from reaching a server, by itself or through its children."""
        if self.lineage.runs[-1]["verdict"] == "failed" and not force:
            raise InputError(
                f"--model: the verdict on {str(self.path)!r} was 'failed'; --force uses it anyway"
            )

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        with np.load(self.path / f"{name}.npz") as archive:
            # Under NumPy 2.1, format 1 got an array of this name by mistake.
            return {key: archive[key] for key in archive if key != "allow_pickle"}

    def model(self, precision: str = "float32", weights: str = "weights") -> Model:
        arrays = self.arrays(weights)
        unknown = {n.partition(".")[2]: v for n, v in arrays.items() if n.startswith("novelty.")}
        gaussians = self.arrays("sketches")
        labeled = self.arrays("weights").get(_LABELED, np.ones(len(gaussians["labels"]), bool))
        return Model(
            self._classifier(self.architecture, arrays, precision),
            Prototypes(**self.arrays("prototypes")),
            ReplayGaussians(**gaussians, labeled=labeled),
            UnknownScore(**unknown),
            self.texts,
            round(float(arrays.get(_TEMPERATURE, 1)), 3),
            profiles_of_arrays(self.arrays("domains") if "domains" in self.digests else {}),
            self.shot_marks,
        )

    @property
    def shot_marks(self) -> np.ndarray:
        return self.arrays("shots")["marks"] if "shots" in self.digests else np.zeros(0, np.uint64)

    @property
    def listed_shots(self) -> list[str]:
        """For a model that holds no marks: the paths that its run's metrics give."""
        metrics = {} if "shots" in self.digests else read_record(self.path.parent / "metrics.json")
        return [path for path in metrics.get("shots", ()) if Path(path).is_file()]

    @property
    def texts(self) -> np.ndarray | None:
        return self.arrays("texts")["vectors"] if "texts" in self.digests else None

    def parent_classifier(self) -> Classifier | None:
        """The classifier that this run started from, unless it trained only a source model."""
        if "parent" not in self.digests:
            return None
        return self._classifier(
            self._parent or self._implied_parent(), self.arrays("parent"), "float32"
        )

    def _implied_parent(self) -> Architecture:
        """For a manifest that does not state it: an upgrade added the last level."""
        whole = self.architecture
        levels = whole.levels[:-1] if self.lineage.runs[-1]["method"] == "cida" else whole.levels
        names = whole.class_names[: sum(level.classes for level in levels)]
        return dataclasses.replace(whole, class_names=names, levels=levels)
