"""Feature extractors (f_s, f_t) for small images. They take pixels in 0..255."""

import functools
from collections.abc import Callable

import keras
import numpy as np

from cidatf.networks.layers import apply, batch_norm, dense, glorot

_TRUNK = "trunk"


def build_encoder(name: str, shape: tuple[int, int, int], rng: np.random.Generator) -> keras.Model:
    pixels = keras.Input(shape, name="pixels")
    scaled = keras.layers.Rescaling(1 / 255, name="scale")(pixels)
    return keras.Model(pixels, ENCODERS[name](scaled, rng), name="encoder")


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


def _strided(
    x: keras.KerasTensor, rng: np.random.Generator, widths: tuple[int, ...]
) -> keras.KerasTensor:
    """Strided convolutions down to at most 5x5, then 128 features."""
    depth = 0
    while depth < 3 or x.shape[1] > 5:
        width = widths[min(depth, 2)]
        x = _convolve(x, f"conv{depth}", rng, width, 3 if depth else 5, 2, "same")
        x = keras.layers.ReLU()(x)
        depth += 1
    x = keras.layers.Flatten(name=_TRUNK)(x)
    return batch_norm("features_norm")(dense(128, "features", rng, use_bias=False)(x))


def _cida_digits(x: keras.KerasTensor, rng: np.random.Generator) -> keras.KerasTensor:
    """Table 2B of CIDA's supplement, with BatchNorm."""
    for depth, sizes in enumerate([(64, 5, 1), (64, 5, 1), (128, 3, 2), (128, 3, 2)]):
        x = keras.layers.LeakyReLU()(_convolve(x, f"conv{depth}", rng, *sizes, "valid"))
    x = dense(100, "features", rng, use_bias=False)(keras.layers.Flatten(name=_TRUNK)(x))
    return keras.layers.LeakyReLU()(batch_norm("features_norm")(x))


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
        x = batch_norm(f"dense{depth}_norm")(dense(width, f"dense{depth}", rng, use_bias=False)(x))
        x = keras.layers.ReLU()(x)
    return dense(projection, "projection", rng)(x) if projection else x


ENCODERS: dict[str, Callable[[keras.KerasTensor, np.random.Generator], keras.KerasTensor]] = {
    "small": functools.partial(_strided, widths=(16, 32, 64)),
    "wide": functools.partial(_strided, widths=(16, 48, 96)),
    "lenet5": _lenet5,
    "lenet5_projection": functools.partial(_lenet5, projection=256),
    "cida_digits": _cida_digits,
}


def trunk_of(encoder: keras.Model) -> keras.Model:
    """The convolutions alone. They keep more of what tells unseen classes apart."""
    return keras.Model(encoder.input, encoder.get_layer(_TRUNK).output)


def reestimate_batch_norm(encoder: keras.Model, images: np.ndarray) -> None:
    """Sets each BatchNorm layer's statistics to those of `images`, first layer first."""
    for layer in encoder.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            inputs = apply(keras.Model(encoder.input, layer.input), images, batch_size=64)
            inputs = inputs.reshape(-1, inputs.shape[-1])
            layer.moving_mean.assign(inputs.mean(axis=0, dtype=np.float64))
            layer.moving_variance.assign(inputs.var(axis=0))
