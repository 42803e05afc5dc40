"""Small images in any light."""

import json
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import cidatf
from cidatf.data import contrast, invariances
from tests.support import QUICK, digits

RNG = np.random.default_rng(0)
LABELS = np.arange(120) % 2


def bars(labels, light):
    """A class is the direction of a faint bar, in light that varies."""
    images = 100 + RNG.normal(0, 3, (len(labels), 16, 16, 1))
    images[labels == 0, 6:10] += 9
    images[labels == 1, :, 6:10] += 9
    return (images * np.reshape(light, (-1, 1, 1, 1))).clip(1, 254).astype(np.uint8)


SIGNS = bars(LABELS, RNG.uniform(0.3, 2, 120))


def test_the_formula_against_scipy():
    def blurred(plane):
        sums = (gaussian_filter(p, 4, mode="constant", truncate=9) for p in (plane, plane * 0 + 1))
        return np.divide(*sums)

    logs = np.log(SIGNS[0, ..., 0] + 4.0)
    detail = logs - blurred(logs)
    deviation = np.sqrt(blurred(detail**2))
    expected = 128 + 56 * detail / (deviation + 0.3 * deviation.mean() + 1e-3)
    np.testing.assert_allclose(contrast.normalised(SIGNS[:1])[0, ..., 0], expected, atol=0.6)


def test_the_source_decides():
    assert invariances.ignores_light(SIGNS, LABELS)
    assert not invariances.ignores_light(bars(LABELS * 0, 1 + LABELS), LABELS)
    images, labels = digits("01")
    assert not invariances.ignores_light(images, labels.astype(int))


def test_polarity_and_colour_are_ignored_unless_they_are_the_class():
    coloured = np.repeat(SIGNS, 3, axis=3)
    assert invariances.free_augmentations(coloured, LABELS) == ("invert", "grey")
    alike, is_second = (
        np.repeat(bars(LABELS * 0, [1] * 120), 3, axis=3),
        LABELS[:, None, None, None],
    )
    assert invariances.free_augmentations(np.where(is_second, 255 - alike, alike), LABELS) == (
        "grey",
    )
    tinted = (alike * np.where(is_second, [1.2, 1, 0.8], [0.8, 1, 1.2])).astype(np.uint8)
    assert "grey" not in invariances.free_augmentations(tinted, LABELS)


def test_a_model_normalises_alike_in_training_and_in_service():
    run = cidatf.train((SIGNS, LABELS), "run", **QUICK | {"effort": 0.2})
    manifest = json.loads(Path("run/model/manifest.json").read_text())
    assert manifest["local_contrast"]
    dark = bars(LABELS, [0.15] * 120)
    answer = cidatf.predict(run, dark)
    assert answer.labels == [str(label) for label in LABELS]
    served = cidatf.load(run).predict(dark).probabilities
    np.testing.assert_allclose(served, answer.probabilities, atol=0.01)
