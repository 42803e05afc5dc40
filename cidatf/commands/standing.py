"""Records where a run's model stands at the gate, and says so with the command that comes next."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cidatf.checks.decision import Decision
from cidatf.checks.tally import REFUTED
from cidatf.commands.judging import Judgement
from cidatf.commands.opening import Opened
from cidatf.commands.sheet_folder import SheetFolder
from cidatf.config.values import PathLike
from cidatf.model.folder import ModelFolder
from cidatf.model.lineage import Lineage
from cidatf.model.manifest import METRICS
from cidatf.reports.commands import command, drift_command
from cidatf.reports.standing import restate
from cidatf.results import HELD, IN_SERVICE
from cidatf.service.folder import MAIN, ServingFolder
from cidatf.service.gate import Admission
from cidatf.service.requirements import owed_point
from cidatf.storage.atomic import read_record, relative

Metrics = dict[str, Any]


def with_admission(
    metrics: Metrics, run: Path, folder: ServingFolder, admission: Admission
) -> Metrics:
    """A run's metrics, once its model has been at the gate."""
    service = metrics.get("service", {}) | {
        "status": HELD if admission.objections else IN_SERVICE,
        "folder": relative(folder.path, run),
        "reasons": list(admission.objections),
        "forced": admission.is_forced,
    }
    paths = {role: str(path) for role, path in admission.exports.items()}
    if MAIN in paths:
        return metrics | {"service": service, "export": paths[MAIN]}
    later = {"exports": [*metrics.get("exports", ()), paths]} if paths else {}
    return metrics | {"service": service} | later


def record_admission(
    model: Opened,
    folder: ServingFolder,
    admission: Admission,
    judged: Judgement,
    said: Sequence[str],
    **more: Any,
) -> None:
    """In the metrics and the report of the model's run, if it still lies in one."""
    if not (run := model.own_run) or "fingerprint" not in (metrics := read_record(run / METRICS)):
        return
    service = {**metrics.get("service", {}), "key": model.folder.lineage.key, **more}
    service["way_out"] = [line for line in said if line.startswith(("Next", "Compare"))]
    if judged.decision.tested or not admission.objections:
        service["claims"] = judged.decision.table() or service.get("claims", [])
        checks = metrics["verdict"]["checks"] | judged.verdict["checks"]
        metrics["verdict"] = judged.verdict | {"checks": checks}
    metrics = with_admission(metrics | {"service": service}, run, folder, admission)
    # A run may be read-only. The serving folder's history is the record that counts.
    with contextlib.suppress(OSError):
        restate(
            run, metrics, next_step(said) if admission.objections else drift_command(folder.path)
        )


def next_step(lines: Sequence[str]) -> str | None:
    return next((s.removeprefix("Next").strip() for s in lines if s.startswith("Next ")), None)


def promote_command(run: PathLike, folder: ServingFolder, lineage: Lineage, **flags: str) -> str:
    is_usual = folder.path.resolve() == ServingFolder.of(None, lineage).path.resolve()
    return command("promote", model=run, **flags, export_dir=None if is_usual else folder.path)


def way_out(
    run: Path,
    folder: ServingFolder,
    model: ModelFolder,
    decision: Decision,
    sheet: Mapping[str, Any],
    labels: PathLike | None = None,
) -> list[str]:
    """What lets a held model in, or teaches a better one. `labels` are those just given."""
    promotion = functools.partial(promote_command, run, folder, model.lineage)
    if owed_point(folder, model.lineage):
        flags = {"test": "LABELED_IMAGES", "output_dir": "NEW_RUN"}
        return [f"Next     {command('edit', model=run, **flags, export_dir=folder.path)}"]
    if not decision.tested:
        return [
            f"Next     {command('evaluate', model=run, test='LABELED_IMAGES')}",
            f"         If it will do: {promotion()} --force",
        ]
    is_used_up = labels and Path(labels).is_file() and not decision.labels_needed
    if decision.status == REFUTED or is_used_up:
        start = folder.path if folder.in_service() else "PARENT"
        again = command("cida", model=start, target="IMAGES", shots=labels or "LABELS")
        if model.lineage.last["method"] == "distill":
            again = command("distill", model=run, images="MORE_IMAGES", export_dir=folder.path)
        return [f"Next     {again} --output_dir=NEW_RUN"]
    if not sheet or not decision.labels_needed:
        return [
            f"Next     {promotion(labels='LABELED_IMAGES')}",
            "         With --images=UNLABELED in place of --labels, it makes a page to label.",
        ]
    output = SheetFolder.of_comparison(run)
    return [
        f"Compare  Label {output.page} until it says that it is enough. Its Save button puts",
        f"         {output.sheet.name} in your downloads. Or fill in {output.sheet} from the top.",
        f"Next     {promotion(labels=output.sheet.name)}",
    ]
