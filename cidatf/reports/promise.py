"""A stored operating point's promise, in words. Imports no TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import Any

from cidatf.errors import warn
from cidatf.reports.shares import share_text

Stored = Mapping[str, Any]
# Each promised share, and the measured rate that is its complement.
_MISSES = {"recall": "escapes", "precision": "errors"}
RATE_NAMES = {
    "escapes": "escapes",
    "false_rejects": "false rejects",
    "errors": "wrong answers",
    "reviewed": "sent to a person",
}
_ASKS = "It sends doubtful images to a person."
REFUTED_TEXT = "It does not keep that promise on these images. `cidatf edit --test` sets it anew."


def promise_text(point: Stored) -> str:
    good, recall, precision = point["good"], point["recall"], point["precision"]
    if good is None:
        return f"At least {100 * precision:g}% of its answers are right. {_ASKS}"
    text = f"It passes most parts of the class {good!r}"
    text += f", and stops at least {100 * recall:g}% of the other parts." if recall else "."
    if precision:
        text += f" At least {100 * precision:g}% of the parts that it rejects are defects. {_ASKS}"
    return text


def is_refuted(scores: Stored) -> bool:
    """Whether the whole interval of a measured rate lies beyond what was promised."""
    return any(
        scores[share] and scores.get(rate) and scores[rate][1] > 1 - scores[share]
        for share, rate in _MISSES.items()
    )


def warn_if_weaker(earlier: Sequence[Stored], later: Sequence[Stored]) -> None:
    """Of the lineages of a model that has left service, and of the one that took its place."""
    before, after = (steps[-1].get("point") if steps else None for steps in (earlier, later))
    if before and (not after or any((after[n] or 0) < (before[n] or 0) for n in _MISSES)):
        now = promise_text(after) if after else "It gives no decisions."
        warn(f"the model in service promises less now. {now} Before: {promise_text(before)}")


def rate_cells(row: Stored) -> dict[str, str]:
    rates = {name: row[key] or [None] for key, name in RATE_NAMES.items() if key in row}
    return {name: share_text(rate[0], rate[1:]) for name, rate in rates.items()}


def point_lines(point: Stored | None) -> list[str]:
    if not point:
        return []
    measured = ", ".join(f"{name} {cell}" for name, cell in rate_cells(point).items())
    return [
        f"Decides  {promise_text(point)}",
        *[f"         On the test: {measured}."] * bool(measured),
        *[f"         {REFUTED_TEXT}"] * is_refuted(point),
    ]
