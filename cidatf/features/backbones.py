"""Pretrained networks, each wrapped to map pixels in 0..255 to one feature vector."""

import contextlib
import dataclasses
import functools
import importlib
import io
import json
import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from cidatf.config.values import COLOUR_SCALINGS, PRETRAINED
from cidatf.errors import InputError, some, warn
from cidatf.features import depths, mobilenet, siglip
from cidatf.features.hub import Snapshot
from cidatf.runtime import keras_defaults

_USUAL_SIZE = 224
_JOINED = "depths"
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# By the names in `config.SCALINGS`: what pixels are multiplied by, and what is then added.
_SCALINGS: dict[str, tuple[Any, Any]] = {
    "imagenet": (1 / (255 * _DEVIATION), -_MEAN / _DEVIATION),
    "0..1": (1 / 255, 0.0),
    "-1..1": (2 / 255, -1.0),
    "0..255": (1.0, 0.0),
    # Of blue, green and red, in that order.
    "caffe": (1.0, [-103.939, -116.779, -123.68]),
}
# The widths of embeddings are multiples of this, and numbers of classes seldom are.
_ROUND_WIDTH = 16


@dataclasses.dataclass(frozen=True)
class Backbone:
    """A wrapped network in a .keras file, which is opened only when it has to run.

    Attributes:
        name: As the user gave it.
        width: The length of its feature vectors.
        sha256: Of the file, which holds the weights and the scaling.
        finetuned: Whether it is trained. If not, its features take the place of the images.
        dtype: Of its features in the cache. Those that hold logits must not be rounded.
        reads_text: Whether its features lie in one space with those of a text model.
        blocks: The widths of the last layer's features and of each earlier depth's, if it has any.
        revision: The commit on the hub that it was made from, which a text model must share.
        origin: Before it is part of a model: a digest of what it was made from.
    """

    name: str
    width: int
    sha256: str
    finetuned: bool
    file: Path = dataclasses.field(compare=False)
    origin: str = dataclasses.field(default="", compare=False)
    reads_text: bool = False
    dtype: str = "float16"
    blocks: tuple[int, ...] = ()
    revision: str = ""

    @property
    def last_width(self) -> int:
        return self.blocks[0] if self.blocks else self.width

    def load(self) -> keras.Model:
        return open_model(self.file)

    def unfrozen(self) -> keras.Model:
        network = self.load()
        # It may have been saved frozen, and a loaded Sequential does not pass the switch on.
        for layer in network._flatten_layers():
            layer.trainable = True
        return network


@functools.lru_cache(maxsize=2)
def shared_copy(backbone: Backbone) -> keras.Model:
    """For those who do not train it."""
    return backbone.load()


def open_model(file: Path) -> keras.Model:
    """Safe mode refuses pickled code, and layers of any package but Keras and keras-hub."""
    try:
        if _names_keras_hub(file):
            importlib.import_module("keras_hub")
        with warnings.catch_warnings(action="ignore"), keras_defaults():
            return keras.saving.load_model(file, compile=False, safe_mode=True)
    except Exception as error:  # Keras's errors have no common base.
        raise InputError(f"cannot load {str(file)!r} in safe mode: {gist(error)}") from error


def _names_keras_hub(file: Path) -> bool:
    """It takes seconds to import. An .h5 file is not looked into."""
    return file.suffix != ".keras" or b"keras_hub" in zipfile.Path(file, "config.json").read_bytes()


def reads_text(name: str) -> bool:
    return (snapshot := Snapshot.of(name)) is not None and snapshot.repository in siglip.TOKENIZERS


def blocks_of(backbone: keras.Model) -> list[int]:
    last = backbone.layers[-1]
    return [block.shape[1] for block in last.input] if last.name == _JOINED else []


def wrapped(
    name: str,
    layer: str | None,
    size: int | None,
    scaling: str | None,
    pooling: str | None = None,
    with_depths: bool = False,
) -> keras.Model:
    """Fetches a preset, or opens the user's own model."""
    snapshot = Snapshot.of(name)
    if name.lower().endswith(".keras"):
        network, scale = open_model(Path(name)), _SCALINGS["0..255"]
    elif snapshot and reads_text(name):
        network, scale = siglip.vision_tower(snapshot, size or _USUAL_SIZE), _SCALINGS["-1..1"]
    elif snapshot and snapshot.repository in (mobilenet.V3, mobilenet.V4):
        network, scale = mobilenet.network(snapshot, size or _USUAL_SIZE), _SCALINGS["imagenet"]
    elif snapshot:
        network, size, scale = _preset(str(snapshot.folder()), size, _SCALINGS["imagenet"])
    else:
        network, size, scale = _preset(PRETRAINED.get(name, name), size)
    if len(getattr(network, "inputs", ())) != 1 or len(network.inputs[0].shape) != 4:
        raise InputError(f"{name!r} must take one input: a batch of images")
    _, height, width, channels = network.inputs[0].shape
    size = size or height or _USUAL_SIZE
    if not {height, width} <= {size, None} or channels not in (1, 3):
        raise InputError(
            f"{name!r} takes images of {height}x{width}x{channels}, "
            f"and would get {size}x{size} in grey or colour"
        )
    check_scaling(scaling, channels)
    pixels = keras.Input((size, size, channels), name="pixels")
    outputs = [_feature_output(network, layer)]
    outputs += depths.earlier_outputs(network) if with_depths else []
    described = keras.Model(network.inputs[0], outputs)
    features, *earlier = keras.tree.flatten(described(scaled(pixels, scaling, scale)))
    if features.dtype != "float32":
        features = keras.ops.cast(features, "float32")
    features = _pooled(features, pooling)
    if blocks := [block for output in earlier for block in depths.pooled_statistics(output)]:
        features = keras.layers.Concatenate(name=_JOINED)([features, *blocks])
    return keras.Model(pixels, features, name="backbone")


