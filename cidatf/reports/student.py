"""The table that sets a student beside its teacher."""

from collections.abc import Callable, Mapping
from typing import Any

from cidatf.results import IN_SERVICE

_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "megabytes": ("size", "{:,.1f} MB".format),
    "images_a_second": ("images a second", "{:,.1f}".format),
    "agreement": ("agreement", "{:.1%}".format),
    "test": ("on --test", "{:.1%}".format),
}


def student_lines(metrics: Mapping[str, Any]) -> list[str]:
    if "student" not in metrics:
        return []
    columns = {name: column for name, column in _COLUMNS.items() if name in metrics["student"]}
    rows = [["", *(title for title, _ in columns.values())]]
    for role in ("teacher", "student"):
        rows.append([role, *(text(metrics[role][name]) for name, (_, text) in columns.items())])
    lines = [f"{name:<8}" + "".join(f"{c:>17}" for c in cells) for name, *cells in rows]
    if (needed := metrics["student"].get("images_needed", 0)) is None:
        lines.append("More images alone would not bring it within --margin. Labels might.")
    elif needed and metrics["service"]["status"] != IN_SERVICE:
        lines.append(f"To pass with no labels, it would need roughly {needed:,} more --images.")
    return [*lines, ""]
