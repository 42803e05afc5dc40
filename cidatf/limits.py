"""The largest inputs that are taken. docs/reference.md states them."""

from cidatf.errors import InputError

MOST_PIXELS = 64_000_000
MOST_IMAGES = 2_000_000
MOST_CLASSES = 5_000
MOST_DESCRIPTIONS = 20_000
MOST_REVIEWED = 2_000
MOST_EXPLAINED = 2_000
MOST_CHECKED = 50_000
MOST_BATCHES = 400
MOST_ARRAY_BYTES = 8_000_000_000
MOST_TEXT_BYTES = 250_000_000
LONGEST_LINE = 100_000


def require_within(subject: str, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise InputError(f"{subject} has {amount:,} {unit}, and the limit is {limit:,}")
