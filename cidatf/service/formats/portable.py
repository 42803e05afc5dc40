"""A model as one file for Keras, LiteRT or ONNX Runtime, which takes pixels of its own size."""

import contextlib
import importlib.util
import io
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cidatf.errors import InputError
from cidatf.features import graphs
from cidatf.features.backbones import gist
from cidatf.features.scaling import synthetic_images
from cidatf.model.predictor import Predictor
from cidatf.runtime import silenced

_MODULES = {"keras": (), "litert": ("ai_edge_litert",), "onnx": ("tf2onnx", "onnxruntime")}
_OUTPUTS = ("probabilities", "unknown")
_OPSET = 18
_PROBES, _TOLERANCE = 3, 0.02

Outputs = dict[str, np.ndarray]


def require_extra(kind: str) -> None:
    if not all(map(importlib.util.find_spec, _MODULES.get(kind, ()))):
        raise InputError(f"--format={kind} needs an extra: pip install 'cidatf[{kind}]'")


def write(model: Predictor, kind: str, folder: Path) -> None:
    """Converts, and then runs the file in its own runtime, which must answer as the model does."""
    network = plain_network(model)
    pixels = synthetic_images(model.space.preprocessing.shape, _PROBES).astype(np.float32)
    try:
        with silenced():
            found = _WRITERS[kind](network, folder, pixels)
    except OSError:
        raise
    except Exception as error:  # The converters' errors have no common base.
        raise OSError(f"it does not convert to {kind}: {gist(error)}") from error
    expected = model.inference_model()(pixels)
    for name in _OUTPUTS:
        if not np.allclose(found[name], expected[name], atol=_TOLERANCE):
            raise OSError(f"as {kind} it gives other values for {name!r} than the model does")


def plain_network(model: Predictor) -> keras.Model:
    """The inference model with none of cidatf's own layers."""

    def call(operation: keras.Operation, *args: Any, **options: Any) -> Any:
        if as_plain := getattr(operation, "as_plain", None):
            return as_plain(*args)
        # Half precision only saves room in the cache, and few runtimes have it.
        if isinstance(operation, keras.Layer) or getattr(operation, "dtype", "") != "float16":
            return operation(*args, **options)
        return args[0]

    pixels = keras.Input(model.space.preprocessing.shape, name="pixels")
    outputs = graphs.inlined(model.inference_model(), pixels, call)
    named = {name: keras.layers.Identity(name=name)(outputs[name]) for name in _OUTPUTS}
    return graphs.flat_model(pixels, named, "cidatf")


def _function(network: keras.Model) -> Any:
    signature = [tf.TensorSpec(network.input.shape, tf.float32, name="pixels")]
    return tf.function(lambda pixels: network(pixels, training=False), input_signature=signature)


def _keras(network: keras.Model, folder: Path, pixels: np.ndarray) -> Outputs:
    network.save(file := folder / "model.keras")
    return keras.saving.load_model(file)(pixels, training=False)


def _litert(network: keras.Model, folder: Path, pixels: np.ndarray) -> Outputs:
    from ai_edge_litert.interpreter import Interpreter

    archive, function = keras.export.ExportArchive(), _function(network)
    archive.add_endpoint("serving_default", function.python_function, function.input_signature)
    with tempfile.TemporaryDirectory() as saved, contextlib.redirect_stdout(io.StringIO()):
        archive.write_out(saved, verbose=False)
        converted = tf.lite.TFLiteConverter.from_saved_model(saved).convert()
    (folder / "model.tflite").write_bytes(converted)
    return Interpreter(model_content=converted).get_signature_runner()(pixels=pixels)


def _onnx(network: keras.Model, folder: Path, pixels: np.ndarray) -> Outputs:
    import onnxruntime
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    function, file = _function(network), str(folder / "model.onnx")
    tf2onnx.convert.from_function(function, function.input_signature, _OPSET, output_path=file)
    values = onnxruntime.InferenceSession(file).run(_OUTPUTS, {"pixels": pixels})
    return dict(zip(_OUTPUTS, values, strict=True))


_WRITERS: dict[str, Callable[[keras.Model, Path, np.ndarray], Outputs]] = {
    "keras": _keras,
    "litert": _litert,
    "onnx": _onnx,
}
