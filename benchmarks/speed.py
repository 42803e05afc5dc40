"""Speed against peers and against bare networks, each pair side by side. Run it on an idle machine.

python -m benchmarks.speed --data_dir=data
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import cidatf
from benchmarks import harness
from cidatf.runtime import start_tensorflow

_BATCH = 128


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def warm_seconds(times: int, call: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    work = functools.partial(call, *arguments, **options)
    work()
    return float(np.median([seconds(work) for _ in range(times)]))


def _compared(name: str, ours: float, theirs: float) -> None:
    harness.print_row(name, f"{ours:,.1f}", f"{theirs:,.1f}", f"{ours / theirs:.2f}")


def _adda(options: argparse.Namespace) -> None:
    """In processes of their own, since oneDNN is chosen as TensorFlow starts."""

    def rate(package: str, **settings: str) -> float:
        inherited = {k: v for k, v in os.environ.items() if k != "TF_ENABLE_ONEDNN_OPTS"}
        command = [sys.executable, "-m", "benchmarks.adda_rate", package]
        return float(subprocess.check_output(command, env=inherited | settings).split()[-1])

    ours = rate("cidatf")
    _compared("ADDA, against `adapt` by default", ours, rate("adapt"))
    for package, name in (("adapt", "oneDNN"), ("adapt_on_features", "oneDNN and source features")):
        theirs = rate(package, TF_ENABLE_ONEDNN_OPTS="1")
        _compared(f"ADDA, against `adapt` with {name}", ours, theirs)


def _stage(options: argparse.Namespace) -> None:
    """The source warm-up, with its tracing, sampling and augmentation, against bare steps."""
    import keras
    import tensorflow as tf

    from cidatf.data.augmentation import Augmentation
    from cidatf.data.preprocessing import Preprocessing
    from cidatf.data.readers import read
    from cidatf.networks.classifier import Architecture, Classifier
    from cidatf.networks.heads import Level
    from cidatf.training.losses import cross_entropy
    from cidatf.training.stages import Schedule, Session
    from cidatf.training.supervised import supervised_stage

    digits, names = (
        read("source", options.data_dir / "mnist.npz", labeled=True),
        tuple("0123456789"),
    )
    classifier = Classifier(Architecture(names, Preprocessing(28, 1), "small", (Level(10),)))
    labels, schedule, session = digits.positions(names), Schedule(5, 300), Session()
    variables = classifier.network.trainable_variables
    optimizer = keras.optimizers.SGD(0.0)

    @tf.function
    def bare(images: tf.Tensor, classes: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = cross_entropy(classifier.logits(images, training=True), classes)
        optimizer.apply(tape.gradient(loss, variables), variables)

    batch = tf.cast(digits.images[:_BATCH], tf.float32), tf.constant(labels[:_BATCH])
    bare_rate = 100 * _BATCH / warm_seconds(3, lambda: [bare(*batch) for _ in range(100)])
    data = digits.images, labels, schedule, session.adam(3e-3, schedule)
    stage = supervised_stage("warm-up", classifier, *data, Augmentation.named(["auto"]))
    rate = schedule.total * _BATCH / seconds(lambda: session.run(stage))
    _compared("a `tuned` stage, against bare steps", rate, bare_rate)


def _inference(options: argparse.Namespace) -> None:
    """ResNet-18 on Caltech's JPEG files. The seconds of opening the model are left out."""
    import tensorflow as tf

    from cidatf.networks.backbones import shared_copy
    from cidatf.storage.model_folder import ModelFolder

    photos, folder = options.data_dir / "caltech10", options.output_dir / "inference"
    settings = {
        "backbone": "resnet18",
        "quiet": True,
        "force": True,
        "export_dir": folder / "served",
    }
    run = cidatf.train(f"{photos}@sample=100", folder, **settings)
    backbone = ModelFolder(folder).architecture.backbone
    forward = tf.function(shared_copy(backbone))
    bare = max(n / warm_seconds(5, forward, tf.zeros((n, 224, 224, 3))) for n in (2, 8, 32))

    def predict(count: int) -> float:
        with tempfile.TemporaryDirectory() as empty:
            images = f"{photos}@sample={count}"
            return seconds(lambda: cidatf.predict(folder, images, cache_dir=empty, quiet=True))

    _compared("`predict`, against the bare backbone", 600 / (predict(620) - predict(20)), bare)
    serve = tf.saved_model.load(run.metrics["export"]).signatures["serving_default"]
    files = tf.constant([path.read_bytes() for path in sorted(photos.rglob("*.jpg"))[::35][:32]])
    one, many = (warm_seconds(5, serve, image_bytes=files[:n]) for n in (1, 32))
    _compared("the export, against the bare backbone", 32 / many, bare)
    harness.print_row("the export's latency, batch 1 and 32", f"{one:.3f} s", f"{many:.2f} s", "")


def _help(options: argparse.Namespace) -> None:
    for flags in (["--help"], ["--source=nowhere", "--output_dir=unused"]):
        command = [sys.executable, "-m", "apps.cida", *flags]
        took = warm_seconds(3, subprocess.run, command, capture_output=True)
        harness.print_row(f"`cida {flags[0]}`", f"{took:.2f} s", "", "")


def main() -> None:
    rows = {"help": _help, "adda": _adda, "stage": _stage, "inference": _inference}
    options = harness.arguments(__doc__, rows, [0])
    start_tensorflow()
    harness.print_header("images a second", "cidatf", "the other", "ratio")
    for name in options.tasks:
        rows[name](options)


if __name__ == "__main__":
    main()
