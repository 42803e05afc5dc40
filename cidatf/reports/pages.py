"""The images and charts of self-contained HTML pages."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cidatf.data.domain import Domain
from cidatf.data.files import picture_of
from cidatf.model.heat_maps import heat_maps
from cidatf.model.predictor import Predictor
from cidatf.recipes import LARGEST_SMALL_IMAGE

_MOST_OPAQUE = 170


def embedded(image: Path | np.ndarray, side: int, heat: np.ndarray | None = None) -> str:
    """As a data URI, no larger than `side`. A `heat` map, in 0..1, is laid over it in red."""
    picture = picture_of(image, side)
    picture.thumbnail((side, side))
    picture = picture.convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    if heat is not None:
        mask = Image.fromarray(np.uint8(_MOST_OPAQUE * heat**2)).resize(
            picture.size, Image.Resampling.BILINEAR
        )
        on_white = Image.composite(Image.new("RGBA", picture.size, "red"), on_white, mask)
    # A small image is shown enlarged, and so would its artefacts be.
    quality = 95 if max(picture.size) <= LARGEST_SMALL_IMAGE < side else 75
    on_white.convert("RGB").save(encoded := io.BytesIO(), "JPEG", quality=quality)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def thumbnails(
    domain: Domain, rows: np.ndarray, side: int = 64, explainer: Predictor | None = None
) -> list[dict[str, str]]:
    pictures = domain.pictures[rows]
    maps = heat_maps(explainer, pictures) if explainer else [None] * len(rows)
    shown = zip(pictures, maps, domain.ids[rows], strict=True)
    return [{"uri": embedded(picture, side, heat), "name": name} for picture, heat, name in shown]


def line_chart(
    title: str,
    series: Mapping[str, Sequence[float]],
    first: str,
    last: str,
    is_linear: bool = False,
) -> dict[str, Any]:
    """Each series is spread over the whole width, and all share one vertical scale."""
    values = np.concatenate(list(series.values()))
    low, high = float(values.min()), float(values.max())
    scale: Callable[[Any], Any] = np.asarray
    if 0 < 20 * low < high and not is_linear:
        scale, title = np.log, f"{title} (log scale)"
    bottom, span = scale(low), scale(high) - scale(low) or 1
    places = {
        name: [*zip(np.linspace(1, 0, len(ys))[::-1], (scale(ys) - bottom) / span, strict=True)]
        for name, ys in series.items()
    }
    ends = {"low": low, "high": high, "first": first, "last": last}
    return {"title": title, "series": places, **ends}


def grid_chart(
    title: str, names: Sequence[str], values: np.ndarray, strengths: np.ndarray
) -> dict[str, Any]:
    """A square table shaded by `strengths` in 0..1. Zeros and NaN are left blank."""
    cells = [
        (row, column, strengths[row, column], f"{values[row, column]:.0f}")
        for row, column in np.argwhere(values > 0)
    ]
    return {"title": title, "names": list(names), "cells": cells}
