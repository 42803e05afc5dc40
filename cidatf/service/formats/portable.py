"""A model as one file for Keras, LiteRT or ONNX Runtime, which takes pixels of its own size."""

import contextlib
import importlib.util
import io
import logging
import tempfile
from collections.abc import Callable, Iterator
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
from cidatf.recipes import INT8
from cidatf.runtime import silenced
from cidatf.service.formats import quantization
from cidatf.service.formats.runtimes import FILES, runner

_MODULES = {"keras": (), "litert": ("ai_edge_litert",), "onnx": ("tf2onnx", "onnxruntime")}
_OPSET = 18
_PROBES, _TOLERANCE = 3, 0.02


def require_extra(kind: str) -> None:
    if not all(map(importlib.util.find_spec, _MODULES.get(kind, ()))):
        raise InputError(f"--format={kind} needs an extra: pip install 'cidatf[{kind}]'")


def write(model: Predictor, kind: str, folder: Path) -> None:
    """Converts, and then runs the file in its own runtime, which must answer as the model does."""
    pixels = synthetic_images(model.space.preprocessing.shape, _PROBES)
    with _converting(kind):
        _WRITERS[kind](plain_network(model), folder / FILES[kind])
        found = runner(kind, folder)(pixels)
    expected = model.inference_model()(pixels.astype(np.float32))
    for name in expected:
        if not np.allclose(found[name], expected[name], atol=_TOLERANCE):
            raise OSError(f"as {kind} it gives other values for {name!r} than the model does")


def quantize(model: Predictor, kind: str, folder: Path, pixels: np.ndarray) -> dict[str, Any]:
    """Replaces the file that `write` left. The `pixels` are of its size, in random order."""
    file = folder / FILES[kind]
    calibrating, checking = np.split(pixels, [min(len(pixels) // 4, INT8.most_calibrating)])
    with _converting(kind), contextlib.ExitStack() as stack:
        if kind == "litert":
            converter = stack.enter_context(_litert_converter(plain_network(model)))
            attempts = quantization.litert_attempts(converter, file, calibrating)
        else:
            attempts = quantization.onnx_attempts(file, calibrating)
        stack.enter_context(contextlib.closing(attempts))
        return quantization.first_that_will_do(attempts, model, kind, folder, checking)


@contextlib.contextmanager
def _converting(kind: str) -> Iterator[None]:
    try:
        with silenced(), contextlib.redirect_stdout(io.StringIO()):
            yield
    except (OSError, InputError):
        raise
    except Exception as error:  # The converters' errors have no common base.
        raise OSError(f"it does not convert to {kind}: {gist(error)}") from error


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
    named = {name: keras.layers.Identity(name=name)(outputs[name]) for name in outputs}
    return graphs.flat_model(pixels, named, "cidatf")


def _function(network: keras.Model) -> Any:
    signature = [tf.TensorSpec(network.input.shape, tf.float32, name="pixels")]
    return tf.function(lambda pixels: network(pixels, training=False), input_signature=signature)


def _keras(network: keras.Model, file: Path) -> None:
    network.save(file)


@contextlib.contextmanager
def _litert_converter(network: keras.Model) -> Iterator[Callable[[], Any]]:
    archive, function = keras.export.ExportArchive(), _function(network)
    archive.add_endpoint("serving_default", function.python_function, function.input_signature)
    with tempfile.TemporaryDirectory() as saved:
        archive.write_out(saved, verbose=False)
        yield lambda: tf.lite.TFLiteConverter.from_saved_model(saved)


def _litert(network: keras.Model, file: Path) -> None:
    with _litert_converter(network) as converter:
        file.write_bytes(converter().convert())


def _onnx(network: keras.Model, file: Path) -> None:
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    function = _function(network)
    tf2onnx.convert.from_function(function, function.input_signature, _OPSET, output_path=str(file))


_WRITERS: dict[str, Callable[[keras.Model, Path], None]] = {
    "keras": _keras,
    "litert": _litert,
    "onnx": _onnx,
}
