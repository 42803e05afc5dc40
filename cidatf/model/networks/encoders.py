"""Feature extractors (f_s, f_t). They take pixels in 0..255, or a backbone's features."""

import functools
from collections.abc import Callable

import keras
import numpy as np

from cidatf.features.forward import apply
from cidatf.model.manifest import ADOPTED_ENCODERS, ADOPTED_SMALL
from cidatf.model.networks.layers import batch_norm, dense, glorot
from cidatf.recipes import ADOPTION, BACKBONE_RATE, GOOD_PARTS, SMALL_BACKBONE_RATE

_TRUNK, ADAPTER = "trunk", "adapter"
# Of a student: just wide enough for the logits.
NARROW = "narrow"
# Of a model that started from good parts alone: how far an image is from them, and a score a class.
DISTANCE = "distance"


def build_encoder(
    name: str,
    shape: tuple[int, ...],
    rng: np.random.Generator,
    backbone: keras.Model | None,
    precision: str,
    first_classes: int = 0,
) -> keras.Model:
    """`backbone` is given only where it is to be trained. `first_classes` are the first model's.

    Whatever the precision inside, the features are float32, as heads, losses and prototypes are.
    """
    inputs = keras.Input(shape, name="inputs")
    if backbone is None and len(shape) == 3:
        x = keras.layers.Rescaling(1 / 255, name="scale")(inputs)
    else:
        x = _Trunk(backbone, SMALL_BACKBONE_RATE if name == ADOPTED_SMALL else BACKBONE_RATE)(
            inputs
        )
    if name == NARROW:
        features = _normalised(x, first_classes + 1, "features", rng)
    elif name == DISTANCE:
        scores = dense(first_classes, "scores", rng)(x)
        features = keras.ops.concatenate([_log_distance(x, rng), scores], axis=1)
    elif name in ADOPTED_ENCODERS:
        features = _adopted(x, rng, first_classes)
    else:
        features = ENCODERS[name](x, rng)
    if precision != "float32":
        for layer in keras.Model(inputs, features)._flatten_layers():
            layer.dtype_policy = precision
        features = keras.ops.cast(features, "float32")
    return keras.Model(inputs, features, name="encoder")


