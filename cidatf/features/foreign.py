"""A user's own classifier, taken apart into its scaling, its features and its logits."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cidatf.config.values import KERAS_SUFFIXES, LARGEST_IMAGE, RESIZES, SMALLEST_IMAGE
from cidatf.data.preprocessing import Preprocessing
from cidatf.errors import InputError, some
from cidatf.features import backbones, graphs, keras2
from cidatf.features.graphs import Tensor, ancestry, maker, sources
from cidatf.recipes import ADOPTION

_BY_PREDICTIONS = (
    "Any model can come in as an ONNX, LiteRT or SavedModel export, or with --predictions"
)
_ACTIVATIONS = ("softmax", "log_softmax", "sigmoid")
_RESHAPING = ("Reshape", "Flatten", "Squeeze", "Identity", "Dropout", "Cast")
_SCALING = keras.layers.Rescaling, keras.layers.Normalization


def open_classifier(place: str) -> keras.Model:
    """A Keras file, in safe mode, or a keras-hub preset."""
    if place.lower().endswith(KERAS_SUFFIXES):
        try:
            model = keras2.open_file(Path(place))
        except InputError as error:
            raise InputError(f"{error}. {_BY_PREDICTIONS}") from error
    else:
        from keras_hub.models import ImageClassifier

        try:
            model = ImageClassifier.from_preset(place)
        except Exception as error:  # Keras's errors have no common base.
            raise InputError(
                f"it is no {some(KERAS_SUFFIXES)} file, and no keras-hub preset of an image "
                f"classifier ({backbones.gist(error)}). {_BY_PREDICTIONS}"
            ) from error
    if not graphs.has_graph(model) or not model.built:
        raise InputError(f"it must be a built Sequential or functional model. {_BY_PREDICTIONS}")
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        raise InputError(f"it must have one input and one output. {_BY_PREDICTIONS}")
    return model


@dataclasses.dataclass(frozen=True)
class Dissection:
    """One flat graph of a classifier, from scaled pixels of `preprocessing.shape`.

    Attributes:
        ending: What the classifier ended in, in words.
        stated_scaling: The factor and offset of a keras-hub classifier's own preprocessor.
    """

    preprocessing: Preprocessing
    inputs: Tensor
    features: Tensor
    logits: Tensor
    ending: str
    stated_scaling: tuple[Any, Any] | None

    @classmethod
    def of(cls, model: keras.Model, size: int | None, feature_layer: str | None) -> "Dissection":
        converter = getattr(getattr(model, "preprocessor", None), "image_converter", None)
        preprocessing = _preprocessing(model, converter, size)
        inputs = keras.Input(preprocessing.shape, name="scaled_pixels")
        named: dict[str, Tensor] = {}

        def call(operation: keras.Operation, *args: Any, **options: Any) -> Any:
            if keras.backend.is_keras_tensor(output := operation(*args, **options)):
                named[operation.name] = output
            return output

        try:
            arranged = _arranged(inputs, model.inputs[0])
            (output,) = keras.tree.flatten(graphs.inlined(model, arranged, call))
        except ValueError as error:
            shape = "x".join(map(str, preprocessing.shape))
            raise InputError(f"it cannot take {shape} pixels: {backbones.gist(error)}") from error
        logits, ending = _logits(output)
        if feature_layer is not None and feature_layer not in named:
            layers = some(reversed(named))
            raise InputError(f"it has no --feature_layer {feature_layer!r}; its last are {layers}")
        features = named[feature_layer] if feature_layer else _features(logits)
        stated = converter and (converter.scale or 1.0, converter.offset or 0.0)
        return cls(preprocessing, inputs, features, logits, ending, stated)

    @property
    def num_classes(self) -> int:
        return self.logits.shape[1]

    @property
    def feature_layer(self) -> str:
        return maker(self.features).name

    @property
    def scales_itself(self) -> bool:
        """Whether a layer scales its inputs before any other has weighed them."""
        return any(
            isinstance(maker(tensor), _SCALING) and not any(map(_weighs, ancestry(tensor)))
            for tensor in ancestry(self.logits)
        )

    def part(self, outputs: Any) -> keras.Model:
        return graphs.flat_model(self.inputs, outputs, "classifier")

    def head(self) -> keras.Model:
        """From the features to the logits."""
        try:
            return keras.Model(self.features, self.logits)
        except ValueError as error:
            raise InputError(
                f"its answers do not depend on {self.feature_layer!r} alone: "
                "give a later --feature_layer"
            ) from error

    def backbone(self, scaling: str | None, is_trained: bool) -> keras.Model:
        """From pixels in 0..255 to `described` features and logits."""
        pixels = keras.Input(self.preprocessing.shape, name="pixels")
        scaled = backbones.scaled(pixels, scaling, self.stated_scaling)
        features, logits = self.part([self.features, self.logits])(scaled, training=False)
        return keras.Model(pixels, described(features, logits, is_trained), name="backbone")


def described(features: Any, logits: Any, is_trained: bool) -> Any:
    """Features as every backbone gives them, and then the logits, too faint to bend distances."""
    features, logits = (keras.ops.cast(part, "float32") for part in (features, logits))
    if len(features.shape) > 2:
        features = keras.ops.mean(features, axis=tuple(range(1, len(features.shape) - 1)))
    # A root has no gentle gradient at zero.
    features = backbones.normalised(features, roots=not is_trained)
    centred = logits - keras.ops.mean(logits, axis=1, keepdims=True)
    return keras.ops.concatenate([features, centred * ADOPTION.stored_logits], axis=1)


def sides_of(shape: tuple[int | None, ...]) -> tuple[int | None, int | None, int]:
    """The height, width and channels of the images that an input of this shape stands for."""
    if len(shape) == 1 and shape[0]:
        for channels in (1, 3):
            if channels * (side := math.isqrt(shape[0] // channels)) ** 2 == shape[0]:
                return side, side, channels
    if len(shape) == 2:
        return shape[0], shape[1], 1
    if len(shape) == 3 and shape[2] in (1, 3):
        return shape[0], shape[1], shape[2]
    if len(shape) == 3 and shape[0] in (1, 3):
        return shape[1], shape[2], shape[0]
    raise InputError(f"its input, shaped {shape}, is no grey or colour image. {_BY_PREDICTIONS}")


def _preprocessing(model: keras.Model, converter: Any, size: int | None) -> Preprocessing:
    """Images are resized as the classifier's own layer does it, or else as Keras's loader does."""
    height, width, channels = sides_of(tuple(model.inputs[0].shape[1:]))
    layers = [*(converter._flatten_layers() if converter else ()), *model._flatten_layers()]
    first = next((n for n, layer in enumerate(layers) if hasattr(layer, "kernel")), len(layers))
    own = next((x for x in layers[:first] if isinstance(x, keras.layers.Resizing)), None)
    if height and width:
        if size and {height, width} != {size}:
            raise InputError(f"it takes images of {height}x{width}, so leave --image_size out")
    elif size:
        height, width = size, size
    elif own:
        height, width = int(own.height), int(own.width)
    else:
        raise InputError("it takes images of any size: say which with --image_size")
    if not SMALLEST_IMAGE // 2 <= min(height, width) <= max(height, width) <= LARGEST_IMAGE:
        sides = f"{SMALLEST_IMAGE // 2} to {LARGEST_IMAGE}"
        raise InputError(f"it takes images of {height}x{width}, and a side must be {sides}")
    if own is None or (own.height, own.width) != (height, width):
        return Preprocessing.of(height, width, channels, "bilinear")
    method = "antialiased" if own.antialias else own.interpolation
    if own.pad_to_aspect_ratio or method not in RESIZES:
        raise InputError(f"cidatf cannot resize as its layer {own.name!r} does. {_BY_PREDICTIONS}")
    return Preprocessing.of(height, width, channels, method, own.crop_to_aspect_ratio)


def _arranged(pixels: Tensor, wanted: Tensor) -> Tensor:
    if len(wanted.shape) < 4:
        sizes = pixels.shape[1:3] if len(wanted.shape) == 3 else wanted.shape[1:]
        pixels = keras.layers.Reshape(sizes)(pixels)
    elif wanted.shape[3] not in (1, 3):
        pixels = keras.layers.Permute((3, 1, 2))(pixels)
    return pixels if "float" in wanted.dtype else keras.ops.cast(pixels, wanted.dtype)


def _activation(operation: keras.Operation) -> str:
    name = getattr(getattr(operation, "activation", None), "__name__", type(operation).__name__)
    return name.lower().replace("logsoftmax", "log_softmax")


def _logits(output: Tensor) -> tuple[Tensor, str]:
    """(N, classes) logits, and the name of what was taken off to reach them."""
    if None in output.shape[1:] or sum(size > 1 for size in output.shape[1:]) > 1:
        raise InputError(f"its output, shaped {output.shape[1:]}, is not one score for each class")
    last, width = output, math.prod(output.shape[1:])
    while type(maker(last)).__name__ in _RESHAPING:
        (last,) = sources(last)
    ending = name if (name := _activation(maker(last))) in _ACTIVATIONS else "logits"
    if ending == "sigmoid" and width > 1:
        raise InputError(
            f"it ends in {width} sigmoids, so it may give an image several classes, and cidatf "
            f"gives one. {_BY_PREDICTIONS}"
        )
    if ending == "softmax" and width == 1:
        raise InputError("it ends in a softmax of one output, which is always 1")
    if ending != "logits" and _weighs(last):
        maker(last).activation = keras.activations.linear
    elif ending != "logits":
        (last,) = sources(last)
    logits = last if len(last.shape) == 2 else keras.layers.Reshape((width,))(last)
    if width == 1:
        return keras.ops.pad(logits, [(0, 0), (1, 0)]), f"one {ending.removesuffix('s')}"
    return logits, ending


def _weighs(tensor: Tensor) -> bool:
    return hasattr(maker(tensor), "kernel")


def _features(logits: Tensor) -> Tensor:
    """The earliest vector that the last layers start from. It keeps most about unseen classes."""
    last = next(filter(_weighs, ancestry(logits)), None)
    if last is None:
        raise InputError(f"it has no dense or convolutional layer. {_BY_PREDICTIONS}")
    chain = sources(last)[:1]
    while _is_vector(chain[-1]) and len(sources(chain[-1])) == 1:
        chain += sources(chain[-1])
    learnt = [t for t in chain if _is_vector(t) and any(map(_weighs, ancestry(t)))]
    narrow = [tensor for tensor in learnt if tensor.shape[-1] <= ADOPTION.widest_features]
    if narrow:
        return narrow[-1]
    # A flattened map that is too wide is pooled instead.
    return chain[-1] if learnt else chain[0]


def _is_vector(tensor: Tensor) -> bool:
    return set(tensor.shape[1:-1]) <= {1}


def imagined_features(parts: Dissection, usual: np.ndarray) -> np.ndarray:
    """(classes, ...) typical features of each class, by the head's weights alone.

    Each lies from the mean of the `usual` features in the direction that favours its class most.
    """
    mean, head = usual.mean(axis=0), parts.head()
    points = tf.constant(np.repeat(mean[None], parts.num_classes, axis=0))
    with tf.GradientTape() as tape:
        tape.watch(points)
        logits = tf.cast(head(points, training=False), tf.float32)
        leads = tf.linalg.diag_part(logits) - tf.reduce_mean(logits, axis=1)
    directions = tape.gradient(leads, points).numpy().reshape(len(points), -1)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
    steps = ADOPTION.imagined_step * np.linalg.norm(mean) * directions.reshape(points.shape)
    return np.maximum(mean + steps, 0 if usual.min() >= 0 else -np.inf)
