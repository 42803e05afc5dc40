"""Checks that a model's manifest, which a user may have edited, still makes sense."""

from typing import Any

from cidatf import limits
from cidatf.config.values import LARGEST_IMAGE, RESIZES, SMALLEST_IMAGE
from cidatf.features.backbones import reads_text
from cidatf.model.architecture import Architecture
from cidatf.model.manifest import STUDENT_PARTS
from cidatf.model.networks.encoders import ADOPTED_ENCODERS, DISTANCE, ENCODERS, NARROW
from cidatf.model.operating_point import OperatingPoint

_PARTS = {"weights", "prototypes", "sketches"}
_F2L_PARTS = ("specialist", "source", "discriminator")


def _require(condition: object, field: str) -> None:
    if not condition:
        raise ValueError(f"see its {field!r}")


def _is_count(value: object, least: int, most: int) -> bool:
    return type(value) is int and least <= value <= most


def check_architecture(architecture: Architecture) -> None:
    names, preprocessing = architecture.class_names, architecture.preprocessing
    are_texts = all(isinstance(name, str) and name for name in names)
    _require(are_texts and len(set(names)) == len(names), "class_names")
    sides = preprocessing.shape[:2]
    _require(all(_is_count(side, SMALLEST_IMAGE // 2, 4 * LARGEST_IMAGE) for side in sides), "size")
    _require(preprocessing.resize in RESIZES, "resize")
    _require(_is_count(preprocessing.channels, 1, 3) and preprocessing.channels != 2, "channels")
    if span := preprocessing.pixel_range:
        _require(span.high - span.low > 0, "pixel_range")
    _require(architecture.encoder in (*ENCODERS, *ADOPTED_ENCODERS, NARROW, DISTANCE), "encoder")
    if backbone := architecture.backbone:
        _require(_is_count(backbone.width, 1, limits.MOST_PIXELS), "backbone")
        _require(backbone.dtype in ("float16", "float32"), "dtype")
        _require(sum(backbone.blocks) in (0, backbone.width), "blocks")
        _require(not backbone.reads_text or reads_text(backbone.name), "reads_text")
    outputs = 0
    for level in architecture.levels:
        sizes = level.classes, level.hidden
        _require(all(_is_count(size, 0, limits.MOST_CLASSES) for size in sizes), "levels")
        outputs += level.classes
        if level.columns:
            _require(len(level.columns) == outputs, "levels")
            outputs = max(level.columns) + 1
    _require(outputs == len(names) > 0, "class_names")


def check_record(manifest: dict[str, Any]) -> None:
    lineage = manifest["lineage"]
    last = lineage["runs"][-1]
    _require(isinstance(lineage["name"], str) and isinstance(lineage["id"], str), "lineage")
    _require(isinstance(last["verdict"], str), "verdict")
    if "point" in last:
        point = OperatingPoint.of(last["point"])
        _require(point.promise.good in (None, *manifest["class_names"]), "point")
        _require(0 <= point.pass_below <= point.reject_from, "point")
    is_sequence = last["method"] == "f2l" or "domains" in last
    if is_sequence:
        _require(last["domains"] and all(isinstance(d, dict) for d in last["domains"]), "domains")
    parts = _PARTS.union(_F2L_PARTS * is_sequence, STUDENT_PARTS * bool(manifest.get("student")))
    _require(manifest["sha256"].keys() >= parts, "sha256")
