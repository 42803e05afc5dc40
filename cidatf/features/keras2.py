"""Opens a classifier's file, also one that Keras 2 saved, without running code from it.

tf_keras has no safe mode for .h5 files. So it is given only files that name nothing but its own
layers and plain arithmetic. Its model is then rebuilt in Keras 3, and the two are compared.
"""

import inspect
import json
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
import tensorflow as tf
from keras import ops

from cidatf.errors import InputError, some
from cidatf.features import backbones

_ARCHIVE = ".keras"
_MODELS = ("Sequential", "Functional", "Model")
_VALUES = re.compile(
    r"__(tuple|ellipsis|slice|numpy|tensor|keras_tensor)__|slice|TensorShape|Policy"
)
_OPERATIONS = ("TFOpLambda", "SlicingOpLambda")
# They do nothing to an image that is being classified.
_OF_TRAINING = re.compile(r"Random(?!Crop).*|.*Dropout.*|GaussianNoise|ActivityRegularization")
_UNNEEDED = re.compile(r".*_(initializer|regularizer|constraint)|dtype")
_TOLERANCE = 1e-3
_RENAMED = {"LeakyReLU": {"alpha": "negative_slope"}}


def _affine(x: Any, factor: Any, offset: Any) -> Any:
    """As a layer, by which `adopt` sees that the classifier scales its own pixels."""
    return keras.layers.Rescaling(*(np.asarray(v, float).tolist() for v in (factor, offset)))(x)


def _add(x: Any, y: Any) -> Any:
    return x + y if keras.backend.is_keras_tensor(y) else _affine(x, 1, y)


def _multiply(x: Any, y: Any) -> Any:
    return x * y if keras.backend.is_keras_tensor(y) else _affine(x, y, 0)


def _sliced(tensor: Any, slice_spec: Any) -> Any:
    specs = (
        slice(s["start"], s["stop"], s["step"]) if isinstance(s, dict) else s for s in slice_spec
    )
    if (spec := tuple(specs)) == (..., slice(None, None, -1)):
        return ops.flip(tensor, axis=-1)
    return tensor[spec]


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "__operators__.add": _add,
    "__operators__.getitem": _sliced,
    "math.add": _add,
    "math.subtract": lambda x, y: _add(x, ops.negative(y)),
    "math.multiply": _multiply,
    "math.truediv": lambda x, y: _multiply(x, ops.divide(1.0, y)),
    "math.divide": lambda x, y: _multiply(x, ops.divide(1.0, y)),
    "math.reduce_mean": ops.mean,
    "math.sigmoid": ops.sigmoid,
    "nn.bias_add": lambda value, bias, data_format=None: _add(value, bias),
    "nn.relu": ops.relu,
    "nn.relu6": ops.relu6,
    "nn.softmax": ops.softmax,
    "reshape": lambda tensor, shape: ops.reshape(tensor, tuple(shape)),
    "concat": ops.concatenate,
    "cast": lambda x, dtype: ops.cast(x, tf.as_dtype(dtype).name),
}


def open_file(path: Path) -> keras.Model:
    """A private copy is checked and loaded, under the name that makes both read one format."""
    is_archive = path.suffix.lower() == _ARCHIVE and zipfile.is_zipfile(path)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"model{_ARCHIVE if is_archive else '.h5'}")
        try:
            shutil.copyfile(path, copy)
        except OSError as error:
            raise InputError(f"it cannot be read: {error.strerror}") from error
        return _open_copy(copy)


def _open_copy(path: Path) -> keras.Model:
    try:
        version, config = _stored(path)
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError("it holds no Keras model; a file of weights alone will not do") from error
    names = {entry["class_name"] for entry in _entries(config)}
    if names & {"Lambda", "__lambda__"}:
        raise InputError("it has a Lambda layer, which is code, and safe mode runs none")
    if int(version.split(".")[0]) < 3:
        return _from_keras2(path, config)
    try:
        return backbones.open_model(path)
    except InputError as error:
        own = sorted(n for n in names if not _is_known(n, keras) and not n.endswith("Policy"))
        if own and path.suffix != _ARCHIVE:
            raise InputError(
                f"Keras cannot read {some(own)} back from an .h5 file, so save the model as .keras"
            ) from error
        raise InputError(
            f"Keras cannot load it in safe mode: {_first_words(error.__cause__)}"
        ) from error


def _first_words(error: BaseException | None) -> str:
    """Keras's messages go on with the whole configuration."""
    while error and error.__cause__:
        error = error.__cause__
    return re.split(r"\. |\n|\{", str(error).strip())[0][:160]


def _stored(path: Path) -> tuple[str, Any]:
    """The version of Keras that saved it, and its layers."""
    if path.suffix == _ARCHIVE:
        about, config = (
            json.loads(zipfile.Path(path, f"{n}.json").read_bytes()) for n in ("metadata", "config")
        )
        return about["keras_version"], config | {"compile_config": None}
    with h5py.File(path) as file:
        version = np.array(file.attrs["keras_version"]).astype(str).item()
        return version, json.loads(file.attrs["model_config"])


def _entries(config: Any) -> Iterator[dict[str, Any]]:
    """Every object that loading would build."""
    if isinstance(config, dict) and "class_name" in config:
        yield config
    if isinstance(config, dict | list):
        for part in config.values() if isinstance(config, dict) else config:
            yield from _entries(part)


