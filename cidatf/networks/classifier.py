"""The classifier that every method yields."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.preprocessing import Preprocessing
from cidatf.networks.encoders import build_encoder
from cidatf.networks.heads import Level, build_head
from cidatf.networks.layers import apply


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that is needed to build a classifier, as plain data."""

    class_names: tuple[str, ...]
    preprocessing: Preprocessing
    encoder: str
    levels: tuple[Level, ...]

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Architecture":
        return cls(
            tuple(fields["class_names"]),
            Preprocessing(**fields["preprocessing"]),
            fields["encoder"],
            tuple(Level(**level) for level in fields["levels"]),
        )


class Classifier:
    """An encoder and a head, with their preprocessing and class names."""

    def __init__(self, architecture: Architecture, rng: np.random.Generator | None = None) -> None:
        rng = rng or np.random.default_rng(0)
        self.architecture = architecture
        self.class_names = architecture.class_names
        self.preprocessing = architecture.preprocessing
        self.encoder = build_encoder(architecture.encoder, self.preprocessing.shape, rng)
        self.width: int = self.encoder.output.shape[1]
        self.head = build_head(architecture.levels, self.width, rng)
        # The unknown logit shapes training; predictions choose among the classes.
        self.network = keras.Model(
            self.encoder.input, keras.ops.softmax(self.head(self.encoder.output)[:, :-1])
        )

    def logits(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        """(N, classes + 1) logits of prepared images; the last is "unknown"."""
        return self.head(self.encoder(images, training=training))

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        """(N, classes) probabilities of prepared images. Each is judged on its own."""
        return apply(self.network, images)

    def weights(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._variables().items()}

    def assign(self, weights: Mapping[str, np.ndarray]) -> "Classifier":
        for name, variable in self._variables().items():
            variable.assign(weights[name])
        return self

    def copy(self) -> "Classifier":
        return Classifier(self.architecture).assign(self.weights())

    def extended(
        self, new_classes: Sequence[str], hidden: int, rng: np.random.Generator
    ) -> "Classifier":
        """A copy with one more level of head, whose classes follow the present ones."""
        architecture = dataclasses.replace(
            self.architecture,
            class_names=(*self.class_names, *new_classes),
            levels=(*self.architecture.levels, Level(len(new_classes), hidden)),
        )
        child = Classifier(architecture, rng)
        return child.assign(child.weights() | self.weights())

    def _variables(self) -> dict[str, keras.Variable]:
        return {f"{v.path.split('/')[-2]}.{v.name}": v for v in self.network.weights}
