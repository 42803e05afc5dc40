"""A model on disk: a JSON manifest and named arrays. Loading runs no code from it."""

import copy
import dataclasses
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.config.values import PathLike
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError
from cidatf.features.depths import DepthWeights
from cidatf.model.architecture import BACKBONE_FILE, STUDENT_FILE, Architecture
from cidatf.model.classifier import Classifier
from cidatf.model.lineage import Lineage
from cidatf.model.manifest import IMAGE_MEMORY, MANIFEST, STUDENT_PARTS, model_path
from cidatf.model.migrations import FORMAT_VERSION, Arrays, current_arrays, current_manifest
from cidatf.model.model import Examples, Memory, Model
from cidatf.model.operating_point import OperatingPoint
from cidatf.model.predictor import Predictor
from cidatf.model.profiles import arrays_of_profiles, profiles_of_arrays
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.model.validation import check_architecture, check_record
from cidatf.storage.atomic import file_digest, replacing, write_json


def arrays_of(record: Prototypes | ReplayGaussians) -> Arrays:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def save_model(
    folder: Path,
    model: Model,
    lineage: Lineage,
    parent: Predictor | None = None,
    extras: Mapping[str, Arrays] | None = None,
    student: Model | None = None,
) -> None:
    architecture, memory = model.classifier.architecture, model.memory
    small = student.classifier.architecture if student else None
    backbones = {BACKBONE_FILE: architecture.backbone, STUDENT_FILE: small and small.backbone}
    profiles = arrays_of_profiles(memory.profiles, lineage.last.get("run", ""))
    parts: dict[str, Arrays] = {
        "weights": model.predictor.arrays(),
        "prototypes": arrays_of(memory.prototypes),
        "sketches": arrays_of(memory.replay),
        "shots": {"marks": memory.marks},
        **({} if memory.texts is None else {"texts": {"vectors": memory.texts}}),
        **({"domains": profiles} if profiles else {}),
        **({"examples": vars(memory.examples)} if memory.examples else {}),
        **({"depths": vars(architecture.depths)} if architecture.depths else {}),
        **(extras or {}),
        **({"parent": parent.arrays()} if parent else {}),
        **(_parts_of_student(student) if student else {}),
    }
    with replacing(folder) as draft:
        draft.mkdir()
        for name, arrays in parts.items():
            np.savez(draft / f"{name}.npz", **arrays)  # type: ignore[arg-type]
        for name, backbone in backbones.items():
            if backbone:
                shutil.copyfile(backbone.file, draft / name)
        manifest = {
            "format_version": FORMAT_VERSION,
            **architecture.to_dict(),
            "parent": parent and parent.classifier.architecture.to_dict(),
            **({"student": small.to_dict()} if small else {}),
            "lineage": dataclasses.asdict(lineage),
            "sha256": {name: file_digest(draft / f"{name}.npz") for name in parts},
        }
        write_json(draft / MANIFEST, manifest)


