"""The classifier that every method yields."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.preprocessing import Preprocessing
from cidatf.networks.backbones import Backbone
from cidatf.networks.encoders import build_encoder, trunk_of
from cidatf.networks.heads import Level, build_head
from cidatf.networks.layers import apply
from cidatf.networks.novelty import Novelty


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that is needed to build a classifier, as plain data."""

    class_names: tuple[str, ...]
    preprocessing: Preprocessing
    encoder: str
    levels: tuple[Level, ...]
    backbone: Backbone | None = None

    @property
    def frozen(self) -> bool:
        """Whether the encoder takes a backbone's features, and not pixels."""
        return self.backbone is not None and not self.backbone.finetuned

    @property
    def finetuned(self) -> bool:
        return self.backbone is not None and self.backbone.finetuned

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.backbone.width,) if self.backbone and self.frozen else self.preprocessing.shape

    def to_dict(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        if self.backbone:
            del fields["backbone"]["file"]
        return fields

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any], backbone_file: Path) -> "Architecture":
        return cls(
            tuple(fields["class_names"]),
            Preprocessing(**fields["preprocessing"]),
            fields["encoder"],
            tuple(Level(**level) for level in fields["levels"]),
            fields["backbone"] and Backbone(**fields["backbone"], file=backbone_file),
        )


class Classifier:
    """An encoder and a head, with their preprocessing and class names."""

    def __init__(
        self,
        architecture: Architecture,
        rng: np.random.Generator | None = None,
        precision: str = "float32",
    ) -> None:
        rng = rng or np.random.default_rng(0)
        self.architecture, self.precision = architecture, precision
        self.class_names = architecture.class_names
        self.preprocessing = architecture.preprocessing
        backbone = architecture.backbone
        trained = backbone.load() if backbone and backbone.finetuned else None
        self.encoder = build_encoder(
            architecture.encoder, architecture.input_shape, rng, trained, precision
        )
        self.trunk = trunk_of(self.encoder)
        self.width: int = self.encoder.output.shape[1]
        self.head = build_head(architecture.levels, self.width, rng)
        self.novelty: Novelty | None = None
        # The unknown logit shapes training; predictions choose among the classes.
        probabilities = keras.ops.softmax(self.head(self.encoder.output)[:, :-1])
        telling = self.trunk if backbone else self.encoder
        outputs = keras.ops.concatenate(
            [probabilities, keras.ops.cast(telling.output, "float32")], axis=1
        )
        self.network = keras.Model(self.encoder.input, outputs)

    def logits(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        """(N, classes + 1) logits of prepared images; the last is "unknown"."""
        return self.head(self.encoder(images, training=training))

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        """(N, classes) probabilities of prepared images. Each is judged on its own."""
        return apply(self.network, images, columns=len(self.class_names))

    def describe(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities, and the features on which novelty is measured."""
        return self.split(apply(self.network, images))

    def split(self, outputs: Any) -> tuple[Any, Any]:
        return outputs[:, : len(self.class_names)], outputs[:, len(self.class_names) :]

    def raw(self, images: np.ndarray) -> np.ndarray:
        """Prepared images as plain numbers: pixels, or a backbone's features."""
        return apply(self.trunk, images) if self.architecture.finetuned else images

    def weights(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._variables().items()}

    def arrays(self) -> dict[str, np.ndarray]:
        """All that `restored` needs beside the architecture."""
        assert self.novelty is not None
        return self.weights() | {f"novelty.{n}": a for n, a in vars(self.novelty).items()}

    @classmethod
    def restored(
        cls,
        architecture: Architecture,
        arrays: Mapping[str, np.ndarray],
        precision: str = "float32",
    ) -> "Classifier":
        classifier = cls(architecture, precision=precision).assign(arrays)
        parts = (arrays[f"novelty.{field.name}"] for field in dataclasses.fields(Novelty))
        classifier.novelty = Novelty(*parts)
        return classifier

    def assign(self, weights: Mapping[str, np.ndarray]) -> "Classifier":
        for name, variable in self._variables().items():
            variable.assign(weights[name])
        return self

    def copy(self) -> "Classifier":
        return Classifier(self.architecture, precision=self.precision).assign(self.weights())

    def extended(
        self, new_classes: Sequence[str], hidden: int, rng: np.random.Generator, gated: bool = False
    ) -> "Classifier":
        """A copy with one more level of head, whose classes follow the present ones."""
        architecture = dataclasses.replace(
            self.architecture,
            class_names=(*self.class_names, *new_classes),
            levels=(*self.architecture.levels, Level(len(new_classes), hidden, gated)),
        )
        child = Classifier(architecture, rng, self.precision)
        return child.assign(child.weights() | self.weights())

    def _variables(self) -> dict[str, keras.Variable]:
        own = [v for v in self.network.weights if not hasattr(v, "pretrained")]
        # A backbone's layers may share their names.
        pretrained = [v for v in self.network.weights if hasattr(v, "pretrained")]
        return {f"{v.path.split('/')[-2]}.{v.name}": v for v in own} | {
            f"backbone.{index}": variable for index, variable in enumerate(pretrained)
        }