class _Trunk(keras.Layer):
    """A backbone whose BatchNorm keeps its pretrained statistics, as small batches need."""

    def __init__(self, backbone: keras.Model | None, most_rate: float) -> None:
        super().__init__(name=_TRUNK)
        self.backbone = backbone
        for variable in self.weights:
            variable.pretrained, variable.most_rate = True, most_rate

    def call(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return inputs if self.backbone is None else self.backbone(inputs, training=False)

    def as_plain(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        """Its outputs, by layers that load without cidatf."""
        return self.call(inputs)


def _convolve(
    x: keras.KerasTensor,
    name: str,
    rng: np.random.Generator,
    width: int,
    kernel: int,
    stride: int,
    padding: str,
) -> keras.KerasTensor:
    convolution = keras.layers.Conv2D(
        width, kernel, stride, padding, use_bias=False, kernel_initializer=glorot(rng), name=name
    )
    return batch_norm(f"{name}_norm")(convolution(x))


def _small(x: keras.KerasTensor, rng: np.random.Generator) -> keras.KerasTensor:
    """Strided convolutions down to at most 5x5, then 128 features."""
    depth = 0
    while depth < 3 or x.shape[1] > 5:
        width = (16, 32, 64)[min(depth, 2)]
        x = _convolve(x, f"conv{depth}", rng, width, 3 if depth else 5, 2, "same")
        x = keras.layers.ReLU()(x)
        depth += 1
    return _normalised(keras.layers.Flatten(name=_TRUNK)(x), 128, "features", rng)


def _wide(x: keras.KerasTensor, rng: np.random.Generator) -> keras.KerasTensor:
    """With a hidden layer, which lets one network hold many domains."""
    x = keras.layers.ReLU()(_convolve(x, "conv0", rng, 24, 5, 2, "valid"))
    depth = 1
    while x.shape[1] > 6:
        x = keras.layers.ReLU()(_convolve(x, f"conv{depth}", rng, 48, 4, 2, "valid"))
        depth += 1
    x = keras.layers.ReLU()(_convolve(x, f"conv{depth}", rng, 96, min(3, x.shape[1]), 1, "valid"))
    x = _normalised(keras.layers.Flatten(name=_TRUNK)(x), 256, "hidden", rng)
    return _normalised(keras.layers.ReLU()(x), 128, "features", rng)


def _pooled(x: keras.KerasTensor, rng: np.random.Generator) -> keras.KerasTensor:
    """Five convolutions and a mean over positions, so that it matters little where a subject is."""
    # Larger images cost no more: the first layer takes longer strides.
    stride = max(2, round(x.shape[1] / 16))
    layers = [(16, 2 * stride + 1, stride), (32, 3, 1), (48, 3, 2), (64, 3, 1), (96, 3, 2)]
    for depth, sizes in enumerate(layers):
        x = keras.layers.ReLU()(_convolve(x, f"conv{depth}", rng, *sizes, "same"))
    positions = keras.layers.Reshape((-1, x.shape[3]))(keras.layers.Flatten(name=_TRUNK)(x))
    return _normalised(keras.layers.GlobalAveragePooling1D()(positions), 128, "features", rng)


def _normalised(
    x: keras.KerasTensor, width: int, name: str, rng: np.random.Generator
) -> keras.KerasTensor:
    return batch_norm(f"{name}_norm")(dense(width, name, rng, use_bias=False)(x))


def _cida_digits(x: keras.KerasTensor, rng: np.random.Generator) -> keras.KerasTensor:
    """Table 2B of CIDA's supplement, with BatchNorm."""
    for depth, sizes in enumerate([(64, 5, 1), (64, 5, 1), (128, 3, 2), (128, 3, 2)]):
        x = keras.layers.LeakyReLU()(_convolve(x, f"conv{depth}", rng, *sizes, "valid"))
    x = _normalised(keras.layers.Flatten(name=_TRUNK)(x), 100, "features", rng)
    return keras.layers.LeakyReLU()(x)


def _lenet5(
    x: keras.KerasTensor, rng: np.random.Generator, projection: int = 0
) -> keras.KerasTensor:
    """F2L's appendix A.1, with BatchNorm and dropout."""
    for depth, (width, padding) in enumerate([(6, "same"), (16, "valid")]):
        x = keras.layers.ReLU()(_convolve(x, f"conv{depth}", rng, width, 5, 1, padding))
        x = keras.layers.MaxPool2D()(x)
    x = keras.layers.Flatten(name=_TRUNK)(x)
    for depth, width in enumerate((120, 84)):
        x = keras.layers.Dropout(0.3, seed=int(rng.integers(2**30)))(x)
        x = keras.layers.ReLU()(_normalised(x, width, f"dense{depth}", rng))
    return dense(projection, "projection", rng)(x) if projection else x


def _adapter(x: keras.KerasTensor, rng: np.random.Generator) -> keras.KerasTensor:
    """Linear, so that it keeps the backbone's geometry."""
    return _normalised(x, 128, "features", rng)


def _adopted(x: keras.KerasTensor, rng: np.random.Generator, classes: int) -> keras.KerasTensor:
    """The backbone's last outputs are its logits. An adapter adds a correction, at first none."""
    adapted = _adapter(x[:, :-classes], rng)
    correction = dense(classes, "correction", rng, kernel_initializer="zeros")(adapted)
    logits = x[:, -classes:] * (1 / ADOPTION.stored_logits) + correction
    return keras.ops.concatenate([logits * ADOPTION.encoded_logits, adapted], axis=1)


def _log_distance(x: keras.KerasTensor, rng: np.random.Generator) -> keras.KerasTensor:
    """(N, 1) Mahalanobis's: a squared length, less what the good parts' main axes explain."""
    standard = batch_norm("standard")(x)
    explained = dense(GOOD_PARTS.axes, "axes", rng, use_bias=False)(standard)
    whole, part = (keras.ops.sum(v * v, axis=1, keepdims=True) for v in (standard, explained))
    return keras.ops.log(keras.ops.maximum(whole - part, GOOD_PARTS.least_distance))


def _projection(x: keras.KerasTensor, rng: np.random.Generator) -> keras.KerasTensor:
    """F2L's appendix A.6, with BatchNorm."""
    return _normalised(x, 256, "features", rng)


def _centred(x: keras.KerasTensor, rng: np.random.Generator) -> keras.KerasTensor:
    """Of the linear baselines in model folders of formats 1 and 2."""
    return keras.layers.UnitNormalization()(dense(x.shape[1], "centre", rng)(x))


def _cida_photos(x: keras.KerasTensor, rng: np.random.Generator) -> keras.KerasTensor:
    """Table 2A of CIDA's supplement."""
    x = batch_norm("dense0_norm")(dense(1024, "dense0", rng, activation="elu")(x))
    x = dense(256, "dense1", rng, activation="elu")(x)
    return batch_norm("features_norm")(dense(256, "features", rng, activation="elu")(x))


ENCODERS: dict[str, Callable[[keras.KerasTensor, np.random.Generator], keras.KerasTensor]] = {
    "pooled": _pooled,
    "small": _small,
    "wide": _wide,
    "lenet5": _lenet5,
    "lenet5_projection": functools.partial(_lenet5, projection=256),
    "cida_digits": _cida_digits,
    ADAPTER: _adapter,
    "projection": _projection,
    "centred": _centred,
    "cida_photos": _cida_photos,
}


def trunk_of(encoder: keras.Model) -> keras.Model:
    """The convolutions or the backbone. They keep more of what tells unseen classes apart."""
    return keras.Model(encoder.input, encoder.get_layer(_TRUNK).output)


def after_trunk(encoder: keras.Model) -> keras.Model:
    """From the trunk's outputs to the features."""
    return keras.Model(encoder.get_layer(_TRUNK).output, encoder.output)


def blind_to_colour(encoder: keras.Model) -> None:
    """Weighs all channels alike. Grey images keep that so, and coloured ones can undo it."""
    kernel = encoder.get_layer("conv0").kernel
    kernel.assign(np.broadcast_to(kernel.numpy()[:, :, :1], kernel.shape))


def switch_off_dropout(encoder: keras.Model) -> None:
    for layer in encoder.layers:
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0


def reestimate_batch_norm(encoder: keras.Model, images: np.ndarray, early: bool = False) -> None:
    """Sets each BatchNorm layer's statistics to those of `images`, first layer first.

    The `early` ones follow all convolutions but the last, and depend least on the class shares.
    """
    norms = [each for each in encoder.layers if isinstance(each, keras.layers.BatchNormalization)]
    for layer in [each for each in norms if each.name.startswith("conv")][:-1] if early else norms:
        network = keras.Model(encoder.input, layer._inbound_nodes[-1].input_tensors[0])
        inputs = apply(network, images, batch_size=64).reshape(-1, network.output.shape[-1])
        layer.moving_mean.assign(inputs.mean(axis=0, dtype=np.float64))
        layer.moving_variance.assign(inputs.var(axis=0))
