"""What a run leaves behind: it predicts, is exported, and is where the next run starts."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cidatf.config import Data
from cidatf.data import readers
from cidatf.data.domain import Domain
from cidatf.features.forward import never_alone
from cidatf.features.spaces import InputSpace
from cidatf.model.classifier import Classifier
from cidatf.model.profiles import Profile
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.model.unknown import UnknownScore
from cidatf.recipes import UNKNOWN
from cidatf.results import Predictions
from cidatf.runtime import keras_defaults


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A classifier, with the statistics that let it be upgraded without its training data.

    `class_names`, `predict` and `inference_model` are public. The rest is internal.
    """

    classifier: Classifier
    prototypes: Prototypes
    replay: ReplayGaussians
    unknown: UnknownScore
    # (classes, D) names or descriptions, so that later runs need no text model.
    texts: np.ndarray | None = None
    # Divides the logits in what users are given. Training and the checks see them undivided.
    temperature: float = 1.0
    profiles: tuple[Profile, ...] = ()
    # Of every image that its lineage was given as a shot.
    shot_marks: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint64))

    @property
    def class_names(self) -> tuple[str, ...]:
        """In the order of the columns of the probabilities."""
        return self.classifier.class_names

    def predict(self, images: Data) -> Predictions:
        """Classifies images. It reads and writes no cache.

        Args:
            images: One image or many, in any form that `cidatf.predict` takes.

        Example:
            >>> cidatf.load("runs/store").predict("photos/today/1.jpg").labels
        """
        preprocessing = self.space.preprocessing
        domain = readers.read(
            "images", images, labeled=False, pixel_range=preprocessing.pixel_range
        )
        batches = preprocessing.batches(domain.images)
        outputs = np.concatenate([self._classify(batch) for batch in batches])
        return self.predictions(domain, outputs[:, :-1], outputs[:, -1])

    def inference_model(self) -> keras.Model:
        """The Keras model that `predict` and the exports run. It shares this model's weights.

        It takes (batch, size, size, channels) pixels in 0..255, of the shape that its
        `input_shape` gives, and returns a dictionary of `probabilities` and `unknown`.

        Example:
            >>> network = cidatf.load("runs/store").inference_model()
            >>> network(np.zeros((2, *network.input_shape[1:])))["probabilities"]
        """
        return self._inference

    def __repr__(self) -> str:
        network = self.space.describe(self.classifier.architecture.encoder)
        return f"<cidatf model: {len(self.class_names)} classes, {network}>"

    @classmethod
    def calibrated(
        cls,
        classifier: Classifier,
        prototypes: Prototypes,
        replay: ReplayGaussians,
        typical: np.ndarray | UnknownScore,
        rejects: np.ndarray | None = None,
    ) -> "Model":
        """Sets the unknown threshold on `typical` inputs, or takes it from an earlier score.

        `rejects` are features of images of no class.
        """
        pretrained = classifier.space.pretrained
        anchors = replay.means if pretrained else prototypes.means
        if isinstance(typical, UnknownScore):
            # A threshold holds only for the kind of angle that it was set on.
            unknown = UnknownScore.around(anchors, centred=bool(typical.centre.any()))
            unknown = dataclasses.replace(unknown, threshold=typical.threshold)
        else:
            sample = typical[:: -(-len(typical) // UNKNOWN.most_images)]
            probabilities, features = classifier.describe(sample)
            labels = probabilities.argmax(axis=1) if pretrained else None
            unknown = UnknownScore.around(anchors, not pretrained).calibrated(features, labels)
        if rejects is not None and len(rejects):
            unknown = unknown.rejecting(rejects)
        return cls(classifier, prototypes, replay, unknown)

    def rejects_with(self, child: Classifier, images: np.ndarray | None) -> np.ndarray | None:
        """A child's features of the examples of no class: these images, and this model's own.

        Only a frozen backbone's features outlast training.
        """
        parts = [] if images is None else [child.describe(images)[1]]
        if self.space.cached_backbone and len(self.unknown.rejects):
            parts.append(self.unknown.rejects)
        return np.concatenate(parts) if parts else None

    @property
    def space(self) -> InputSpace:
        return self.classifier.space

    @property
    def replayable(self) -> ReplayGaussians:
        """The Gaussians whose samples the encoder can take."""
        return self.replay if self.space.replayable else self.replay.only([])

    def judge(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the unknown scores of prepared images."""
        probabilities, features = self.classifier.describe(inputs)
        return probabilities, self.unknown(features).numpy()

    def tempered(self, probabilities: Any) -> Any:
        """Calibrates (N, classes) probabilities, which may be symbolic."""
        if self.temperature == 1:
            return probabilities
        return keras.ops.softmax(keras.ops.log(probabilities + 1e-30) / self.temperature)

    def succeeding(self, parent: "Model") -> "Model":
        """With what the parent has learnt of its domains, until it learns more."""
        is_frozen = self.space.cached_backbone is not None
        return dataclasses.replace(
            self,
            temperature=parent.temperature,
            profiles=tuple(p if is_frozen else p.probed_by(None) for p in parent.profiles),
            shot_marks=parent.shot_marks,
        )

    def predictions(
        self, domain: Domain, probabilities: np.ndarray, unknown: np.ndarray
    ) -> Predictions:
        threshold = float(self.unknown.threshold)
        return Predictions(domain.ids.tolist(), self.class_names, probabilities, unknown, threshold)

    def regrouping(self, changes: Mapping[str, str | None]) -> tuple[list[str], np.ndarray]:
        """The names after these changes, and each present class's position among them, or -1."""
        names = [changes.get(name, name) for name in self.class_names]
        kept = [name for name in dict.fromkeys(names) if name is not None]
        return kept, np.array([-1 if name is None else kept.index(name) for name in names])

    def regrouped(self, changes: Mapping[str, str | None]) -> "Model":
        """Gives classes other names. Those that then share one are merged, and None retires."""
        kept, columns = self.regrouping(changes)
        model = Model.calibrated(
            self.classifier.regrouped(kept, columns),
            self.prototypes.regrouped(columns),
            self.replay.regrouped(columns),
            self.unknown,
            self.unknown.rejects,
        )
        profiles = tuple(profile.regrouped(columns) for profile in self.profiles)
        model = dataclasses.replace(model.succeeding(self), profiles=profiles)
        firsts = [columns.tolist().index(column) for column in range(len(kept))]
        return model.with_texts(None if self.texts is None else self.texts[firsts])

    def with_texts(self, texts: np.ndarray | None) -> "Model":
        """Rows past its own classes are left out."""
        own = None if texts is None else texts[: len(self.class_names)]
        return dataclasses.replace(self, texts=own)

    @functools.cached_property
    @keras_defaults()
    def _inference(self) -> keras.Model:
        pixels = keras.Input(self.space.preprocessing.shape, name="pixels")
        outputs = self.classifier.network(self.space.from_pixels(pixels))
        probabilities, features = self.classifier.split(outputs)
        named = {"probabilities": self.tempered(probabilities), "unknown": self.unknown(features)}
        return keras.Model(pixels, named, name="cidatf")

    def infer(self, prepared: tf.Tensor) -> dict[str, tf.Tensor]:
        """The inference model within a graph, on uint8 pixels of its size."""
        return never_alone(self._inference, tf.cast(prepared, tf.float32))

    def _classify(self, pixels: np.ndarray) -> np.ndarray:
        """(N, classes + 1): the probabilities, and the unknown score."""
        if pixels.shape[1:] != self.space.preprocessing.shape:
            pixels = self.space.preprocessing.load(pixels)
        lone = len(pixels) == 1
        return (self._lone_pass if lone else self._batch_pass)(pixels).numpy()

    @functools.cached_property
    def _batch_pass(self) -> Callable[[np.ndarray], tf.Tensor]:
        return self._traced(None, jit_compile=False)

    @functools.cached_property
    def _lone_pass(self) -> Callable[[np.ndarray], tf.Tensor]:
        """XLA spares a lone image the copy that `never_alone` would add."""
        return self._traced(1, jit_compile=True)

    def _traced(self, count: int | None, jit_compile: bool) -> Callable[[np.ndarray], tf.Tensor]:
        network = self._inference

        @tf.function(jit_compile=jit_compile, autograph=False)
        def classify(prepared: tf.Tensor) -> tf.Tensor:
            outputs = network(tf.cast(prepared, tf.float32))
            return tf.concat([outputs["probabilities"], outputs["unknown"][:, None]], axis=1)

        shape = self.space.preprocessing.shape
        return classify.get_concrete_function(tf.TensorSpec([count, *shape], tf.uint8))
