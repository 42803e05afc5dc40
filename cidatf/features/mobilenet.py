"""MobileNetV3-Large and MobileNetV4-Conv-Small, from timm's weights.

keras-hub has no V4, and builds V3's depthwise layers as grouped convolutions, which a CPU runs
six times slower.
"""

from typing import Any

import keras
import numpy as np

from cidatf.features.hub import Snapshot, Tensors

V3, V4 = "timm/mobilenetv3_large_100.ra_in1k", "timm/mobilenetv4_conv_small.e2400_r224_in1k"
# Of each stage: its blocks, its first block's stride, its activation, and whether it squeezes.
_V3_STAGES = (
    (1, 1, "relu", False),
    (2, 2, "relu", False),
    (3, 2, "relu", True),
    (4, 2, "hard_silu", False),
    (2, 1, "hard_silu", True),
    (3, 2, "hard_silu", True),
)
# Of each block of the two middle stages: whether it filters before it widens, and after.
_V4_FILTERS = {
    2: ((True, True), *[(False, True)] * 4, (True, False)),
    3: ((True, True), (True, True), *[(False, True)] * 4),
}
_NORM_EPSILON = 1e-5


def network(snapshot: Snapshot, size: int) -> keras.Model:
    """From pixels in ImageNet's scaling to the last feature map."""
    pixels = keras.Input((size, size, 3))
    stages = (_v3 if snapshot.repository == V3 else _v4)(pixels, snapshot.tensors())
    last = keras.layers.Identity(name=f"block_{len(stages) - 1}_0")(stages[-1])
    model = keras.Model(pixels, last, name="mobilenet")
    model.pyramid_outputs = {f"{stage}": end for stage, end in enumerate(stages)}
    return model


def stage_of(layer: keras.Layer) -> int:
    """-1 for the stem, and for a layer with no weights."""
    return int(layer.name.split("_")[1]) if layer.name.startswith("blocks_") else -1


def _v4(pixels: Any, stored: Tensors) -> list[Any]:
    """The output of each stage."""
    x, stages = _convolved(pixels, stored, "conv_stem", "bn1", "relu", stride=2), []
    for stage in (0, 1):
        for path, stride in ((f"blocks.{stage}.0", 2), (f"blocks.{stage}.1", 1)):
            x = _convolved(x, stored, f"{path}.conv", f"{path}.bn1", "relu", stride)
        stages.append(x)
    for stage, blocks in _V4_FILTERS.items():
        for block, filters in enumerate(blocks):
            x = _v4_block(x, stored, f"blocks.{stage}.{block}", 1 if block else 2, *filters)
        stages.append(x)
    return [*stages, _convolved(x, stored, "blocks.4.0.conv", "blocks.4.0.bn1", "relu")]


def _v4_block(
    inputs: Any, stored: Tensors, path: str, stride: int, before: bool, after: bool
) -> Any:
    def step(x: Any, name: str, activation: str | None = None, stride: int = 1) -> Any:
        return _convolved(x, stored, f"{path}.{name}.conv", f"{path}.{name}.bn", activation, stride)

    x = step(step(inputs, "dw_start") if before else inputs, "pw_exp", "relu")
    x = step(step(x, "dw_mid", "relu", stride) if after else x, "pw_proj")
    return x + inputs if stride == 1 else x


def _v3(pixels: Any, stored: Tensors) -> list[Any]:
    stages = []
    x = _convolved(pixels, stored, "conv_stem", "bn1", "hard_silu", stride=2)
    for stage, (blocks, stride, activation, squeezes) in enumerate(_V3_STAGES):
        for block in range(blocks):
            x = _v3_block(x, stored, stage, block, 1 if block else stride, activation, squeezes)
        stages.append(x)
    return [*stages, _convolved(x, stored, "blocks.6.0.conv", "blocks.6.0.bn1", "hard_silu")]


def _v3_block(
    inputs: Any,
    stored: Tensors,
    stage: int,
    block: int,
    stride: int,
    activation: str,
    squeezes: bool,
) -> Any:
    """Widens, filters each channel, and narrows again. The first stage does not widen."""
    path, x = f"blocks.{stage}.{block}", inputs
    norms = (f"{path}.bn{number}" for number in (1, 2, 3))
    if stage:
        x = _convolved(x, stored, f"{path}.conv_pw", next(norms), activation)
    x = _convolved(x, stored, f"{path}.conv_dw", next(norms), activation, stride)
    if squeezes:
        gate = keras.layers.GlobalAveragePooling2D(keepdims=True)(x)
        gate = _convolved(gate, stored, f"{path}.se.conv_reduce", None, "relu")
        x = x * _convolved(gate, stored, f"{path}.se.conv_expand", None, "hard_sigmoid")
    x = _convolved(x, stored, f"{path}.conv_pw{'l' if stage else ''}", next(norms), None)
    x = x + inputs if x.shape == inputs.shape else x
    return keras.layers.Identity(name=f"block_{stage}_{block}")(x)


def _convolved(
    x: Any, stored: Tensors, name: str, norm: str | None, activation: str | None, stride: int = 1
) -> Any:
    """With its BatchNorm folded in, whose statistics no training here changes."""
    kernel = stored(f"{name}.weight").transpose(2, 3, 1, 0)
    bias = stored(f"{norm or name}.bias")
    if norm:
        factor = stored(f"{norm}.weight") / np.sqrt(stored(f"{norm}.running_var") + _NORM_EPSILON)
        kernel, bias = kernel * factor, bias - factor * stored(f"{norm}.running_mean")
    side = len(kernel)
    if stride > 1:
        # PyTorch pads both sides alike, and TensorFlow's "same" does not.
        x = keras.layers.ZeroPadding2D(side // 2)(x)
    options: dict[str, Any] = {"strides": stride, "padding": "valid" if stride > 1 else "same"}
    options |= {"activation": activation, "name": name.replace(".", "_")}
    if "dw" in name:
        layer, kernel = keras.layers.DepthwiseConv2D(side, **options), kernel.transpose(0, 1, 3, 2)
    else:
        layer = keras.layers.Conv2D(len(bias), side, **options)
    x = layer(x)
    layer.set_weights([kernel, bias])
    return x
