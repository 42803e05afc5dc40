"""Accuracies as the commands print them: each with its count and its interval."""

from collections.abc import Mapping, Sequence
from typing import Any

from cidatf.checks.estimates import wilson
from cidatf.reports.shares import share_text

_CELL = 17
_GROUPS = {
    "all": "all classes (ALL)",
    "shared": "known classes",
    "private": "new classes (PRIV)",
    "all_class_mean": "ALL, mean over classes",
    "private_class_mean": "PRIV, mean over classes",
}


def evaluation_text(scores: Mapping[str, Any]) -> str:
    lines = [*_table(scores), "", "In brackets: 90% intervals."]
    lines.append(f"Confidence is off by {scores['calibration_error']:.1%} on average.")
    lines.append(f"Flagged as unknown: {scores['false_alarms']:.1%} of these images.")
    if others := scores["images_of_other_classes"]:
        flagged = scores["others_flagged"]
        lines.append(
            f"Not in the table: {others:,} images of other classes, {flagged:.1%} flagged."
        )
    if learnt := len(scores["shots_among_images"]):
        lines.append(f"Not scored: {learnt:,} images that were trained on with their labels.")
    if audit := scores["audit"]:
        accuracy = share_text(audit["accuracy"], audit["interval"])
        lines += [
            "",
            f"Accuracy on all {audit['images']:,} images that were drawn from: {accuracy}",
        ]
        lines += [
            "Classes that the model lacks count as errors there, and junk is left out."
        ] * bool(others)
        if blanks := audit["blanks"]:
            lines.append(
                f"{blanks:,} of the drawn images have no label. If those are the hard ones, the "
                "truth is near the interval's low end, which counts them as errors."
            )
    if against := scores["against"]:
        low, high = (100 * end for end in against["difference_interval"])
        lines += [
            "",
            f"This model: {share_text(against['own_accuracy'], against['own_interval'])}. "
            f"{against['model']}: {share_text(against['accuracy'], against['interval'])}.",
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
        cells = [share_text(values[kind], ends[kind]) for values, ends in scored for kind in kinds]
        lines.append(row(name, f"{own['images']:,}", cells))
    totals = [
        cell for model in models for cell in ("", share_text(model["accuracy"], model["interval"]))
    ]
    return [*lines, row("accuracy", f"{scores['images']:,}", totals)]


def upgrade_lines(metrics: Mapping[str, Any], upgraded: bool) -> list[str]:
    moments = ("before", "after") if upgraded else ("after",)
    lines = [f"Method   {metrics['method']}"] * (metrics["method"] != "cida")

    def row(name: str, count: object, cells: Sequence[str]) -> str:
        return f"{name:<32}{count:>7}" + "".join(f"{cell:>{_CELL}}" for cell in cells)

    rows = []
    if test := metrics.get("test"):
        for group, name in _GROUPS.items():
            if count := test["after"].get("counts", {}).get(group):
                cells = [share_text(test[m][group], test[m]["intervals"][group]) for m in moments]
                rows.append(row(f"  {name}", f"{count:,}", cells))
        if others := test["images_of_other_classes"]:
            rows.append(f"  not scored: {others:,} images of classes that the model lacks")
    if count := (kept := metrics.get("source_test", {})).get("images"):
        cells = [share_text(kept[moment], kept["intervals"][moment]) for moment in moments]
        rows.append(row("  --source_test", f"{count:,}", cells))
    title = row("Accuracy (90% interval)", "images", moments if upgraded else ())
    return [*lines, title, *rows, ""] if rows else lines


def sequence_lines(metrics: Mapping[str, Any]) -> list[str]:
    def row(name: str, values: Sequence[float | None], form: str = ".3f") -> str:
        return f"{name:>10}" + "".join(
            f"{'-' if v is None else format(v, form):>7}" for v in values
        )

    lines, method = [], metrics["method"]
    roles = list(metrics.get("test", ()))[: 2 if method in ("f2l", "supervised_generalist") else 1]
    for role in roles:
        scores = dict(metrics["test"][role])
        matrix, counts = scores.pop("matrix"), metrics.get("test_images", ())
        lines.append(f"Accuracy of {method} {role}" if roles[1:] else f"Accuracy of {method}")
        lines.append(f"{'on':>10}" + "".join(f"{f'D{j}':>7}" for j in range(len(matrix))))
        lines += [row(f"after D{i}", values) for i, values in enumerate(matrix)]
        lines.append(row("images", [count or None for count in counts], ","))
        lines.append(row("± at 90%", [*map(_widest_margin, zip(*matrix, strict=True), counts)]))
        lines += ["  " + "  ".join(f"{n} {row('', [v]).strip()}" for n, v in scores.items()), ""]
    if stopped := metrics.get("stopped_at"):
        lines.append(f"Stopped at domain {stopped}. The model is that of domain {stopped - 1}.")
    return lines


def _widest_margin(shares: Sequence[float | None], count: int) -> float | None:
    known = [share for share in shares if share is not None and count]
    return max((abs(end - s) for s in known for end in wilson(s, count).interval), default=None)
