"""Runs an export in its own runtime, as its users will."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

FILES = {"keras": "model.keras", "litert": "model.tflite", "onnx": "model.onnx"}
_TIMED_SECONDS = 0.3

Outputs = dict[str, np.ndarray]
# Takes uint8 pixels of the model's size.
Runner = Callable[[np.ndarray], Outputs]


def runner(kind: str, export: Path) -> Runner:
    if kind == "savedmodel":
        loaded = tf.saved_model.load(export)
        return lambda pixels: loaded.signatures["from_pixels"](pixels=tf.constant(pixels))
    run = {"keras": _keras, "litert": _litert, "onnx": _onnx}[kind](str(export / FILES[kind]))
    return lambda pixels: run(pixels.astype(np.float32))


def _keras(file: str) -> Runner:
    return keras.saving.load_model(file).predict_on_batch


def _litert(file: str) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    run = Interpreter(file, num_threads=os.cpu_count()).get_signature_runner()
    return lambda pixels: run(pixels=pixels)


def _onnx(file: str) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(file)
    names = [output.name for output in session.get_outputs()]
    return lambda pixels: dict(zip(names, session.run(names, {"pixels": pixels}), strict=True))


def images_a_second(work: Callable[[], object], images: int) -> float:
    """Of `work` on so many images, after one call that warms it up."""
    work()
    calls, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < _TIMED_SECONDS:
        work()
        calls += 1
    return calls * images / seconds
