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
from benchmarks.harness import MANNERS
from cidatf.runtime import start_tensorflow

_BATCH = 128


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turns(times: int, *works: Callable[[], Any]) -> np.ndarray:
    """The median seconds of each. They alternate, so that a busy spell slows them all."""
    return np.median([[seconds(work) for work in works] for _ in range(times + 1)][1:], axis=0)


def _compared(name: str, ours: float, theirs: float) -> None:
    harness.print_row(name, f"{ours:,.1f}", f"{theirs:,.1f}", f"{ours / theirs:.2f}")


def _adda(options: argparse.Namespace) -> None:
    """In processes of their own, since oneDNN is chosen as TensorFlow starts."""

    def rate(package: str, one_dnn: str) -> float:
        command = [sys.executable, "-m", "benchmarks.adda_rate", package]
        settings = os.environ | {"TF_ENABLE_ONEDNN_OPTS": one_dnn}
        return float(subprocess.check_output(command, env=settings).split()[-1])

    peers = {
        "without oneDNN": ("adapt", "0"),
        "with oneDNN": ("adapt", "1"),
        "with oneDNN and source features": ("adapt_on_features", "1"),
    }
    turns = [[rate(*run) for run in (("cidatf", "1"), *peers.values())] for _ in range(3)]
    ours, *others = np.median(turns, axis=0)
    for name, theirs in zip(peers, others, strict=True):
        _compared(f"ADDA, against `adapt` {name}", ours, theirs)


def _stage(options: argparse.Namespace) -> None:
    """The source warm-up, with its tracing, sampling and augmentation, against bare steps."""
    import tensorflow as tf

    from cidatf.data.augmentation import Augmentation
    from cidatf.data.preprocessing import Preprocessing
    from cidatf.data.readers import read
    from cidatf.learn.training.losses import cross_entropy
    from cidatf.learn.training.stages import Session
    from cidatf.learn.training.supervised import supervised_stage
    from cidatf.model.architecture import Architecture
    from cidatf.model.classifier import Classifier
    from cidatf.model.networks.heads import Level
    from cidatf.recipes import TUNED_SOURCE

    digits = read("source", options.data_dir / "mnist.npz", labeled=True)
    names = tuple("0123456789")
    classifier = Classifier(Architecture(names, Preprocessing(28, 1), "small", (Level(10),)))
    labels, training, session = digits.positions(names), TUNED_SOURCE.training, Session()
    schedule = session.schedule(training, len(labels))
    variables = classifier.network.trainable_variables

    @tf.function
    def bare(images: tf.Tensor, classes: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            loss = cross_entropy(classifier.logits(images, training=True), classes)
        return tape.gradient(loss, variables)

    def bare_steps() -> None:
        for _ in range(schedule.total):
            bare(*batch)

    def whole_stage() -> None:
        data, augmentation = (digits.images, labels), Augmentation.named(["auto"])
        session.run(supervised_stage("source", classifier, data, training, augmentation, session))

    batch = tf.cast(digits.images[:_BATCH], tf.float32), tf.constant(labels[:_BATCH])
    rates = schedule.total * _BATCH / in_turns(3, whole_stage, bare_steps)
    _compared("a `tuned` stage, against bare steps", *rates)


def _inference(options: argparse.Namespace) -> None:
    """ResNet-18 on Caltech's JPEG files. The seconds of opening the model are left out."""
    import tensorflow as tf

    from cidatf.features.backbones import shared_copy
    from cidatf.model.folder import ModelFolder

    photos, folder = options.data_dir / "caltech10", options.output_dir / "inference"
    settings: dict[str, Any] = {
        "backbone": "resnet18",
        "quiet": True,
        "force": True,
        "export_dir": folder / "served",
    }
    run = cidatf.train(f"{photos}@sample=100", folder, **settings)
    backbone = ModelFolder(folder).architecture.backbone
    forward = tf.function(shared_copy(backbone))
    blanks = {n: tf.zeros((n, 224, 224, 3)) for n in (2, 8, 32)}
    passes = {n: lambda n=n: [forward(blanks[n]) for _ in range(64 // n)] for n in blanks}
    bare = [*passes.values()][in_turns(1, *passes.values()).argmin()]

    def predict(count: int) -> None:
        with tempfile.TemporaryDirectory() as empty:
            cidatf.predict(folder, f"{photos}@sample={count}", cache_dir=empty, quiet=True)

    few, many, alone = in_turns(3, lambda: predict(20), lambda: predict(320), bare)
    _compared("`predict`, against the bare backbone", 300 / (many - few), 64 / alone)
    serve = tf.saved_model.load(run.metrics["export"]).signatures["serving_default"]
    files = tf.constant([path.read_bytes() for path in sorted(photos.rglob("*.jpg"))[::35][:32]])
    one, many, alone = in_turns(
        5, lambda: serve(image_bytes=files[:1]), lambda: serve(image_bytes=files), bare
    )
    _compared("the export, against the bare backbone", 32 / many, 64 / alone)
    harness.print_row("the export's latency, batch 1 and 32", f"{one:.3f} s", f"{many:.2f} s", "")


def _one_image(options: argparse.Namespace) -> None:
    """A loaded model's `predict`, against the faster of two bare passes: by XLA, and as a pair."""
    import tensorflow as tf

    from cidatf.data.files import decode

    photos = options.data_dir / "caltech10"
    photo = decode(next(photos.rglob("*.jpg")))
    for name, size in (("small", 32), ("resnet18", None), ("resnet50", None), ("dinov2", None)):
        settings: dict[str, Any] = {"backbone": name, "image_size": size, "effort": 0.05}
        folder = options.output_dir / f"one_image_{name}"
        model = cidatf.load(cidatf.train(f"{photos}@sample=30", folder, **settings, **MANNERS))
        image = model.space.preprocessing.one(photo)
        network, lone = model.inference_model(), image[None].astype(np.float32)
        passes = [(tf.function(network, jit_compile=True), lone)]
        passes.append((tf.function(network), np.concatenate([lone, lone])))
        bare = [lambda f=f, x=x: f(x)["probabilities"].numpy() for f, x in passes]
        ours, *theirs = in_turns(30, functools.partial(model.predict, image), *bare)
        _compared(f"one image on {name}, against its forward pass", 1 / ours, 1 / min(theirs))


def _help(options: argparse.Namespace) -> None:
    for flags in (["--help"], ["--source=nowhere", "--output_dir=unused"]):
        command = [sys.executable, "-m", "apps.cida", *flags]
        (took,) = in_turns(3, functools.partial(subprocess.run, command, capture_output=True))
        harness.print_row(f"`cida {flags[0]}`", f"{took:.2f} s", "", "")


def main() -> None:
    rows = {
        "help": _help,
        "adda": _adda,
        "stage": _stage,
        "inference": _inference,
        "one_image": _one_image,
    }
    options = harness.arguments(__doc__, rows)
    start_tensorflow()
    harness.print_header("images a second", "cidatf", "the other", "ratio")
    for name in options.tasks:
        rows[name](options)


if __name__ == "__main__":
    main()
