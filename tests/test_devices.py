"""Several devices, several workers, and mixed precision, all on the CPU."""

import contextlib
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import cidatf
from cidatf.model.folder import ModelFolder
from tests.support import QUICK, ROOT, digits, python, user_environment, weights, write_folder
from tests.textures import backbone, textures, write_textures

# Runs the command, and prints each file that Python writes or moves into the working folder.
WATCHED = """
import os, sys
def watch(event, details):
    writes = event in ("os.rename", "os.mkdir") or event == "open" and details[2] & 3
    if writes and os.path.abspath(str(details[0])).startswith(os.getcwd() + "/r"):
        print("wrote", details[0])
sys.addaudithook(watch)
import runpy
from cidatf.runtime import start_tensorflow
start_tensorflow()
from cidatf.commands import streaming
from cidatf.features import preparation
streaming._PART, preparation._ROUND, extract = 8, 4, preparation.extract
def counted(backbone, preprocessing, images, *precision):
    with open(os.environ["DOTS"], "a") as dots:
        dots.write("." * len(images))
    return extract(backbone, preprocessing, images, *precision)
preparation.extract = counted
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.slow
def test_two_devices_train_as_one_does():
    result = json.loads(python(ROOT / "tests" / "two_devices.py").stdout)
    assert len(result["gaps"]) == 14
    assert max(result["gaps"].values()) < 0.01, result["gaps"]
    assert result["draws"] == {"images": [2, 8], "proxies": [2, 8]}
    assert result["extracting"] == ["CPU:0", "CPU:1"]


@contextlib.contextmanager
def two_workers(flags, app="cida"):
    """Each has a cache of its own, and adds a dot to its file for each image that it computes."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (one, two)]}
    workers = []
    for index in range(2):
        settings = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        environment = user_environment() | {"TF_CONFIG": settings, "DOTS": f"dots{index}"}
        command = [sys.executable, "-c", WATCHED, f"apps.{app}", *flags, f"--cache_dir=c{index}"]
        workers.append(
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        )
    try:
        yield workers
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


@pytest.mark.slow
def test_two_workers_of_which_one_is_killed():
    write_folder("source", digits("01", each=30))
    flags = [
        "--source=source",
        "--output_dir=run",
        "--export_dir=ready",
        "--effort=0.15",
        "--noreport",
    ]
    with two_workers(flags) as (chief, other):
        while not list(Path("run/unfinished").glob("source*.npz")):
            assert chief.poll() is None
            time.sleep(0.02)
        other.kill()
        assert chief.wait(120) != 0
    assert not Path("run/model").exists()
    with two_workers(flags) as workers:
        chief, other = (worker.communicate(timeout=240)[0] for worker in workers)
        assert [worker.returncode for worker in workers] == [0, 0]
    assert "Resuming" in chief and "wrote" in chief
    assert other == ""
    assert [path.name for path in Path("ready").glob("[0-9]*")] == ["1"]
    images, labels = digits("01", "test")
    assert np.mean(cidatf.predict("run", images).labels == labels) > 0.95


@pytest.mark.slow
def test_two_workers_share_the_backbones_pass_and_answer_as_one_does():
    def computed():
        counts = [len(Path(f"dots{index}").read_text()) for index in range(2)]
        return [Path(f"dots{index}").write_text("") or n for index, n in enumerate(counts)]

    write_textures("source", *textures(range(2), 20))
    write_textures("images", *textures(range(2), 22, seed=1))
    backbone().save("own.keras")
    flags = ["--source=source", "--backbone=own.keras", "--output_dir=run", "--effort=0.1"]
    with two_workers([*flags, "--noreport", "--noexport"]) as workers:
        assert [worker.wait(240) for worker in workers] == [0, 0]
    assert computed() == [20, 20]
    assert cidatf.evaluate("run", "images", quiet=True)["model"]["accuracy"] == 1
    flags = ["--model=run", "--images=images"]
    with two_workers([*flags, "--output=rows.csv"], "predict") as workers:
        assert [worker.wait(240) for worker in workers] == [0, 0]
        assert workers[1].stdout.read() == ""
    assert computed() == [24, 20]
    assert Path("rows.csv").read_text() == cidatf.predict("run", "images").to_csv()
    # Each has a half of the features, as after a kill, and neither computes any again.
    with two_workers([*flags, "--output_dir=runs/drift"], "drift") as workers:
        assert workers[0].wait(240) == workers[1].wait(240)
        assert workers[1].stdout.read() == ""
    assert computed() == [0, 0]
    alone = cidatf.drift("run", "images", "alone", quiet=True)
    assert json.loads(Path("runs/drift/drift.json").read_text()) == alone


def test_mixed_precision_computes_in_bfloat16_and_stores_float32(base):
    classifier = ModelFolder(base).model("mixed_bfloat16").classifier
    images, labels = digits("012", "test")
    assert classifier.trunk(images[:1]).dtype == "bfloat16"
    assert classifier.encoder(images[:1]).dtype == "float32"
    options = {"shots": digits("6", each=1), "precision": "mixed_bfloat16"}
    # In fewer steps, the new class's random start takes a tenth of the images at any precision.
    cidatf.upgrade(base, output_dir="run", **options, **QUICK | {"effort": 0.1})
    for part in ("weights", "prototypes"):
        assert {array.dtype.name for array in weights("run", part).values()} <= {"float32", "bool"}
    assert np.mean(cidatf.predict("run", images).labels == labels) > 0.9
    with pytest.raises(cidatf.InputError, match="--precision"):
        cidatf.upgrade(base, output_dir="other", **options | {"precision": "half"})
