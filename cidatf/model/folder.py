"""A model on disk. Loading runs no code from it, and imports TensorFlow only for its networks."""

from __future__ import annotations

import contextlib
import copy
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cidatf.config.values import PathLike
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError
from cidatf.model.lineage import Lineage
from cidatf.model.manifest import (
    BACKBONE_FILE,
    IMAGE_MEMORY,
    MANIFEST,
    STUDENT_FILE,
    STUDENT_PARTS,
    model_path,
    require_field,
)
from cidatf.model.migrations import FORMAT_VERSION, Arrays, current_arrays, current_manifest
from cidatf.model.operating_point import OperatingPoint
from cidatf.storage.atomic import file_digest

if TYPE_CHECKING:
    from cidatf.model.architecture import Architecture
    from cidatf.model.model import Model
    from cidatf.model.predictor import Predictor

_PARTS = {"weights", "prototypes", "sketches"}
_F2L_PARTS = ("specialist", "source", "discriminator")


class ModelFolder:
    """A saved model, checked to be whole. `path` is a run's folder, or the `model` in it.

    A serving folder's copy leaves out F2L's images. `images_in` is then the model folder that it
    was copied from, and the model has them only while they still lie there.

    Of a distilled model, `architecture`, `predictor` and `model` are the teacher's, which learns.
    Their `served` twins are the student's, which answers. `only_served` leaves the teacher's
    large file unread, and so unchecked.
    """

    def __init__(
        self, path: PathLike, images_in: Path | None = None, only_served: bool = False
    ) -> None:
        self.path = model_path(path)
        if not (self.path / MANIFEST).is_file():
            raise InputError(f"--model: {str(path)!r} holds no model/{MANIFEST}")
        self._range: PixelRange | None = None
        with self.reading():
            stored = json.loads((self.path / MANIFEST).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {stored['format_version']}, and this cidatf "
                    f"reads up to {FORMAT_VERSION}; upgrade cidatf"
                )
            _check_record(stored)
            self.manifest = current_manifest(stored, self.path)
            self.digests: dict[str, str] = self.manifest["sha256"]
            self.class_names: tuple[str, ...] = tuple(self.manifest["class_names"])
            self._files = self._checked_files(images_in, only_served)
            self.lineage = Lineage(**self.manifest["lineage"])

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Names the folder in whatever goes wrong with its manifest."""
        try:
            yield
        except (InputError, OSError) as error:
            raise InputError(f"--model: cannot load {str(self.path)!r}: {error}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._damaged(error) from error

    @functools.cached_property
    def _architectures(self) -> dict[str, Architecture]:
        """By the names of the parts that they are for."""
        from cidatf.features.depths import DepthWeights
        from cidatf.model.architecture import Architecture
        from cidatf.model.validation import check_architecture

        parts = {
            "weights": (self.manifest, BACKBONE_FILE, "depths"),
            "parent": (self.manifest.get("parent"), BACKBONE_FILE, "depths"),
            "student": (self.manifest.get("student"), STUDENT_FILE, "student_depths"),
        }
        found = {}
        with self.reading():
            for name, (fields, file, part) in parts.items():
                if fields:
                    depths = DepthWeights(**self._stored(part)) if self.has(part) else None
                    check_architecture(
                        own := Architecture.from_dict(fields, self.path / file, depths)
                    )
                    found[name] = own.with_range(self._range) if self._range else own
        return found

    @property
    def architecture(self) -> Architecture:
        return self._architectures["weights"]

    def _checked_files(self, images_in: Path | None, only_served: bool) -> dict[str, Path]:
        digests = {f"{name}.npz": digest for name, digest in self.digests.items()}
        if student := self.manifest.get("student"):
            digests[STUDENT_FILE] = student["backbone"]["sha256"]
        if (backbone := self.manifest["backbone"]) and not (student and only_served):
            digests[BACKBONE_FILE] = backbone["sha256"]
        files = {}
        for name, digest in digests.items():
            if images_in and name == IMAGE_MEMORY:
                if (file := images_in / name).is_file() and file_digest(file) == digest:
                    files[name] = file
            elif file_digest(self.path / name) == digest:
                files[name] = self.path / name
            else:
                raise InputError(f"{name} is truncated or altered")
        return files

    def _damaged(self, error: Exception) -> InputError:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        place = str(self.path / MANIFEST)
        return InputError(f"--model: {place!r} is damaged: {' '.join(cause.split())[:200]}")

    def with_range(self, pixel_range: PixelRange | None) -> ModelFolder:
        """The same model, which reads images that are not 8-bit in this range, if one is given."""
        folder = copy.copy(self)
        if pixel_range:
            folder._range = pixel_range
            vars(folder).pop("_architectures", None)
        return folder

    @property
    def pixel_range(self) -> PixelRange | None:
        with self.reading():
            stored = self.manifest.get("pixel_range")
            return self._range or (PixelRange(**stored) if stored else None)

    @property
    def file_names(self) -> set[str]:
        return {MANIFEST, *self._files}

    def has(self, part: str) -> bool:
        return f"{part}.npz" in self._files

    def arrays(self, part: str) -> Arrays:
        """Empty for a part that the model lacks."""
        return current_arrays(part, self.manifest, self.path, self._stored)

    def _stored(self, part: str) -> Arrays:
        if not self.has(part):
            return {}
        with np.load(self._files[f"{part}.npz"]) as archive:
            return dict(archive)

    def predictor(self, part: str = "weights", precision: str = "float32") -> Predictor:
        """`part` may also be "specialist", or "parent" for the model that this run started from."""
        from cidatf.model.classifier import Classifier
        from cidatf.model.predictor import Predictor

        architecture = self._architectures.get(part, self.architecture)
        try:
            return Predictor.of_arrays(Classifier(architecture, None, precision), self.arrays(part))
        except InputError:
            raise
        except (ValueError, KeyError) as error:
            raise self._damaged(error) from error

    def model(self, precision: str = "float32", part: str = "weights") -> Model:
        from cidatf.model.model import Memory, Model

        memory = Memory.of_arrays(self.arrays, "sketches", self.marks)
        return Model(self.predictor(part, precision), memory)

    @property
    def is_distilled(self) -> bool:
        return bool(self.manifest.get("student"))

    @property
    def served_architecture(self) -> Architecture:
        return self._architectures.get("student", self.architecture)

    @property
    def point(self) -> OperatingPoint | None:
        stored = self.lineage.last.get("point")
        return OperatingPoint.of(stored) if stored else None

    def served_predictor(self) -> Predictor:
        return self.predictor("student" if self.is_distilled else "weights").deciding(self.point)

    def served_model(self) -> Model:
        from cidatf.model.model import Memory, Model

        replay = "student_sketches" if self.is_distilled else "sketches"
        memory = Memory.of_arrays(self.arrays, replay, self.served_marks)
        if self.is_distilled:
            # No student is upgraded by CIDA, so it needs no prototypes of its own.
            memory = Memory(memory.prototypes, memory.replay, marks=memory.marks)
        return Model(self.served_predictor(), memory)

    @property
    def marks(self) -> np.ndarray:
        return self.arrays("shots")["marks"]

    @property
    def served_marks(self) -> np.ndarray:
        return self.arrays("student_marks")["marks"] if self.is_distilled else self.marks

    @property
    def texts(self) -> np.ndarray | None:
        return self.arrays("texts").get("vectors")


def _check_record(manifest: dict[str, Any]) -> None:
    lineage = manifest["lineage"]
    last = lineage["runs"][-1]
    require_field(isinstance(lineage["name"], str) and isinstance(lineage["id"], str), "lineage")
    require_field(isinstance(last["verdict"], str), "verdict")
    if "point" in last:
        point = OperatingPoint.of(last["point"])
        require_field(point.promise.good in (None, *manifest["class_names"]), "point")
        require_field(0 <= point.pass_below <= point.reject_from, "point")
    is_sequence = last["method"] == "f2l" or "domains" in last
    if is_sequence:
        require_field(
            last["domains"] and all(isinstance(d, dict) for d in last["domains"]), "domains"
        )
    parts = _PARTS.union(_F2L_PARTS * is_sequence, STUDENT_PARTS * bool(manifest.get("student")))
    require_field(manifest["sha256"].keys() >= parts, "sha256")
