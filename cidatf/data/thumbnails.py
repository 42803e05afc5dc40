"""What is left of an image when it is saved anew or resized: a thumbnail, and a hash of that."""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.fft import dctn

from cidatf.data.files import picture_of
from cidatf.recipes import COPIES


def thumbnails(pictures: np.ndarray) -> np.ndarray:
    """(N, side, side, 3) of paths or pixels."""

    def of(image: Path | np.ndarray) -> np.ndarray:
        if not isinstance(image, Path):
            return _small(image)
        stat = image.stat()
        return _of_file(image.absolute(), (stat.st_ino, stat.st_size, stat.st_mtime_ns))

    with ThreadPoolExecutor(4) as pool:
        return np.array([*pool.map(of, pictures)]).reshape(-1, COPIES.side, COPIES.side, 3)


@functools.lru_cache(COPIES.most_tested)
def _of_file(file: Path, version: object) -> np.ndarray:
    """A run asks about its test many times."""
    return _small(file)


def _small(image: Path | np.ndarray) -> np.ndarray:
    # A JPEG that is decoded much smaller gains a margin, which a PNG of it lacks.
    size = COPIES.side, COPIES.side
    small = picture_of(image, 16 * COPIES.side).convert("RGB").resize(size, Image.Resampling.BOX)
    return np.asarray(small)


def telling_hashes(pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the files that their perceptual hash tells from the others, and those hashes.

    Under a fixed camera different parts have much the same hash, which then says nothing.
    """
    is_searched = len(pictures) <= COPIES.most_tested
    rows = np.flatnonzero([is_searched and isinstance(each, Path) for each in pictures])
    waves = dctn(thumbnails(pictures[rows]).mean(axis=3), axes=(1, 2))[:, 1:9, 1:9]
    hashes = np.packbits(waves.reshape(-1, 64) > 0).view("<u8")
    is_telling = within(hashes, hashes, COPIES.bits_of_lookalikes) <= COPIES.neighbours
    return rows[is_telling], hashes[is_telling]


def within(hashes: np.ndarray, others: np.ndarray, bits: int) -> np.ndarray:
    """For each hash: how many of the others differ from it in so many bits at most."""
    return np.array([np.sum(np.bitwise_count(others ^ each) <= bits) for each in hashes], int)
