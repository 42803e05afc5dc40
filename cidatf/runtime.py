"""Starts TensorFlow, fast and without its start-up chatter."""

import logging
import os
import sys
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
    terminal = os.dup(2)
    try:
        with Path(os.devnull).open("w") as sink:
            os.dup2(sink.fileno(), 2)
            import tensorflow as tf

            tf.config.list_physical_devices()
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)
