"""Size, speed and memory of a student, its teacher and a peer. Run it on an idle machine.

PEER_PYTHON=peers/bin/python python -m benchmarks.student_speed --data_dir=data
"""

import argparse
import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import cidatf
from benchmarks import harness
from benchmarks.speed import seconds
from cidatf.data.domain import objects
from cidatf.runtime import start_tensorflow

_TURNS, _REQUEST, _FOLDER = 5, 8, 400
_PHONE = (4000, 3000)
# A child's peak memory starts at its parent's, so a small process comes between.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

Rates = dict[str, Callable[[], float]]


def _models(options: argparse.Namespace) -> tuple[cidatf.Run, cidatf.Run, list[Path]]:
    """How long a student was trained has no bearing on its speed."""
    folder, photos = options.output_dir / "student_speed", options.data_dir / "waste/web"
    manners: dict[str, Any] = {"quiet": True, "force": True, "export_dir": folder / "served"}
    teacher = cidatf.train(photos, folder / "teacher", report=False, **manners)
    student = cidatf.distill(teacher, photos, folder / "student", effort=0.05, **manners)
    return teacher, student, sorted(photos.rglob("*.jpg"))


def _rate(work: Callable[[Any], object], batches: list[Any]) -> float:
    return sum(map(len, batches)) / seconds(lambda: [*map(work, batches)])


