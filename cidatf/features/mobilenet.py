"""MobileNetV3-Large, from timm's weights.

keras-hub builds its depthwise layers as grouped convolutions, which a CPU runs six times slower.
"""

from typing import Any

import keras
import numpy as np

from cidatf.features.hub import Snapshot, Tensors

REPOSITORY = "timm/mobilenetv3_large_100.ra_in1k"
# Of each stage: its blocks, its first block's stride, its activation, and whether it squeezes.
_STAGES = (
    (1, 1, "relu", False),
    (2, 2, "relu", False),
    (3, 2, "relu", True),
    (4, 2, "hard_silu", False),
    (2, 1, "hard_silu", True),
    (3, 2, "hard_silu", True),
)
_NORM_EPSILON = 1e-5


def network(snapshot: Snapshot, size: int) -> keras.Model:
    """From pixels in ImageNet's scaling to the last feature map."""
    stored, pixels, stages = snapshot.tensors(), keras.Input((size, size, 3)), {}
    x = _convolved(pixels, stored, "conv_stem", "bn1", "hard_silu", stride=2)
    for stage, (blocks, stride, activation, squeezes) in enumerate(_STAGES):
        for block in range(blocks):
            x = _block(x, stored, stage, block, 1 if block else stride, activation, squeezes)
        stages[stage] = x
    x = _convolved(x, stored, "blocks.6.0.conv", "blocks.6.0.bn1", "hard_silu")
    model = keras.Model(pixels, keras.layers.Identity(name="block_6_0")(x), name="mobilenet")
    model.pyramid_outputs = {f"{stage}": end for stage, end in stages.items()} | {"last": x}
    return model


def _block(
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
    if name.endswith("_dw"):
        layer, kernel = keras.layers.DepthwiseConv2D(side, **options), kernel.transpose(0, 1, 3, 2)
    else:
        layer = keras.layers.Conv2D(len(bias), side, **options)
    x = layer(x)
    layer.set_weights([kernel, bias])
    return x