def _is_known(name: str, library: Any) -> bool:
    homes = library.layers, library.initializers, library.regularizers, library.constraints
    is_class = any(inspect.isclass(getattr(home, name, None)) for home in homes)
    return is_class or name in _MODELS or bool(_VALUES.fullmatch(name))


def _from_keras2(path: Path, config: Any) -> keras.Model:
    import tf_keras

    for entry in _entries(config):
        name, module = entry["class_name"], entry.get("module") or "keras"
        if name in _OPERATIONS:
            name = entry["config"].get("function")
        is_plain = name in _FUNCTIONS or _is_known(name, tf_keras)
        is_own = entry.get("registered_name") not in (None, entry["class_name"])
        if not is_plain or is_own or module.split(".")[0] not in ("keras", "tf_keras"):
            raise InputError(f"it has a layer {name!r}, whose code safe mode does not run")
    try:
        with warnings.catch_warnings(action="ignore"):
            old = tf_keras.models.load_model(path, compile=False, safe_mode=True)
        inputs = [keras.Input(each.shape[1:], dtype=each.dtype.name) for each in old.inputs]
        model = keras.Model(
            *(v[0] if len(v) == 1 else v for v in (inputs, _rebuilt(old, inputs, {})))
        )
        probes = [_noise(each, 96, 0, 2) for each in inputs]
        answers = (
            m(probes[0] if len(probes) == 1 else probes, training=False) for m in (old, model)
        )
        _require_same(next(answers), next(answers), "the scores")
    except Exception as error:  # Keras's errors have no common base.
        raise InputError(
            f"Keras 3 cannot rebuild this Keras 2 model: {_first_words(error)}"
        ) from error
    return model


def _rebuilt(old: Any, inputs: list[Any], layers: dict[int, keras.Layer]) -> list[Any]:
    """The outputs of a Keras 2 model, for Keras 3's inputs. `layers` are those made so far."""
    made = dict(zip(map(id, old.inputs), inputs, strict=True))

    def translated(value: Any) -> Any:
        return made.get(id(value), value)

    for _, nodes in sorted(old._nodes_by_depth.items(), reverse=True):
        for node in (node for node in nodes if not node.is_input):
            given = (
                node.call_args,
                {n: v for n, v in node.call_kwargs.items() if n not in ("name", "training")},
            )
            args, options = tf.nest.map_structure(translated, given)
            outputs = _called(node.layer, layers, args, options)
            made.update(
                zip(map(id, tf.nest.flatten(node.outputs)), tf.nest.flatten(outputs), strict=True)
            )
    return [made[id(output)] for output in old.outputs]


def _called(old: Any, layers: dict[int, keras.Layer], args: Any, options: dict[str, Any]) -> Any:
    kind = type(old).__name__
    if kind in _MODELS:
        return _rebuilt(old, tf.nest.flatten(args[0]), layers)
    if kind in _OPERATIONS:
        return _FUNCTIONS[old.symbol](*args, **options)
    if _OF_TRAINING.fullmatch(kind):
        return args[0]
    if is_new := id(old) not in layers:
        layers[id(old)] = _like(old)
    layer, is_hard = layers[id(old)], old.get_config().get("activation") == "hard_sigmoid"

    def call(inputs: Any) -> Any:
        outputs = layer(inputs, *args[1:], **options)
        # Keras 2's has the slope 1/5, and Keras 3's 1/6.
        return ops.hard_sigmoid(1.2 * outputs) if is_hard else outputs

    outputs = call(args[0])
    layer.set_weights(old.get_weights())
    if isinstance(layer, keras.layers.Normalization):
        layer.finalize_state()
    if is_new and len(args) == 1 and not options:
        # Layer by layer, as a softmax at the end hides what differs before it.
        probe = tf.nest.map_structure(lambda each: _noise(each, 16, -4, 8), args[0])
        _require_same(old(probe, training=False), call(probe), f"its layer {old.name!r}")
    return outputs


def _noise(like: Any, open_side: int, low: float, high: float) -> tf.Tensor:
    shape = [2, *(side or open_side for side in like.shape[1:])]
    return tf.cast(np.random.default_rng(0).uniform(low, high, shape), like.dtype)


def _require_same(theirs: Any, ours: Any, what: str) -> None:
    theirs, ours = (np.asarray(tf.nest.flatten(each)[0], np.float32) for each in (theirs, ours))
    if not np.allclose(theirs, ours, _TOLERANCE, _TOLERANCE * np.abs(theirs).max(initial=1)):
        raise ValueError(f"it computes {what} otherwise")


def _like(old: Any) -> keras.Layer:
    kind = getattr(keras.layers, type(old).__name__)
    taken = {"name", *inspect.signature(kind.__init__).parameters}
    given = {_RENAMED.get(kind.__name__, {}).get(n, n): v for n, v in old.get_config().items()}
    config = {n: v for n, v in given.items() if n in taken and not _UNNEEDED.fullmatch(n)}
    config["name"] = config["name"].replace("/", "_")
    if config.get("activation") == "hard_sigmoid":
        config["activation"] = "linear"
    if kind is keras.layers.BatchNormalization:
        (config["axis"],) = config["axis"]
    return kind(**json.loads(json.dumps(config, default=lambda value: np.asarray(value).tolist())))
