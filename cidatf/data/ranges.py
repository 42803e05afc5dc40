"""Which values are black and white, for pixels that are not 8-bit."""

import dataclasses
import math
import re

import numpy as np

from cidatf.errors import InputError, warn

# Resized images overshoot their range a little.
_MARGIN = 0.01
# So many images show their own range, which a few dark or bright ones do not.
FEWEST_TO_SHOW_A_RANGE = 20
# Above every 14-bit value.
LEAST_16_BIT_PEAK = 2**14
_CHUNK_VALUES = 8_000_000
_ASK = "say which values are black and white, as in --pixel_range=0..4095"


@dataclasses.dataclass(frozen=True)
class PixelRange:
    """`stated` means that a user gave it. It then holds for all values, which are clipped."""

    low: float
    high: float
    stated: bool = False

    @classmethod
    def parse(cls, text: str) -> "PixelRange":
        number = r"\s*([+-]?\d+(?:\.\d+)?(?:e[+-]?\d+)?)\s*"
        match = re.fullmatch(rf"{number}\.\.{number}", text)
        if not match or not -math.inf < float(match[1]) < float(match[2]) < math.inf:
            raise InputError(f"--pixel_range takes BLACK..WHITE, as in 0..4095, got {text!r}")
        return cls(float(match[1]), float(match[2]), stated=True)

    def __str__(self) -> str:
        return f"{self.low:g}..{self.high:g}"

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value that it takes."""
        if self.stated:
            return -math.inf, math.inf
        return self.low - _MARGIN * min(self.high, 255), self.high * (1 + _MARGIN)

    def holds(self, low: float, high: float) -> bool:
        return self.bounds[0] <= low and high <= self.bounds[1]

    @property
    def darkest(self) -> float:
        """The value up to which all are black, or one step above."""
        return self.low + (self.high - self.low) / 255 * 1.01

    def blackens(self, low: float, high: float) -> bool:
        """Whether values that differ would all be black."""
        return not self.stated and low < high <= self.darkest

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        pixels = np.empty(values.shape, np.uint8)
        step = max(1, _CHUNK_VALUES // max(1, values[0].size))
        for start in range(0, len(values), step):
            part = values[start : start + step].astype(np.float32) - self.low
            pixels[start : start + step] = np.rint(part * (255 / (self.high - self.low))).clip(
                0, 255
            )
        return pixels


UNIT, BYTES, WORDS = PixelRange(0, 1), PixelRange(0, 255), PixelRange(0, 65535)
_OF_ARRAYS = (UNIT, PixelRange(-1, 1), BYTES)
_OF_SENSORS = tuple(PixelRange(0, 2**bits - 1) for bits in (10, 12, 14, 16))


def extremes(values: np.ndarray) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    if not math.isfinite(high - low):
        raise InputError("expected pixels in a range of numbers, but some are NaN or infinite")
    return low, high


def _narrowest(candidates: tuple[PixelRange, ...], low: float, high: float) -> PixelRange | None:
    return next((each for each in candidates if each.holds(low, high)), None)


def _ambiguous(low: float, high: float, settled: PixelRange | None) -> InputError:
    beside = f", outside the model's {settled}" if settled else ""
    return InputError(f"its values run from {low:g} to {high:g}{beside}: {_ASK}")


def settle(low: float, high: float) -> PixelRange:
    """The range of a whole set of images to train on."""
    if found := _narrowest(_OF_ARRAYS + _OF_SENSORS, low, high):
        return found
    raise _ambiguous(low, high, None)


def of_file(values: np.ndarray, settled: PixelRange | None) -> PixelRange:
    """The model's range if one image fits it, else one that its type and values make evident."""
    low, high = extremes(values)
    evident = UNIT if values.dtype.kind == "f" else WORDS
    is_evident = evident.holds(low, high) and (evident == UNIT or not 0 < high < LEAST_16_BIT_PEAK)
    if settled and settled.holds(low, high) and not (is_evident and settled.blackens(low, high)):
        return settled
    if is_evident:
        return evident
    raise _ambiguous(low, high, settled)


def of_arrays(
    lows: np.ndarray, highs: np.ndarray, settled: PixelRange | None, whole: bool
) -> PixelRange:
    """For images with these extremes. None of them reads otherwise alone without a word.

    A `whole` set shows its own range, since data sets come in 0..1, -1..1 and 0..255 alike.
    """
    low, high = extremes(np.concatenate([lows, highs]))
    own = _narrowest(_OF_ARRAYS, low, high)
    if settled and settled.holds(low, high):
        shows_its_own = whole and settled in _OF_ARRAYS
        is_black = settled.blackens(low, high)
        if own and not settled.stated and (shows_its_own or (is_black and len(lows) > 1)):
            return own
        if is_black and own not in (None, BYTES):
            raise _ambiguous(low, high, settled)
        if is_black:
            warn(f"values of {low:g} to {high:g} are black in the model's range of {settled}")
        return settled
    if whole:
        return own or settle(low, high)
    if own is None:
        if WORDS.holds(low, high) and (highs >= LEAST_16_BIT_PEAK).all():
            return WORDS
        raise _ambiguous(low, high, settled)
    candidates = (settled, *_OF_ARRAYS) if settled else _OF_ARRAYS
    for index, ends in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
        alone = _narrowest(candidates, *ends)
        assert alone is not None
        if alone != own and not (ends == (0, 0) and alone.low == own.low):
            raise InputError(f"the values are in {own}, but image {index} alone in {alone}: {_ASK}")
    return own
