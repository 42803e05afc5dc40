"""Stand-ins for photos and a pretrained backbone: coloured stripes, and random filters."""

import colorsys
from pathlib import Path

import keras
import numpy as np
from PIL import Image

_MARKS = {"ok": 0, "spot": (90, -50, -50), "dent": -80, "stain": (-60, -60, 90)}


def textures(classes, each, style=0, seed=0):
    """A class is a hue and a direction of stripes. Each style is a domain with dimmer light."""
    rng = np.random.default_rng([style, seed])
    labels = np.repeat(list(classes), each)
    rows, columns = np.mgrid[:40, :48]
    images = []
    for label in labels:
        angle = label * 2.4 + rng.normal(0, 0.05)
        wave = np.sin(0.7 * (rows * np.cos(angle) + columns * np.sin(angle)) + rng.uniform(0, 7))
        colour = np.array(colorsys.hsv_to_rgb(label * 0.41 % 1, 0.9, 1 - 0.1 * style))
        images.append(
            110 + 100 * wave[..., None] * (2 * colour - 1) + rng.normal(0, 9, (40, 48, 3))
        )
    return np.clip(images, 0, 255).astype(np.uint8), labels


def mottled(data):
    """With blotches, since stripes of one phase would be near copies."""
    blotches = np.random.default_rng(0).normal(0, 12, (len(data[0]), 5, 6, 1))
    return np.clip(data[0] + blotches.repeat(8, 1).repeat(8, 2), 0, 255).astype(np.uint8), data[1]


def parts(kinds, each, seed=0):
    """Brushed plates. A "spot" is a small red mark, and a "dent" a dark one. Also their places."""
    rng, labels = np.random.default_rng(seed), np.repeat(kinds, each)
    grain = 25 * np.sin(np.arange(32) + rng.uniform(0, 7, (len(labels), 1)))
    images = 130 + grain[:, :, None, None] + rng.normal(0, 8, (len(labels), 32, 32, 3))
    places = rng.integers(5, 27, (len(labels), 2))
    for image, label, (row, column) in zip(images, labels, places, strict=True):
        image[row - 2 : row + 3, column - 2 : column + 3] += _MARKS[label]
    return np.clip(images, 0, 255).astype(np.uint8), labels, places


def write_textures(folder, images, labels):
    paths = [Path(folder, str(label), f"{index:03}.jpg") for index, label in enumerate(labels)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path, quality=95)
    return paths


def backbone(seed=0):
    filters = keras.initializers.GlorotUniform(seed)
    layers = [
        keras.Input((32, 32, 3)),
        keras.layers.Rescaling(1 / 50, -2.2),
        keras.layers.Conv2D(96, 5, 3, activation="relu", kernel_initializer=filters),
    ]
    return keras.Sequential(layers)
