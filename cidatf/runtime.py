"""Starts TensorFlow, fast and without its start-up chatter."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path


def start_tensorflow() -> None:
    """Imports TensorFlow, unless the caller has. The user's own settings win."""
    if "tensorflow" in sys.modules:
        return
    # oneDNN is off by default on AMD processors, where it trains these networks 1.4-4x faster.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Otherwise TensorFlow takes nearly all of a GPU's memory at once.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return
    # The C++ libraries write to the descriptor before they read the log level.
    with silenced():
        import tensorflow as tf

        tf.config.list_physical_devices()
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drops all that is written to standard error, by compiled libraries too."""
    terminal = os.dup(2)
    try:
        with Path(os.devnull).open("w") as sink:
            os.dup2(sink.fileno(), 2)
            yield
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


@contextlib.contextmanager
def keras_defaults() -> Iterator[None]:
    """Sets aside what keras.json or the calling program has chosen for its own networks."""
    start_tensorflow()
    from keras import config

    settings = [
        (config.image_data_format(), config.set_image_data_format, "channels_last"),
        (config.dtype_policy(), config.set_dtype_policy, "float32"),
        (config.floatx(), config.set_floatx, "float32"),
    ]
    for _, choose, usual in settings:
        choose(usual)
    try:
        yield
    finally:
        for theirs, choose, _ in settings:
            choose(theirs)
