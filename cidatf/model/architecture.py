"""All that is needed to build a classifier, as plain data."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cidatf.data.preprocessing import Preprocessing
from cidatf.data.ranges import WORDS, PixelRange
from cidatf.model.spaces import InputSpace, space_of
from cidatf.networks.backbones import Backbone
from cidatf.networks.heads import ForeignHead, Level

BACKBONE_FILE, HEAD_FILE = "backbone.keras", "head.keras"
_LATER_ENCODERS = ("projection", "centred", "identity")


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A `foreign_head` takes the place of the first level's own layers."""

    class_names: tuple[str, ...]
    preprocessing: Preprocessing
    encoder: str
    levels: tuple[Level, ...]
    backbone: Backbone | None = None
    foreign_head: ForeignHead | None = None
    local_contrast: bool = False

    @property
    def space(self) -> InputSpace:
        return space_of(self.preprocessing, self.backbone, self.local_contrast)

    @property
    def files(self) -> dict[str, Backbone | ForeignHead]:
        """The Keras files that it needs, by their names in a model folder."""
        parts = {BACKBONE_FILE: self.backbone, HEAD_FILE: self.foreign_head}
        return {name: part for name, part in parts.items() if part}

    @property
    def format_version(self) -> int:
        """The oldest format whose readers predict rightly with it."""
        is_regrouped = any(level.columns for level in self.levels)
        has_range = self.preprocessing.pixel_range not in (None, WORDS)
        has_text = self.backbone and self.backbone.reads_text
        later = self.foreign_head, self.local_contrast, is_regrouped, has_range, has_text
        return 2 if any(later) or self.encoder in _LATER_ENCODERS else 1

    def with_range(self, pixel_range: PixelRange | None) -> "Architecture":
        preprocessing = dataclasses.replace(self.preprocessing, pixel_range=pixel_range)
        return dataclasses.replace(self, preprocessing=preprocessing)

    def to_dict(self) -> dict[str, Any]:
        """Fields that format 1 lacks are left out unless they are used."""
        fields = dataclasses.asdict(self)
        fields["pixel_range"] = fields["preprocessing"].pop("pixel_range")
        for part in filter(None, [fields["backbone"], fields["foreign_head"]]):
            del part["file"]
            part.pop("identities", None)
        later = [(fields, name) for name in ("foreign_head", "pixel_range", "local_contrast")]
        later += [(level, "columns") for level in fields["levels"]]
        later += [(fields["backbone"], "reads_text")] if self.backbone else []
        for part, name in later:
            if not part[name]:
                del part[name]
        return fields

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any], folder: Path) -> "Architecture":
        backbone, head = fields["backbone"], fields.get("foreign_head")
        span = fields.get("pixel_range")
        return cls(
            tuple(fields["class_names"]),
            Preprocessing(**fields["preprocessing"], pixel_range=span and PixelRange(**span)),
            fields["encoder"],
            tuple(Level(**f | {"columns": tuple(f.get("columns", ()))}) for f in fields["levels"]),
            backbone and Backbone(**backbone, file=folder / BACKBONE_FILE),
            head and ForeignHead(**head, file=folder / HEAD_FILE),
            bool(fields.get("local_contrast")),
        )
