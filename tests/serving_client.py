"""Classifies files with a SavedModel, in a process that knows TensorFlow and nothing of cidatf."""

import json
import sys
from pathlib import Path

import tensorflow as tf

export, *paths = sys.argv[1:]
serve = tf.saved_model.load(export).signatures["serving_default"]
answer = serve(image_bytes=tf.constant([Path(path).read_bytes() for path in paths]))
assert "cidatf" not in sys.modules
labels = [label.decode() for label in answer["label"].numpy()]
numbers = {name: answer[name].numpy().tolist() for name in ("probabilities", "unknown")}
print(json.dumps({"labels": labels, **numbers}))
