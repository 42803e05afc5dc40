"""Where a model stands at the gate, on the terminal and in its report. Imports no TensorFlow."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from cidatf.model.manifest import METRICS, REPORT
from cidatf.reports.templating import render
from cidatf.storage.atomic import write_json, write_text

_SECTION = re.compile(r'<section id="verdict".*?</section>', re.DOTALL)
_ACCURACY = re.compile(r"<th>Accuracy</th><td>(.*?)</td>", re.DOTALL)


def claim_lines(table: Sequence[Mapping[str, Any]]) -> list[str]:
    if not table:
        return []
    lines = [f"Claims   {'':8}{'differ on':>16}{'won-lost':>10}{'labels needed':>15}"]
    for row in table:
        differing, score = f"{row['differing']:,} of {row['images']:,}", "{wins}-{losses}"
        counts = f"{differing:>16}{score.format(**row):>10}{row['labels_needed'] or '':>15}"
        lines.append(f"         {row['status']:8}{counts}  {row['claim']}")
    return lines


def restate(run: Path, metrics: Mapping[str, Any], step: str | None) -> None:
    """Writes a run's metrics, and the top of its report anew. `step` is the next command."""
    write_json(run / METRICS, metrics)
    if (file := run / REPORT).is_file():
        old = file.read_text(encoding="utf-8")
        accuracy = Markup(found[1]) if (found := _ACCURACY.search(old)) else "Not known."
        told = {name: metrics[name] for name in ("verdict", "service")}
        warnings = metrics.get("warnings", ())
        section = render("standing", **told, accuracy=accuracy, next=step, warnings=warnings)
        write_text(file, _SECTION.sub(lambda _: section, old, count=1))
