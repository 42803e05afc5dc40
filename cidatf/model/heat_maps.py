"""Where in an image the evidence for an answer lies.

Wherever the network pools a feature map, each position gets its part of the score: its features,
less the map's mean, times the score's slope there. For mean pooling under a linear head that is
the class activation map. The slope lets it serve pooling by attention and by deviation too.
A transformer has mixed its positions by then, so it is explained in the same way at the inputs of
its later blocks. A network that pools nothing is explained at its first filter's input.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.files import picture_of
from cidatf.features import graphs
from cidatf.model.classifier import Classifier
from cidatf.model.predictor import Predictor
from cidatf.runtime import keras_defaults

SIDE = 56
_BATCH = 4
# In a transformer's first blocks the slopes are mostly noise.
_EARLY_BLOCKS = 1 / 3
_NO_POOLING = ("Flatten", "Reshape", "GetItem")


def heat_maps(model: Predictor, pictures: np.ndarray) -> Iterator[np.ndarray]:
    """For each path or array of pixels: a grid of values in 0..1, over the whole picture."""
    preprocessing = model.space.preprocessing
    for start in range(0, len(pictures), _BATCH):
        batch = pictures[start : start + _BATCH]
        maps = evidence(model.classifier, preprocessing.load(batch)).clip(0)
        for picture, heat in zip(batch, maps, strict=True):
            if preprocessing.crops:
                scales = np.divide(picture_of(picture, SIDE).size[::-1], preprocessing.shape[:2])
                margins = np.round(SIDE * (scales / scales.min() - 1) / 2).astype(int)
                heat = np.pad(heat, margins[:, None])
            yield heat / (heat.max() or 1)


def evidence(classifier: Classifier, pixels: np.ndarray) -> np.ndarray:
    """(N, SIDE, SIDE) for the likeliest class or, if it knows good parts, against those."""
    # See `never_alone`.
    padded = pixels if len(pixels) > 1 else pixels[[0, 0]]
    return _traced(classifier)(padded.astype(np.float32)).numpy()[: len(pixels)]


@functools.lru_cache(maxsize=1)
@keras_defaults()
def _traced(classifier: Classifier) -> Callable[[np.ndarray], tf.Tensor]:
    space = classifier.space
    given = keras.Input(space.preprocessing.shape)
    network = keras.Model(given, classifier.logits(space.from_pixels(given)))

    @tf.function(input_signature=[tf.TensorSpec(given.shape)], autograph=False)
    def explain(pixels: tf.Tensor) -> tf.Tensor:
        taps = _Taps()
        with tf.GradientTape() as tape:
            tape.watch(pixels)
            logits = graphs.inlined(network, pixels, taps.call)
            score = _lead(logits, classifier.architecture.knows_good_parts)
        # An encoder that is one closed layer has no later blocks to look into.
        early = int(_EARLY_BLOCKS * len(taps.blocks))
        sources = taps.blocks[early:] if early else taps.pooled or taps.filtered[:1]
        pairs = zip(sources, tape.gradient(score, sources), strict=True)
        parts = [_by_position(m, s) for m, s in pairs if s is not None]
        return tf.add_n([tf.zeros((tf.shape(pixels)[0], SIDE, SIDE)), *parts])

    return explain


@dataclasses.dataclass
class _Taps:
    """Runs a graph's operations, and notes the maps that go into blocks, poolings and filters."""

    blocks: list[tf.Tensor] = dataclasses.field(default_factory=list)
    pooled: list[tf.Tensor] = dataclasses.field(default_factory=list)
    filtered: list[tf.Tensor] = dataclasses.field(default_factory=list)

    def call(self, operation: keras.Operation, *args: Any, **options: Any) -> Any:
        if inner := getattr(operation, "backbone", None):
            return graphs.inlined(inner, args[0], self.call)
        if not isinstance(operation, keras.Layer) and getattr(operation, "dtype", "") == "float16":
            # Small slopes would round to nothing.
            return args[0]
        if not args or not tf.is_tensor(args[0]) or len(args[0].shape) < 3:
            return operation(*args, **options)
        # A copy, whose slope is that through this operation alone.
        own = tf.identity(args[0])
        outputs = operation(own, *args[1:], **options)
        is_vector = tf.is_tensor(outputs) and len(outputs.shape) == 2
        if is_vector and type(operation).__name__ not in _NO_POOLING:
            self.pooled.append(own)
        elif _is_transformer_block(operation, [*args, *options.values()]):
            self.blocks.append(own)
        elif getattr(operation, "weights", None):
            self.filtered.append(own)
        return outputs


def _is_transformer_block(operation: keras.Operation, arguments: list[Any]) -> bool:
    """It takes tokens alone, and has more to it than a projection or a normalisation has."""
    ranks = [len(each.shape) for each in arguments if tf.is_tensor(each)]
    return ranks == [3] and len(getattr(operation, "weights", ())) > 2


def _lead(logits: tf.Tensor, knows_good_parts: bool) -> tf.Tensor:
    if knows_good_parts:
        return -logits[:, 0]
    known = logits[:, :-1]
    is_best = tf.one_hot(tf.argmax(known, axis=1), known.shape[1], True, False)
    return tf.reduce_max(known, axis=1) - tf.reduce_logsumexp(
        tf.where(is_best, -1e9, known), axis=1
    )


def _by_position(maps: tf.Tensor, slopes: tf.Tensor) -> tf.Tensor:
    """(N, SIDE, SIDE), with the sum that the positions have."""
    mean = tf.reduce_mean(maps, axis=range(1, len(maps.shape) - 1), keepdims=True)
    parts = tf.cast(tf.reduce_sum((maps - mean) * slopes, axis=-1), tf.float32)
    if len(parts.shape) == 2:
        # A transformer's tokens, of which the first few may belong to no patch.
        side = math.isqrt(parts.shape[1])
        parts = tf.reshape(parts[:, -(side**2) :], [-1, side, side])
    resized = tf.image.resize(parts[..., None], [SIDE, SIDE], antialias=True)[..., 0]
    return resized * math.prod(parts.shape[1:]) / SIDE**2
