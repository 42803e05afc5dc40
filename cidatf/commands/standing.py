"""Records where a run's model stands at the gate, and says so with the command that comes next."""

import contextlib
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cidatf.checks.disagreement import Census
from cidatf.checks.paired import is_clear
from cidatf.commands.opening import Opened
from cidatf.commands.run_folder import REPORT
from cidatf.commands.sheet_folder import SheetFolder
from cidatf.config.values import PathLike
from cidatf.model.folder import ModelFolder
from cidatf.model.lineage import Lineage
from cidatf.model.manifest import METRICS
from cidatf.reports.commands import command
from cidatf.reports.pages import restate
from cidatf.results import HELD, IN_SERVICE
from cidatf.service.folder import MAIN, ServingFolder
from cidatf.service.gate import Decision, owed_point
from cidatf.storage.atomic import read_record, relative, write_json

Metrics = dict[str, Any]


def with_decision(
    metrics: Metrics, run: Path, folder: ServingFolder, decision: Decision
) -> Metrics:
    """A run's metrics, once its model has been at the gate."""
    service = metrics.get("service", {}) | {
        "status": HELD if decision.objections else IN_SERVICE,
        "folder": relative(folder.path, run),
        "reasons": list(decision.objections),
    }
    paths = {role: str(path) for role, path in decision.exports.items()}
    if MAIN in paths:
        return metrics | {"service": service, "export": paths[MAIN]}
    later = {"exports": [*metrics.get("exports", ()), paths]} if paths else {}
    return metrics | {"service": service} | later


def record_decision(model: Opened, folder: ServingFolder, decision: Decision, **more: Any) -> None:
    """In the metrics of the model's run, if it still lies in one."""
    if model.version is None and "fingerprint" in (metrics := read_record(model.run / METRICS)):
        service = {**model.service, "key": model.folder.lineage.key, **more}
        metrics = with_decision(metrics | {"service": service}, model.run, folder, decision)
        # A run may be read-only. The serving folder's history is the record that counts.
        with contextlib.suppress(OSError):
            write_json(model.run / METRICS, metrics)
            restate_report(model.run, folder, metrics)


def restate_report(run: Path, folder: ServingFolder, metrics: Metrics) -> None:
    if metrics["service"]["status"] == IN_SERVICE:
        restate(run / REPORT, metrics["service"], drift_command(folder))


def drift_command(folder: ServingFolder) -> str:
    return command("drift", model=folder.path, images="NEW_IMAGES")


def promote_command(run: PathLike, folder: ServingFolder, lineage: Lineage, **flags: str) -> str:
    is_usual = folder.path.resolve() == ServingFolder.of(None, lineage).path.resolve()
    return command("promote", model=run, **flags, export_dir=None if is_usual else folder.path)


def way_out(
    run: Path, folder: ServingFolder, model: ModelFolder, comparison: Mapping[str, Any]
) -> list[str]:
    """What lets a held model in."""
    promotion = functools.partial(promote_command, run, folder, model.lineage)
    if owed_point(folder, model.lineage):
        flags = {"test": "LABELED_IMAGES", "output_dir": "NEW_RUN"}
        return [f"Next     {command('edit', model=run, **flags, export_dir=folder.path)}"]
    if not folder.in_service() and not model.has("parent"):
        return [
            f"Next     {command('evaluate', model=run, test='LABELED_IMAGES')}",
            f"         If it will do: {promotion()} --force",
        ]
    if not comparison:
        return [
            f"Next     {promotion(labels='LABELED_IMAGES')}",
            "         With --images=UNLABELED in place of --labels, it makes a page to label.",
        ]
    census, output = Census(**comparison["census"]), SheetFolder.of_comparison(run)
    if model.point and model.point.promise.good:
        return [
            f"Compare  {output.page}: the two models decide otherwise on {census.disputed:,} of "
            f"{census.images:,} images.",
            f"Next     {promotion(labels='LABELED_IMAGES')}",
            f"         The page's {output.sheet.name} will do, if this model is ahead both in "
            "escapes and in false rejects.",
        ]
    if not is_clear(census.disputed, 0):
        return [
            f"Compare  The two models differ on {census.disputed} of {census.images:,} images, "
            "too few for labels to show a gain.",
            f"Next     {promotion(images='OTHER_IMAGES')}",
            "         If it is meant to name the classes as the other does, pass --force instead.",
        ][: 2 if model.is_distilled else 3]
    return [
        f"Compare  {output.page}: the two models differ on {census.disputed:,} of "
        f"{census.images:,} images.",
        f"         Label them until the page says that it is enough. Save puts {output.sheet.name}",
        f"         among your downloads. Or fill in {output.sheet} from the top, and name that.",
        f"Next     {promotion(labels=output.sheet.name)}",
    ]