def check_scaling(scaling: str | None, channels: int) -> None:
    if channels == 1 and scaling in COLOUR_SCALINGS:
        raise InputError(f"it takes grey images, and --scaling={scaling} is for colour")


def scaled(pixels: Any, scaling: str | None, usual: Any = None) -> Any:
    """Of values in 0..255: by a scaling's name, or else by the `usual` factor and offset."""
    multiplier, offset = (
        np.asarray(v).tolist() for v in (_SCALINGS[scaling] if scaling else usual)
    )
    ordered = keras.ops.flip(pixels, axis=3) if scaling == "caffe" else pixels
    return keras.layers.Rescaling(multiplier, offset, name="pixel_scale")(ordered)


def _preset(
    preset: str, size: int | None, scale: Any = None
) -> tuple[keras.Model, int, tuple[Any, Any]]:
    from keras_hub.layers import ImageConverter
    from keras_hub.models import Backbone as HubBackbone

    try:
        converter = ImageConverter.from_preset(preset)
    except Exception:  # Many presets state no preprocessing, and each says so in its own way.
        converter = None
    size = size or (converter and converter.image_size and converter.image_size[0]) or _USUAL_SIZE
    try:
        # Some of its converters print every layer.
        with contextlib.redirect_stdout(io.StringIO()):
            network = HubBackbone.from_preset(preset, image_shape=(size, size, 3))
    except Exception as error:
        if _is_offline(preset):
            raise InputError(
                f"{preset!r} is downloaded on first use, and this machine seems to be offline. "
                "Connect it once, or copy the --cache_dir of a machine that has used the backbone"
            ) from error
        raise InputError(
            f"cannot load {preset!r} as a keras-hub preset of an image model: {gist(error)}"
        ) from error
    if converter is None:
        return network, size, scale or _stated_scaling(preset)
    return network, size, (converter.scale or 1.0, converter.offset or 0.0)


def _is_offline(preset: str) -> bool:
    """keras-hub reports a hub that it cannot reach as a missing file, so the hub is asked again."""
    from huggingface_hub import errors, hf_hub_download

    if not preset.startswith("hf://"):
        return False
    try:
        hf_hub_download(preset.removeprefix("hf://"), "config.json")
    except (OSError, ValueError, errors.EntryNotFoundError) as error:
        return isinstance(error, errors.LocalEntryNotFoundError)
    return False


def _stated_scaling(preset: str) -> tuple[Any, Any]:
    """That of a Hugging Face model for which keras-hub has no converter."""
    from keras_hub.src.utils.preset_utils import get_file

    try:
        stated = json.loads(Path(get_file(preset, "preprocessor_config.json")).read_bytes())
        mean, deviation = np.array(stated["image_mean"]), np.array(stated["image_std"])
    except (FileNotFoundError, KeyError):
        warn(f"{preset!r} states no scaling; unless --scaling is given, it gets ImageNet's")
        return _SCALINGS["imagenet"]
    return 1 / (255 * deviation), -mean / deviation


def _require_features(network: keras.Model, names: Sequence[str]) -> None:
    last, advice = network, f"give a --feature_layer, of {some(names)}"
    while isinstance(last, keras.Model):
        last = last.layers[-1]
    activation = getattr(getattr(last, "activation", None), "__name__", None)
    if isinstance(last, keras.layers.Softmax) or activation in (
        "softmax",
        "log_softmax",
        "sigmoid",
    ):
        raise InputError(f"it ends in a classifier: {advice}")
    if isinstance(last, keras.layers.Dense) and activation == "linear":
        if last.units % _ROUND_WIDTH:
            raise InputError(f"its last layer looks like the logits of a classifier: {advice}")
        warn(f"taking the backbone's last layer for features. If it gives logits, {advice}")


def _feature_output(network: keras.Model, layer: str | None) -> keras.KerasTensor:
    names: Sequence[str] = [each.name for each in reversed(network.layers)]
    if layer is None:
        _require_features(network, names)
        return network.outputs[0]
    if layer not in names:
        raise InputError(f"it has no --feature_layer {layer!r}; its last are {some(names)}")
    # A nested model's own `output` belongs to its inner graph, so the newest call is meant.
    return network.get_layer(layer)._inbound_nodes[-1].output_tensors[0]


def _pooled(features: keras.KerasTensor, pooling: str | None) -> keras.KerasTensor:
    rank, is_map = len(features.shape), len(features.shape) == 4
    if pooling and (rank == 2 or (is_map and pooling == "first")):
        raise InputError(f"--pooling={pooling} does not suit features shaped {features.shape[1:]}")
    if pooling == "flatten":
        features = keras.layers.Flatten()(features)
    elif rank == 3 and pooling in (None, "first"):
        features = features[:, 0]
    elif rank > 2:
        reduce = keras.ops.max if pooling == "max" else keras.ops.mean
        features = reduce(features, axis=tuple(range(1, rank - 1)))
    return normalised(features, roots=is_map)


def normalised(features: Any, roots: bool) -> Any:
    """(N, D) vectors whose entries have a mean square of 1."""
    if roots:
        # A square root keeps a few strong channels from ruling all distances.
        features = features / keras.ops.sqrt(keras.ops.abs(features) + 1e-4)
    return keras.layers.UnitNormalization()(features) * features.shape[1] ** 0.5


def gist(error: Exception) -> str:
    return " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())[:300]
