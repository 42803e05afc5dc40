"""Matplotlib, which is an extra. Without it, tables are written and plots are not."""

import importlib.util
from typing import Any

from cidatf.errors import warn


def can_plot() -> bool:
    if not (found := importlib.util.find_spec("matplotlib")):
        warn("plots need an extra: pip install 'cidatf[plots]'")
    return bool(found)


def new_figure(*size: Any, **options: Any) -> Any:
    from matplotlib.figure import Figure

    return Figure(*size, **options)
