"""The part of a model that answers. `predict`, the checks and every export call this one."""

import dataclasses
import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy.special import logit

from cidatf.config.values import Data
from cidatf.data import readers
from cidatf.data.domain import Domain
from cidatf.features.extraction import in_order
from cidatf.features.forward import apply, never_alone
from cidatf.features.preparation import Preparer
from cidatf.features.spaces import InputSpace
from cidatf.model.classifier import Classifier
from cidatf.model.operating_point import OperatingPoint
from cidatf.model.unknown import UnknownScore
from cidatf.results import Predictions
from cidatf.runtime import keras_defaults

# Eight photos: larger batches fall out of a CPU's caches.
_BATCH_PIXELS = 8 * 224**2
# So that some batches are decoded while others run.
_THREADS = 4
# In log odds. bfloat16 hardly ever tips an answer that lies further from a boundary.
_CLOSE_CALL = 0.02


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A classifier, with its unknown score and its calibration.

    `class_names`, `predict` and `inference_model` are public. The rest is internal.
    """

    classifier: Classifier
    unknown: UnknownScore
    # Divides the logits in what users are given. Training and the checks see them undivided.
    temperature: float = 1.0
    # Only a model that is opened to answer has it. No model that learns may hand it on.
    point: OperatingPoint | None = None

    @property
    def class_names(self) -> tuple[str, ...]:
        """In the order of the columns of the probabilities."""
        return self.classifier.class_names

    def predict(self, images: Data) -> Predictions:
        """Classifies images. It reads and writes no cache.

        Args:
            images: One image or many, in any form that `cidatf.predict` takes. Colour is RGB.

        Example:
            >>> cidatf.load("runs/store").predict("photos/today/1.jpg").labels
        """
        own = self.space.preprocessing
        options: dict[str, Any] = {"pixel_range": own.pixel_range, "is_colour": own.channels == 3}
        return self.classify(readers.read("images", images, labeled=False, **options))

    def inference_model(self) -> keras.Model:
        """The Keras model that `predict` and the exports run. It shares this model's weights.

        It takes (batch, size, size, channels) pixels in 0..255, of the shape that its
        `input_shape` gives, and returns a dictionary of `probabilities` and `unknown`. With an
        operating point there is also `decision`, which counts pass, reject and review from 0.

        Example:
            >>> network = cidatf.load("runs/store").inference_model()
            >>> network(np.zeros((2, *network.input_shape[1:])))["probabilities"]
        """
        return self._of_pixels

    def __repr__(self) -> str:
        network = self.classifier.architecture.describe()
        return f"<cidatf model: {len(self.class_names)} classes, {network}>"

    @property
    def space(self) -> InputSpace:
        return self.classifier.space

    def classify(
        self, images: Domain, preparer: Preparer | None = None, exact: Preparer | None = None
    ) -> Predictions:
        """Of listed images. With the `preparer` that admitted them, it uses the feature cache.

        `exact` prepares the close calls anew, where the first one's rounding may have tipped them.
        """
        outputs = self._outputs(images, preparer)
        if exact and (rows := self._close_calls(outputs[:, :-1], outputs[:, -1])).any():
            outputs[rows] = self._outputs(images.take(rows), exact)
        return self._predictions(images, outputs)

    def _outputs(self, images: Domain, preparer: Preparer | None) -> np.ndarray:
        if preparer is None:
            return np.concatenate(self._streamed(images.images))
        return np.concatenate([apply(self._of_inputs, chunk) for chunk in preparer.chunks(images)])

    def _close_calls(self, probabilities: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        """(N,): whether the label, the flag of unknown or the decision nearly went another way."""
        two = np.sort(probabilities)[:, -2:]
        pairs = [(two[:, -1] / two.sum(axis=1), 0.5), (unknown, float(self.unknown.threshold))]
        if point := self.point:
            suspicion = np.array(point.promise.suspicion(self.class_names, probabilities, unknown))
            pairs += [(suspicion, point.pass_below), (suspicion, point.reject_from)]
        near = [np.isclose(logit(score), logit(bound), 0, _CLOSE_CALL) for score, bound in pairs]
        return np.any(near, axis=0)

    def classify_prepared(self, images: Domain) -> Predictions:
        return self._predictions(images, apply(self._of_inputs, images.images))

    def deciding(self, point: OperatingPoint | None) -> "Predictor":
        return dataclasses.replace(self, point=point)

    @property
    def decisions(self) -> tuple[str, ...]:
        """What the numbers of the output `decision` stand for."""
        return self.point.promise.decisions(self.class_names) if self.point else ()

    def _decided(self, probabilities: Any, unknown: Any) -> Any:
        assert self.point is not None
        threshold = float(self.unknown.threshold)
        return self.point.decide(self.class_names, probabilities, unknown, threshold)

    def _predictions(self, images: Domain, outputs: np.ndarray) -> Predictions:
        answers, threshold = (outputs[:, :-1], outputs[:, -1]), float(self.unknown.threshold)
        made = [self.decisions[n] for n in self._decided(*answers).numpy()] if self.point else None
        return Predictions(images.ids.tolist(), self.class_names, *answers, threshold, made)

    def judge(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The uncalibrated probabilities and the unknown scores of prepared images."""
        probabilities, features = self.classifier.describe(inputs)
        return probabilities, self.unknown(features).numpy()

    def tempered(self, probabilities: Any) -> Any:
        """Calibrates (N, classes) probabilities, which may be symbolic."""
        if self.temperature == 1:
            return probabilities
        return keras.ops.softmax(keras.ops.log(probabilities + 1e-30) / self.temperature)

    def infer(self, prepared: tf.Tensor) -> dict[str, tf.Tensor]:
        """The inference model within a graph, on uint8 pixels of its size."""
        return never_alone(self._of_pixels, tf.cast(prepared, tf.float32))

    def in_float32(self) -> "Predictor":
        """A copy as it would come from the disk, whatever precision and devices trained it."""
        classifier = Classifier(self.classifier.architecture).assign(self.classifier.weights())
        return dataclasses.replace(self, classifier=classifier)

    def arrays(self) -> dict[str, np.ndarray]:
        unknown = {f"novelty.{name}": v for name, v in vars(self.unknown).items() if v.size}
        temperature = np.array(self.temperature, np.float32)
        return self.classifier.weights() | unknown | {"temperature": temperature}

    @classmethod
    def of_arrays(cls, blank: Classifier, arrays: dict[str, np.ndarray]) -> "Predictor":
        unknown = {n.partition(".")[2]: v for n, v in arrays.items() if n.startswith("novelty.")}
        temperature = round(float(arrays["temperature"]), 3)
        return cls(blank.assign(arrays), UnknownScore(**unknown), temperature)

    def _answers(self, inputs: keras.KerasTensor) -> dict[str, keras.KerasTensor]:
        probabilities, features = self.classifier.split(self.classifier.network(inputs))
        return {"probabilities": self.tempered(probabilities), "unknown": self.unknown(features)}

    @functools.cached_property
    @keras_defaults()
    def _of_pixels(self) -> keras.Model:
        pixels = keras.Input(self.space.preprocessing.shape, name="pixels")
        answers = self._answers(self.space.from_pixels(pixels))
        if self.point:
            answers["decision"] = self._decided(**answers)
        return keras.Model(pixels, answers, name="cidatf")

    @functools.cached_property
    def _of_inputs(self) -> keras.Model:
        inputs = keras.Input(self.space.shape)
        return keras.Model(inputs, _joined(self._answers(inputs)))

    def _streamed(self, images: np.ndarray) -> list[np.ndarray]:
        preprocessing = self.space.preprocessing
        if len(images) == 1 and self._lone_pass:
            return [self._lone_pass(preprocessing.load(images)).numpy()]
        forward = self._batch_pass
        size = max(2, _BATCH_PIXELS // math.prod(preprocessing.shape[:2]))

        def run(start: int) -> np.ndarray:
            pixels = preprocessing.load(images[start : start + size])
            # See `never_alone`.
            return forward(pixels if len(pixels) > 1 else pixels[[0, 0]]).numpy()[: len(pixels)]

        with ThreadPoolExecutor(_THREADS) as pool:
            jobs = (pool.submit(run, start) for start in range(0, len(images), size))
            return list(in_order(jobs, _THREADS))

    @functools.cached_property
    def _batch_pass(self) -> Callable[[np.ndarray], tf.Tensor]:
        return self._traced(None, jit_compile=False)

    @functools.cached_property
    def _lone_pass(self) -> Callable[[np.ndarray], tf.Tensor] | None:
        """XLA spares a lone image its copy, but is ten times slower at depthwise layers."""
        layers = self._of_pixels._flatten_layers()
        if any(isinstance(layer, keras.layers.DepthwiseConv2D) for layer in layers):
            return None
        return self._traced(1, jit_compile=True)

    def _traced(self, count: int | None, jit_compile: bool) -> Callable[[np.ndarray], tf.Tensor]:
        network = self._of_pixels

        @tf.function(jit_compile=jit_compile, autograph=False)
        def classify(prepared: tf.Tensor) -> tf.Tensor:
            return _joined(network(tf.cast(prepared, tf.float32)))

        shape = self.space.preprocessing.shape
        return classify.get_concrete_function(tf.TensorSpec([count, *shape], tf.uint8))


def _joined(answers: dict[str, Any]) -> Any:
    """(N, classes + 1): the probabilities, and the unknown score."""
    return keras.ops.concatenate([answers["probabilities"], answers["unknown"][:, None]], axis=1)
