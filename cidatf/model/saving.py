"""Writes a model's folder: a JSON manifest and named arrays."""

import dataclasses
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cidatf.model.lineage import Lineage
from cidatf.model.manifest import BACKBONE_FILE, MANIFEST, STUDENT_FILE, STUDENT_PARTS
from cidatf.model.migrations import FORMAT_VERSION, Arrays
from cidatf.model.model import Model
from cidatf.model.predictor import Predictor
from cidatf.model.profiles import arrays_of_profiles
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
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
