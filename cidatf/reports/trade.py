"""An operating point in words, and the whole trade between escapes, false rejects and reviews."""

from typing import Any

import numpy as np

from cidatf.checks.promises import NEVER, Trial, without_needless_escapes
from cidatf.model.operating_point import OperatingPoint, Promise
from cidatf.reports.promise import RATE_NAMES, point_lines, rate_cells
from cidatf.reports.templating import render

TITLE = "What each threshold costs"
_ESCAPES = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
_ANSWERED = (0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 1)
_CURVE = 60
_PLOT_ROWS, _PLOT_COLUMNS = 10, 50

Row = dict[str, Any]


def point_scores(point: OperatingPoint, trial: Trial | None) -> Row:
    """Each rate is [value, low, high], or None where there is no image to measure it on."""
    rates = trial.rates(point) if trial else {}
    return point.to_dict() | {name: rate and [*rate] for name, rate in rates.items()}


def trade(trial: Trial, promise: Promise, point: OperatingPoint | None) -> dict[str, list[Row]]:
    """A few thresholds for the table, and many for the plot. The point's review band stays."""
    suspicion, is_good = trial.suspicion(promise), trial.truth == promise.good
    limits = np.quantile(suspicion, _ANSWERED, method="higher") + 1e-6
    if promise.good is not None and not is_good.all():
        defects = np.quantile(suspicion[~is_good], _ESCAPES, method="lower")
        limits = np.array([without_needless_escapes(each, suspicion, is_good) for each in defects])
    least = (
        NEVER if promise.good is None else point.reject_from if point and promise.precision else 0
    )

    def rows(limits: np.ndarray) -> list[Row]:
        limits = limits.clip(max=trial.ceiling if promise.good else NEVER)
        points = (OperatingPoint(promise, n, max(n, least)) for n in np.unique(limits).tolist())
        return [point_scores(each, trial) for each in points]

    return {"table": rows(limits), "curve": rows(np.quantile(suspicion, np.linspace(0, 1, _CURVE)))}


def _plotted(scores: Row) -> tuple[list[str], list[list[float]], list[float] | None]:
    """The names of both axes, the curve, and the point."""
    first = scores["trade"]["curve"][0]
    keys = ["reviewed", "errors"] if first["good"] is None else ["false_rejects", "escapes"]
    if first["good"] is not None and first["precision"] and scores["point"]:
        keys[0] = "reviewed"
    rows = [*scores["trade"]["curve"], *filter(None, [scores["point"]])]
    places = [[row[key][0] for key in keys] for row in rows if all(map(row.get, keys))]
    return (
        [RATE_NAMES[key] for key in keys],
        places,
        places.pop() if places and scores["point"] else None,
    )


def _table(scores: Row) -> list[tuple[bool, str, dict[str, str]]]:
    rows = [*scores["trade"]["table"], *filter(None, [scores["point"]])]
    by_limit = {row["pass_below"]: row for row in rows}
    return [
        (row is scores["point"], f"{n:.4g}", rate_cells(row)) for n, row in sorted(by_limit.items())
    ]


def trade_text(scores: Row) -> str:
    table, (axes, curve, chosen) = _table(scores), _plotted(scores)
    rows = [("", "threshold", [*table[0][2]])]
    rows += [("o" * is_chosen, limit, [*cells.values()]) for is_chosen, limit, cells in table]
    lines = [
        f"{mark:<2}{limit:>10}" + "".join(f"{c:>19}" for c in cells) for mark, limit, cells in rows
    ]
    if curve:
        top = max(y for _, y in [*curve, chosen or curve[0]]) or 1
        grid = np.full((_PLOT_ROWS + 1, _PLOT_COLUMNS + 1), " ")
        for (x, y), mark in [
            *((place, ".") for place in curve),
            *([(chosen, "o")] if chosen else []),
        ]:
            grid[round((1 - y / top) * _PLOT_ROWS), round(x * _PLOT_COLUMNS)] = mark
        ticks = {0: f"{top:.0%}", _PLOT_ROWS: "0%"}
        lines += ["", axes[1]]
        lines += [f"{ticks.get(n, ''):>5} |{''.join(row)}".rstrip() for n, row in enumerate(grid)]
        lines.append(f"{'':>7}0%{axes[0]:^{_PLOT_COLUMNS - 5}}100%")
    lines += ["", *point_lines(scores["point"])]
    return "\n".join(lines + [f"No promise: {scores['shortfall']}."] * bool(scores["shortfall"]))


def trade_page(scores: Row) -> str:
    axes, curve, chosen = _plotted(scores)
    top = max((y for _, y in [*curve, *filter(None, [chosen])]), default=0) or 1
    if point := scores["point"]:
        said = [line.removeprefix("Decides").strip() for line in point_lines(point)]
    else:
        said = [f"No promise: {scores['shortfall']}."]
    plot = {"axes": axes, "curve": curve, "chosen": chosen, "top": top}
    return render(
        "trade", title=TITLE, said=said, is_marked=bool(point), table=_table(scores), **plot
    )
