"""What `evaluate` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

_CELL = 17


def _share(value: float | None, interval: Sequence[float] | None) -> str:
    if value is None or interval is None:
        return "-"
    return f"{value:.1%} ({100 * interval[0]:.0f}-{100 * interval[1]:.0f})"


def evaluation_text(scores: Mapping[str, Any]) -> str:
    lines = [*_table(scores), "", "In brackets: 90% intervals."]
    lines.append(f"Confidence is off by {scores['calibration_error']:.1%} on average.")
    lines.append(f"Flagged as unknown: {scores['false_alarms']:.1%} of these images.")
    if others := scores["images_of_other_classes"]:
        flagged = scores["others_flagged"]
        lines.append(
            f"Not in the table: {others:,} images of other classes, {flagged:.1%} flagged."
        )
    if audit := scores["audit"]:
        accuracy = _share(audit["accuracy"], audit["interval"])
        lines += ["", f"Accuracy on the whole folder of {audit['images']:,} images: {accuracy}"]
        lines += [
            "Classes that the model lacks count as errors there, and junk is left out."
        ] * bool(others)
    if against := scores["against"]:
        low, high = (100 * end for end in against["difference_interval"])
        lines += [
            "",
            f"This model: {_share(against['own_accuracy'], against['own_interval'])}. "
            f"{against['model']}: {_share(against['accuracy'], against['interval'])}.",
            f"The difference is {100 * against['difference']:+.1f} points "
            f"({low:+.1f} to {high:+.1f}). Verdict: {against['verdict']}.",
        ]
        if against["verdict"] == "undecided":
            lines.append("More labels may decide it: `cidatf review --audit --against` picks them.")
    return "\n".join(lines)


def _table(scores: Mapping[str, Any]) -> list[str]:
    models = [scores[name] for name in ("model", "parent") if scores[name]]
    classes, kinds = scores["model"]["classes"], ("precision", "recall")
    width = max(map(len, [*classes, "accuracy"]))

    def row(name: str, count: str, cells: Sequence[str]) -> str:
        return f"{name:<{width}}{count:>8}" + "".join(f"{cell:>{_CELL}}" for cell in cells)

    lines = [
        row("", "", ["", "this model", "", "its parent"][: 2 * len(models)]),
        row("class", "images", kinds * len(models)),
    ]
    for name, own in classes.items():
        scored = ((model["classes"][name], model["class_intervals"][name]) for model in models)
        cells = [_share(values[kind], ends[kind]) for values, ends in scored for kind in kinds]
        lines.append(row(name, f"{own['images']:,}", cells))
    totals = [
        cell for model in models for cell in ("", _share(model["accuracy"], model["interval"]))
    ]
    return [*lines, row("accuracy", f"{scores['images']:,}", totals)]