def _best_rate(work: Callable[[Any], object], pixels: np.ndarray, sizes: tuple[int, ...]) -> float:
    return max(_rate(work, np.split(pixels, len(pixels) // size)) for size in sizes)


def _print_medians(rates: Rates) -> None:
    """They alternate, so that a busy spell slows them all. The first turn warms them up."""
    turns = np.array([[rate() for rate in rates.values()] for _ in range(_TURNS + 1)][1:])
    for name, own in zip(rates, turns.T, strict=True):
        harness.print_row(name, f"{np.median(own):,.1f}", f"{own.min():,.1f} to {own.max():,.1f}")


def _megabytes(export: Path) -> str:
    return f"{sum(file.stat().st_size for file in export.rglob('*')) / 1e6:.1f} MB"


def _as_from_a_phone(photos: list[Path], folder: Path) -> list[Path]:
    """Enlarged, and with a sensor's noise, which is most of what a decoder has to read."""
    rng, files = np.random.default_rng(0), [folder / f"{n}.jpg" for n in range(len(photos))]
    for photo, file in zip(photos, files, strict=True):
        pixels = np.asarray(Image.open(photo).convert("RGB").resize(_PHONE))
        noisy = pixels + rng.integers(-6, 7, (*_PHONE[::-1], 1), np.int16)
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(file, quality=90)
    return files


def _files(options: argparse.Namespace) -> None:
    import tensorflow as tf

    teacher, student, photos = _models(options)
    model = cidatf.load(student, force=True)
    network, pixels = model.inference_model(), model.space.preprocessing.load(objects(photos[:128]))
    bare = tf.function(lambda batch: network(tf.cast(batch, tf.float32)), autograph=False)
    rates: Rates = {
        "the student's bare network": lambda: _best_rate(bare, pixels, (8, 32)),
        "`predict`, photos": lambda: _rate(model.predict, [photos[:_FOLDER]]),
    }
    loaded = {}
    with tempfile.TemporaryDirectory() as folder:
        large = _as_from_a_phone(photos[:_REQUEST], Path(folder))
        rates["`predict`, 12 megapixels"] = lambda: _rate(model.predict, [large * 4])
        for role, run, count in (("student", student, 128), ("teacher", teacher, _REQUEST)):
            loaded[role] = tf.saved_model.load(export := Path(run.metrics["export"]))
            for kind, files in (("photos", photos[:count]), ("12 megapixels", large)):
                requests = tf.split([file.read_bytes() for file in files], len(files) // _REQUEST)
                name = f"the {role}'s SavedModel ({_megabytes(export)}), {kind}"
                rates[name] = functools.partial(_rate, loaded[role].serving_default, requests)
        _print_medians(rates)


def _runtimes(options: argparse.Namespace) -> None:
    from cidatf.service.formats.runtimes import runner

    _, student, photos = _models(options)
    pixels = cidatf.load(student, force=True).space.preprocessing.load(objects(photos[:256]))
    folder, rates = options.output_dir / "student_speed", {}
    for kind, int8 in ((kind, int8) for kind in ("litert", "onnx") for int8 in (False, True)):
        more: dict[str, Any] = {"int8": True, "images": photos} if int8 else {}
        (export,) = cidatf.export(
            student, format=kind, export_dir=folder / "served", quiet=True, **more
        )
        name = f"`--format={kind}{' --int8' * int8}` ({_megabytes(export)})"
        rates[name] = functools.partial(_best_rate, runner(kind, export), pixels, (1, 8))
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*harness.peer("student_peer"), str(folder)], **pipes) as peer:

        def ask(runtime: str) -> float:
            assert peer.stdin and peer.stdout
            print(runtime, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        assert peer.stdout and "ready\n" in iter(peer.stdout.readline, "")
        _print_medians(
            rates
            | {f"the peer, by {r}": functools.partial(ask, r) for r in ("ONNX Runtime", "OpenVINO")}
        )


def _cost(*arguments: object) -> tuple[float, float]:
    """Seconds and peak gigabytes of a command in a process of its own."""
    command, started = [sys.executable, "-m", *map(str, arguments)], time.monotonic()
    peak = subprocess.check_output([sys.executable, "-c", _PEAK, *command, "--quiet", "--force"])
    return time.monotonic() - started, int(peak.split()[-1]) / 2**20


def _distilling(options: argparse.Namespace) -> None:
    """The teacher's pass fills the cache, so a `distill` with none takes the two together."""
    options.output_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.output_dir) as folder:
        amazon, cache = options.data_dir / "office31/amazon", f"--cache_dir={folder}"
        manners: dict[str, Any] = harness.MANNERS | {"output_dir": Path(folder, "teacher")}
        flags = [f"--model={cidatf.train(amazon, **manners).output_dir}", cache]
        flags.append(f"--images={amazon}@sample=2000")
        outputs = f"--output_dir={folder}/student", f"--export_dir={folder}/served"
        for name, *more in (("predict", f"--output={folder}/labels.csv"), ("distill", *outputs)):
            time_taken, memory = _cost(f"apps.{name}", *flags, *more)
            harness.print_row(f"`{name}`, 2,000 photos", f"{time_taken:.0f} s", f"{memory:.1f} GB")


def _many(options: argparse.Namespace) -> None:
    """Crops of photos, with a small teacher and little tuning: neither bears on the growth."""
    photos = sorted((options.data_dir / "waste/web").rglob("*.jpg"))
    with tempfile.TemporaryDirectory(dir=options.output_dir) as folder:
        (crops := Path(folder, "crops")).mkdir()
        for n in range(20_000):
            picture, edge = Image.open(photos[n % len(photos)]), n // len(photos)
            picture.crop((edge, 0, picture.width, picture.height)).save(crops / f"{n}.jpg")
        manners: dict[str, Any] = harness.MANNERS | {"backbone": "mobilenet4"}
        teacher = cidatf.train(photos[0].parent.parent, Path(folder, "teacher"), **manners)
        for count in (2000, 20_000):
            flags = [f"--model={teacher.output_dir}", f"--images={crops}@sample={count}"]
            flags += [f"--output_dir={folder}/{count}", f"--cache_dir={folder}", "--noexport"]
            time_taken, memory = _cost("apps.distill", *flags, "--effort=0.05")
            harness.print_row(
                f"`distill`, {count:,} crops", f"{time_taken:.0f} s", f"{memory:.1f} GB"
            )


def main() -> None:
    tasks = {"files": _files, "runtimes": _runtimes, "distilling": _distilling, "many": _many}
    options = harness.arguments(__doc__, tasks)
    start_tensorflow()
    for name in options.tasks:
        tasks[name](options)


if __name__ == "__main__":
    main()
