"""Asks a classifier that cannot be taken apart: an ONNX or LiteRT file, or a SavedModel."""

import dataclasses
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from cidatf.config.values import OPAQUE_SUFFIXES, SCALINGS
from cidatf.data.preprocessing import Preprocessing
from cidatf.errors import InputError, some
from cidatf.features import backbones
from cidatf.features.foreign import sides_of

_MODULES = {"onnx": "onnxruntime", "litert": "ai_edge_litert"}
_ONNX_TYPES = {"float": "float32", "double": "float64"}

Outputs = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Opaque:
    """A model with one input, whose `shape` leaves the batch out.

    Attributes:
        steps: The scale and the zero point of an input in eight bits, if it states them.
    """

    shape: tuple[int | None, ...]
    dtype: np.dtype
    run: Callable[[np.ndarray], Outputs]
    steps: tuple[float, int] = (0, 0)

    @classmethod
    def open(cls, path: Path) -> "Opaque":
        kind = OPAQUE_SUFFIXES.get(path.suffix.lower()) if path.is_file() else None
        if kind and not importlib.util.find_spec(_MODULES[kind]):
            raise InputError(f"it needs an extra: pip install 'cidatf[{kind}]'")
        try:
            return {"onnx": _onnx, "litert": _litert, None: _saved_model}[kind](str(path))
        except Exception as error:  # The runtimes' errors have no common base.
            raise InputError(f"it cannot be run: {backbones.gist(error)}") from error

    def preprocessing(self, size: int | None, resize: str | None) -> Preprocessing:
        height, width, channels = sides_of(self.shape) if self.shape else (None, None, 3)
        if not (height and width) and not size:
            raise InputError("it takes images of any size: say which with --image_size")
        sides = height or size or 0, width or size or 0
        return Preprocessing.of(*sides, channels, "bilinear").resizing(resize)

    def check(self, scaling: str | None) -> None:
        if self.shape:
            backbones.check_scaling(scaling, sides_of(self.shape)[2])
        if scaling is None and self.dtype.kind == "f":
            raise InputError(
                "it does not say which pixel values it takes: give --scaling, as one of "
                f"{', '.join(SCALINGS)}"
            )

    def scores(self, pixels: np.ndarray, scaling: str | None) -> np.ndarray:
        """(outputs,) for one image's uint8 pixels. Many exports take no larger batch."""
        given = self._input(pixels[None], scaling)
        try:
            outputs = {name: np.asarray(value) for name, value in self.run(given).items()}
        except Exception as error:
            raise InputError(f"it fails on an image: {backbones.gist(error)}") from error
        rows = {n: v for n, v in outputs.items() if v.dtype.kind == "f" and v.size in v.shape[1:]}
        if len(rows) != 1 and "probabilities" not in rows:
            raise InputError(f"none of its outputs {some(outputs)} is clearly the classes' scores")
        return rows.get("probabilities", next(iter(rows.values()))).ravel()

    def _input(self, pixels: np.ndarray, scaling: str | None) -> np.ndarray:
        if self.dtype == object:
            return np.array([tf.io.encode_png(pixels[0]).numpy()], object)
        values = pixels.astype(np.float32)
        if scaling:
            values = np.asarray(backbones.scaled(values, scaling))
        if self.dtype.kind != "f" and scaling and self.steps[0]:
            limits = np.iinfo(self.dtype)
            values = np.clip(
                np.round(values / self.steps[0]) + self.steps[1], limits.min, limits.max
            )
        elif self.dtype == np.int8:
            values -= 128
        if len(self.shape) == 3:
            values = values if self.shape[2] in (1, 3) else values.transpose(0, 3, 1, 2)
        else:
            values = values[..., 0] if len(self.shape) == 2 else values.reshape(1, -1)
        return np.ascontiguousarray(values, self.dtype)


def _only(inputs: Any) -> Any:
    if len(inputs := list(inputs)) != 1:
        raise ValueError(f"it has {len(inputs)} inputs, and must have one")
    return inputs[0]


def _onnx(file: str) -> Opaque:
    import onnxruntime

    session = onnxruntime.InferenceSession(file)
    given, names = _only(session.get_inputs()), [each.name for each in session.get_outputs()]
    kind = given.type.removeprefix("tensor(").removesuffix(")")
    return Opaque(
        tuple(side if isinstance(side, int) else None for side in given.shape[1:]),
        np.dtype(_ONNX_TYPES.get(kind, kind)),
        lambda values: dict(zip(names, session.run(names, {given.name: values}), strict=True)),
    )


def _litert(file: str) -> Opaque:
    from ai_edge_litert.interpreter import Interpreter

    model = Interpreter(file)
    model.allocate_tensors()
    given = _only(model.get_input_details())
    outputs = {each["name"]: each for each in model.get_output_details()}
    if model.get_signature_list():
        outputs = model.get_signature_runner(
            next(iter(model.get_signature_list()))
        ).get_output_details()

    def real(output: Any) -> np.ndarray:
        values, (scale, zero) = model.get_tensor(output["index"]), output["quantization"]
        return (values.astype(np.float32) - zero) * scale if scale else values

    def run(values: np.ndarray) -> Outputs:
        model.set_tensor(given["index"], values)
        model.invoke()
        return {name: real(output) for name, output in outputs.items()}

    return Opaque(
        tuple(given["shape"][1:].tolist()), np.dtype(given["dtype"]), run, given["quantization"]
    )


def _saved_model(folder: str) -> Opaque:
    loaded = tf.saved_model.load(folder)
    name, given = _only(loaded.signatures["serving_default"].structured_input_signature[1].items())
    return Opaque(
        tuple(given.shape.as_list()[1:]),
        np.dtype(given.dtype.as_numpy_dtype),
        lambda values: loaded.signatures["serving_default"](**{name: tf.constant(values)}),
    )
