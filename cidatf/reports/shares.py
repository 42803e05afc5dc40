"""A measured share, as every table and message shows it."""

from collections.abc import Sequence


def share_text(value: float | None, interval: Sequence[float] | None) -> str:
    if value is None or interval is None:
        return "-"
    return f"{value:.1%} ({100 * interval[0]:.0f}-{100 * interval[1]:.0f})"
