"""Checks that a model's manifest, which a user may have edited, still makes sense."""

from cidatf import limits
from cidatf.config.values import LARGEST_IMAGE, RESIZES, SMALLEST_IMAGE
from cidatf.features.backbones import reads_text
from cidatf.model.architecture import Architecture
from cidatf.model.manifest import ADOPTED_ENCODERS, require_field
from cidatf.model.networks.encoders import DISTANCE, ENCODERS, NARROW


def _is_count(value: object, least: int, most: int) -> bool:
    return type(value) is int and least <= value <= most


def check_architecture(architecture: Architecture) -> None:
    names, preprocessing = architecture.class_names, architecture.preprocessing
    are_texts = all(isinstance(name, str) and name for name in names)
    require_field(are_texts and len(set(names)) == len(names), "class_names")
    sides = preprocessing.shape[:2]
    require_field(
        all(_is_count(side, SMALLEST_IMAGE // 2, 4 * LARGEST_IMAGE) for side in sides), "size"
    )
    require_field(preprocessing.resize in RESIZES, "resize")
    require_field(
        _is_count(preprocessing.channels, 1, 3) and preprocessing.channels != 2, "channels"
    )
    if span := preprocessing.pixel_range:
        require_field(span.high - span.low > 0, "pixel_range")
    require_field(
        architecture.encoder in (*ENCODERS, *ADOPTED_ENCODERS, NARROW, DISTANCE), "encoder"
    )
    if backbone := architecture.backbone:
        require_field(_is_count(backbone.width, 1, limits.MOST_PIXELS), "backbone")
        require_field(backbone.dtype in ("float16", "float32"), "dtype")
        require_field(sum(backbone.blocks) in (0, backbone.width), "blocks")
        require_field(not backbone.reads_text or reads_text(backbone.name), "reads_text")
    outputs = 0
    for level in architecture.levels:
        sizes = level.classes, level.hidden
        require_field(all(_is_count(size, 0, limits.MOST_CLASSES) for size in sizes), "levels")
        outputs += level.classes
        if level.columns:
            require_field(len(level.columns) == outputs, "levels")
            outputs = max(level.columns) + 1
    require_field(outputs == len(names) > 0, "class_names")
