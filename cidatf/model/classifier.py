"""The classifier that every method yields."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cidatf.features.forward import apply
from cidatf.model.architecture import Architecture
from cidatf.model.manifest import ADOPTED_ENCODERS
from cidatf.model.networks.encoders import after_trunk, build_encoder, trunk_of
from cidatf.model.networks.heads import Level, build_head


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
        self.space = space = architecture.space
        backbone, first = space.trained_backbone(), architecture.levels[0].classes
        self.encoder = build_encoder(
            architecture.encoder, space.shape, rng, backbone, precision, first
        )
        self.trunk = trunk_of(self.encoder)
        self.width: int = self.encoder.output.shape[1]
        self.head = build_head(architecture.levels, self.width, rng)
        # The unknown logit shapes training; predictions choose among the classes.
        logits = self.head(self.encoder.output)
        described = (self.trunk if space.pretrained else self.encoder).output
        if len(self.class_names) > 1:
            probabilities = keras.ops.softmax(logits[:, :-1])
        else:
            # Good parts alone: the unknown logit is all there is to say.
            described = keras.ops.softmax(logits)[:, 1:]
            probabilities = keras.ops.maximum(described, 1.0)
        outputs = keras.ops.concatenate(
            [probabilities, keras.ops.cast(described, "float32")], axis=1
        )
        self.network = keras.Model(self.encoder.input, outputs)

    @property
    def is_as_adopted(self) -> bool:
        """Whether it is a user's own classifier that nothing has trained since."""
        is_adopted = self.architecture.encoder in ADOPTED_ENCODERS
        return is_adopted and not self.encoder.get_layer("correction").kernel.numpy().any()

    def logits(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        """(N, classes + 1) logits of prepared images; the last is "unknown"."""
        return self.head(self.encoder(images, training=training))

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        """(N, classes) probabilities of prepared images. Each is judged on its own."""
        return apply(self.network, images, columns=len(self.class_names))

    def logits_of_trunk(self, features: np.ndarray) -> np.ndarray:
        """(N, classes) logits, from outputs of the trunk."""
        rest = after_trunk(self.encoder)
        return self.head(rest(features.astype(np.float32))).numpy()[:, :-1]

    def labels(self, images: np.ndarray) -> np.ndarray:
        """(N,) positions of the likeliest classes."""
        return self.probabilities(images).argmax(axis=1)

    def describe(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities, and the features on which the unknown score is measured."""
        return self.split(apply(self.network, images))

    def split(self, outputs: Any) -> tuple[Any, Any]:
        return outputs[:, : len(self.class_names)], outputs[:, len(self.class_names) :]

    def embed(self, images: np.ndarray) -> np.ndarray:
        """Prepared images as plain numbers: pixels, or a backbone's features."""
        return self.space.embed(images, self.trunk)

    def weights(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._variables().items()}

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

    def grown(self, new_classes: Sequence[str], rng: np.random.Generator) -> "Classifier":
        """As `extended`, but an earlier upgrade's level takes the new classes, and loses any gate.

        So the head stays as deep however often it is upgraded.
        """
        *earlier, last = self.architecture.levels
        if not earlier or last.columns:
            return self.extended(new_classes, 0, rng)
        architecture = dataclasses.replace(
            self.architecture,
            class_names=(*self.class_names, *new_classes),
            levels=(*earlier, Level(last.classes + len(new_classes), last.hidden)),
        )
        child = Classifier(architecture, rng, self.precision)
        fresh, weights = child.weights(), self.weights()
        for name in (f"level{len(earlier)}_out.{part}" for part in ("kernel", "bias")):
            known, unknown = np.split(weights[name], [-1], axis=-1)
            weights[name] = np.concatenate(
                [known, fresh[name][..., last.classes : -1], unknown], -1
            )
        return child.assign(weights)

    def with_fresh_head(self, new_classes: Sequence[str], rng: np.random.Generator) -> "Classifier":
        """As `extended`, for a head that is about to be set anew. It starts out linear."""
        architecture = dataclasses.replace(
            self.architecture,
            class_names=(*self.class_names, *new_classes),
            levels=(Level(len(self.class_names)), Level(len(new_classes))),
        )
        child = Classifier(architecture, rng, self.precision)
        child.encoder.set_weights(self.encoder.get_weights())
        return child

    def regrouped(self, class_names: Sequence[str], columns: np.ndarray) -> "Classifier":
        """A copy in which each present class counts for one of `class_names`, or for none (-1)."""
        *earlier, last = self.architecture.levels
        if not np.array_equal(columns, np.arange(len(columns))):
            chained = np.append(columns, -1)[list(last.columns)] if last.columns else columns
            last = dataclasses.replace(last, columns=tuple(chained.tolist()))
        architecture = dataclasses.replace(
            self.architecture, class_names=tuple(class_names), levels=(*earlier, last)
        )
        return Classifier(architecture, precision=self.precision).assign(self.weights())

    def _variables(self) -> dict[str, keras.Variable]:
        own = [v for v in self.network.weights if not hasattr(v, "pretrained")]
        # The layers of a backbone may share their names.
        pretrained = [v for v in self.network.weights if hasattr(v, "pretrained")]
        return {f"{v.path.split('/')[-2]}.{v.name}": v for v in own} | {
            f"backbone.{index}": variable for index, variable in enumerate(pretrained)
        }
