"""The backbone that photos get unasked. It is downloaded on first use."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import cidatf
from tests.support import ROOT, python

pytestmark = pytest.mark.slow


def shapes(kinds, each, outlined):
    """Large drawings in random colours and places, whose class only their form gives away."""
    rng = np.random.default_rng(len(kinds))
    pictures = []
    for kind in np.repeat(kinds, each):
        pictures.append(Image.new("RGB", (160, 120), "ivory" if outlined else "white"))
        colour, place = tuple(rng.integers(160, size=3)), (*rng.integers(50, 70, size=2).tolist(),)
        paint = {"outline": colour, "width": 6} if outlined else {"fill": colour}
        sides = {"triangle": 3, "square": 4, "disc": 40}[kind]
        ImageDraw.Draw(pictures[-1]).regular_polygon(
            (place, int(rng.integers(35, 48))), sides, **paint
        )
    return pictures, np.repeat(kinds, each)


def test_photos_are_trained_upgraded_and_served_with_no_flag():
    source = shapes(["square", "triangle"], 10, outlined=False)
    base = cidatf.train(source, "base", quiet=True, export=False)
    manifest = json.loads((base.output_dir / "model" / "manifest.json").read_text())
    assert manifest["backbone"]["name"] == "siglip" and base.verdict == "ok"
    pictures, labels = shapes(["disc", "square", "triangle"], 10, outlined=True)
    data = {"target": pictures, "descriptions": {"disc": "circle"}, "test": (pictures, labels)}
    run = cidatf.upgrade(base, output_dir="run", quiet=True, **data)
    assert run.metrics["test"]["after"]["all"] > 0.85
    stored = sum(file.stat().st_size for file in Path(run.metrics["export"]).rglob("*"))
    assert stored < 400e6, "the vision tower's 93 million weights once, and no text tower"
    files = [f"{index}.png" for index in range(3)]
    for picture, file in zip(pictures[::10], files, strict=True):
        picture.save(file)
    served = python(ROOT / "tests" / "serving_client.py", run.metrics["export"], *files)
    expected = cidatf.predict(run, files).probabilities
    np.testing.assert_allclose(json.loads(served.stdout)["probabilities"], expected, atol=5e-3)
    np.testing.assert_allclose(
        cidatf.load(run).predict(files[0]).probabilities, expected[:1], atol=5e-3
    )
