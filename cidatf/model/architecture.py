"""All that is needed to build a classifier, as plain data."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cidatf.data.augmentation import in_colour
from cidatf.data.preprocessing import Preprocessing
from cidatf.data.ranges import PixelRange
from cidatf.features.backbones import Backbone
from cidatf.features.depths import DepthWeights
from cidatf.features.spaces import InputSpace, space_of
from cidatf.model.manifest import ADOPTED_SMALL, network_text
from cidatf.model.networks.encoders import DISTANCE
from cidatf.model.networks.heads import Level


@dataclasses.dataclass(frozen=True)
class Architecture:
    """`augmentations` are those that a network from scratch was taught to ignore from the start."""

    class_names: tuple[str, ...]
    preprocessing: Preprocessing
    encoder: str
    levels: tuple[Level, ...]
    backbone: Backbone | None = None
    local_contrast: bool = False
    depths: DepthWeights | None = None
    augmentations: tuple[str, ...] = ()

    @property
    def space(self) -> InputSpace:
        inputs = self.preprocessing, self.backbone, self.local_contrast
        return space_of(*inputs, self.encoder == ADOPTED_SMALL, self.depths, self.knows_good_parts)

    @property
    def knows_good_parts(self) -> bool:
        """Whether it started from one class alone, which is its first."""
        return self.encoder == DISTANCE

    def describe(self) -> str:
        return network_text(self.to_dict())

    def augmenting(self, names: Sequence[str]) -> Sequence[str]:
        """What --augment means for this model. A class that came later may depend on colour."""
        if not self.augmentations or list(names) != ["auto"]:
            return self.space.augmentations(names)
        has_grown = any(level.classes for level in self.levels[1:])
        return in_colour(self.augmentations) if has_grown else self.augmentations

    def with_range(self, pixel_range: PixelRange | None) -> "Architecture":
        preprocessing = dataclasses.replace(self.preprocessing, pixel_range=pixel_range)
        return dataclasses.replace(self, preprocessing=preprocessing)

    def to_dict(self) -> dict[str, Any]:
        """Unused optional fields are left out, so that a new one changes no fingerprint."""
        fields = dataclasses.asdict(self)
        fields["depths"] = self.depths and self.depths.digest
        fields["pixel_range"] = fields["preprocessing"].pop("pixel_range")
        optional: list[tuple[dict[str, Any], str, Any]] = [(fields, "pixel_range", None)]
        optional += [(fields, "local_contrast", False), (fields, "depths", None)]
        optional += [(fields, "augmentations", ())]
        optional += [(level, "columns", ()) for level in fields["levels"]]
        usual = {"width": None, "resize": Preprocessing.resize, "crops": False, "reduces": False}
        optional += [(fields["preprocessing"], *pair) for pair in usual.items()]
        if backbone := fields["backbone"]:
            del backbone["file"], backbone["origin"]
            optional += [(backbone, "reads_text", False), (backbone, "dtype", Backbone.dtype)]
            optional += [(backbone, "blocks", ()), (backbone, "revision", "")]
        for part, name, unused in optional:
            if part[name] == unused:
                del part[name]
        return fields

    @classmethod
    def from_dict(
        cls, fields: Mapping[str, Any], backbone_file: Path, depths: DepthWeights | None
    ) -> "Architecture":
        backbone, span = fields["backbone"], fields.get("pixel_range")
        backbone = backbone and backbone | {"blocks": tuple(backbone.get("blocks", ()))}
        return cls(
            tuple(fields["class_names"]),
            Preprocessing(**fields["preprocessing"], pixel_range=span and PixelRange(**span)),
            fields["encoder"],
            tuple(Level(**f | {"columns": tuple(f.get("columns", ()))}) for f in fields["levels"]),
            backbone and Backbone(**backbone, file=backbone_file),
            bool(fields.get("local_contrast")),
            depths if fields.get("depths") else None,
            tuple(fields.get("augmentations", ())),
        )
