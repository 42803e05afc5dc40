"""Small real data, and ways to run the commands."""

import csv
import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from cidatf.data.datasets import read_demo
from cidatf.model.folder import ModelFolder

ROOT = Path(__file__).parent.parent
FORMAT1, FORMAT2 = (ROOT / "tests" / "fixtures" / f"format{n}" for n in (1, 2))
QUICK = {"effort": 0.02, "export": False, "quiet": True, "report": False, "keep_examples": False}

_read_demo = functools.cache(read_demo)


def digits(classes, split="train", each=None, name="uci"):
    """Returns (images, labels) of the digits whose names are the letters of `classes`."""
    domain = _read_demo(name, split)
    rows = np.concatenate([np.flatnonzero(domain.labels == c)[:each] for c in classes])
    return domain.images[rows], domain.labels[rows]


def slanted(data):
    """The same digits in another domain: leaning, and in colour at another size."""
    images, labels = data
    pictures = (Image.fromarray(image[..., 0]).rotate(20).resize((40, 36)) for image in images)
    return (np.stack(list(pictures))[..., None] * [1, 0.9, 0.5]).astype(np.uint8), labels


def write_folder(folder, data, flat=False):
    for index, (image, label) in enumerate(zip(*data, strict=True)):
        path = Path(folder, "" if flat else str(label), f"{index:04}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze()).save(path)
    return folder


def weights(run, part="weights"):
    with np.load(Path(run, "model", f"{part}.npz")) as archive:
        return dict(archive)


def same_arrays(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def user_environment():
    """As a user has it: without the settings that this process's `start_tensorflow` made."""
    inherited = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    return inherited | {"PYTHONPATH": str(ROOT)}


def python(*arguments, check=True):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=user_environment(),
        capture_output=True,
        text=True,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def model_of(run):
    """With its memory, which `cidatf.load` leaves out."""
    return ModelFolder(run).model()


def rows_of(sheet):
    with Path(sheet).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def true_label(row):
    return Path(row["path"]).parent.name


def write_rows(name, rows, delimiter=","):
    """As a spreadsheet saves them."""
    Path(name).parent.mkdir(exist_ok=True)
    with Path(name).open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader(), writer.writerows(rows)
    return name