def _parts_of_student(student: Model) -> dict[str, Arrays]:
    memory, depths = student.memory, student.classifier.architecture.depths
    parts = student.predictor.arrays(), arrays_of(memory.replay), {"marks": memory.marks}
    return dict(zip(STUDENT_PARTS, (*parts, vars(depths)), strict=True))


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
        try:
            stored = json.loads((self.path / MANIFEST).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {stored['format_version']}, and this cidatf "
                    f"reads up to {FORMAT_VERSION}; upgrade cidatf"
                )
            check_record(stored)
            self._manifest = manifest = current_manifest(stored, self.path)
            self.digests: dict[str, str] = manifest["sha256"]
            self._files = self._checked_files(images_in, only_served)
            self.architecture = self._architecture(manifest)
            parent, student = map(manifest.get, ("parent", "student"))
            self._parent = parent and self._architecture(parent)
            self._student = student and self._architecture(student, STUDENT_FILE, "student_depths")
            for architecture in filter(None, [self.architecture, self._parent, self._student]):
                check_architecture(architecture)
            self.lineage = Lineage(**manifest["lineage"])
        except (InputError, OSError) as error:
            raise InputError(f"--model: cannot load {str(self.path)!r}: {error}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._damaged(error) from error

    def _architecture(
        self, fields: Mapping[str, Any], file: str = BACKBONE_FILE, part: str = "depths"
    ) -> Architecture:
        depths = DepthWeights(**self._stored(part)) if self.has(part) else None
        return Architecture.from_dict(fields, self.path / file, depths)

    def _checked_files(self, images_in: Path | None, only_served: bool) -> dict[str, Path]:
        digests = {f"{name}.npz": digest for name, digest in self.digests.items()}
        if student := self._manifest.get("student"):
            digests[STUDENT_FILE] = student["backbone"]["sha256"]
        if (backbone := self._manifest["backbone"]) and not (student and only_served):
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

    def with_range(self, pixel_range: PixelRange | None) -> "ModelFolder":
        """The same model, which reads images that are not 8-bit in this range, if one is given."""
        folder = copy.copy(self)
        if pixel_range:
            folder.architecture = self.architecture.with_range(pixel_range)
            folder._parent = self._parent and self._parent.with_range(pixel_range)
            folder._student = self._student and self._student.with_range(pixel_range)
        return folder

    @property
    def file_names(self) -> set[str]:
        return {MANIFEST, *self._files}

    def has(self, part: str) -> bool:
        return f"{part}.npz" in self._files

    def arrays(self, part: str) -> Arrays:
        """Empty for a part that the model lacks."""
        return current_arrays(part, self._manifest, self.path, self._stored)

    def _stored(self, part: str) -> Arrays:
        if not self.has(part):
            return {}
        with np.load(self._files[f"{part}.npz"]) as archive:
            return dict(archive)

    def predictor(self, part: str = "weights", precision: str = "float32") -> Predictor:
        """`part` may also be "specialist", or "parent" for the model that this run started from."""
        architecture = {"parent": self._parent, "student": self._student}.get(
            part
        ) or self.architecture
        try:
            return Predictor.of_arrays(Classifier(architecture, None, precision), self.arrays(part))
        except InputError:
            raise
        except (ValueError, KeyError) as error:
            raise self._damaged(error) from error

    def model(self, precision: str = "float32", part: str = "weights") -> Model:
        memory = Memory(
            Prototypes(**self.arrays("prototypes")),
            ReplayGaussians(**self.arrays("sketches")),
            self.texts,
            profiles_of_arrays(self.arrays("domains")),
            self.marks,
            Examples(**self.arrays("examples")) if self.has("examples") else None,
        )
        return Model(self.predictor(part, precision), memory)

    @property
    def is_distilled(self) -> bool:
        return bool(self._student)

    @property
    def served_architecture(self) -> Architecture:
        return self._student or self.architecture

    @property
    def point(self) -> OperatingPoint | None:
        stored = self.lineage.last.get("point")
        return OperatingPoint.of(stored) if stored else None

    def served_predictor(self) -> Predictor:
        return self.predictor("student" if self._student else "weights").deciding(self.point)

    def served_model(self) -> Model:
        if not self._student:
            model = self.model()
            return Model(model.predictor.deciding(self.point), model.memory)
        # No student is upgraded by CIDA, so it needs no prototypes of its own.
        memory = Memory(
            Prototypes(**self.arrays("prototypes")),
            ReplayGaussians(**self.arrays("student_sketches")),
            marks=self.served_marks,
        )
        return Model(self.served_predictor(), memory)

    @property
    def marks(self) -> np.ndarray:
        return self.arrays("shots")["marks"]

    @property
    def served_marks(self) -> np.ndarray:
        return self.arrays("student_marks")["marks"] if self._student else self.marks

    @property
    def texts(self) -> np.ndarray | None:
        return self.arrays("texts").get("vectors")
