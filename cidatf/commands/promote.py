"""`promote`: adds labels or images to what is known of a model, and takes it to the gate again."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cidatf.checks.tally import HOLDS, OPEN, REFUTED
from cidatf.commands.judging import Case, Judgement
from cidatf.commands.opening import Opened, open_model
from cidatf.commands.sheet_labels import has_unasked_rows, keep_sheet, refuse_typos, take_sheet
from cidatf.commands.standing import record_admission, way_out
from cidatf.config.using import PromoteConfig
from cidatf.config.values import is_path
from cidatf.data import readers, sheets
from cidatf.data.names import check_spellings
from cidatf.reports.commands import command
from cidatf.reports.standing import claim_lines
from cidatf.results import Promotion
from cidatf.service.folder import ServingFolder
from cidatf.service.gate import promote

_OUTCOMES = {HOLDS: "better", REFUTED: "worse", OPEN: "undecided"}


def promote_by_sheet(config: PromoteConfig) -> Promotion | None:
    """Answers at once, with no TensorFlow, if the labels are a sheet's and more are needed."""
    sheet = sheets.sheet_at("labels", config.labels, config.data_dir)
    if not sheet or config.force or config.images is not None or config.source_test is not None:
        return None
    opened = open_model(config.model, config.pixel_range)
    folder, stored = _serving_folder(config, opened), opened.service.get("comparison", {})
    case = Case.as_stored(config, opened, folder, has_more=True)
    comparison, run = case.comparison, opened.own_run
    if not (comparison and run and "census" not in stored and comparison.is_up_to_date):
        return None
    comparison.spend_labels(opened.home)
    reading: dict[str, Any] = {"data_dir": config.data_dir, "label_column": config.label_column}
    reading |= {"renames": config.renames, "known": comparison.class_names}
    labeled = readers.read("labels", config.labels, labeled=True, **reading)
    check_spellings([*comparison.class_names, *labeled.class_names()])
    if not (drawn := sheets.read_disputes(sheet, labeled)):
        return None
    marks = take_sheet(comparison, labeled, *drawn)
    refuse_typos(comparison, labeled.origin)
    judged = case.judged()
    if not (judged.grounds.objections and has_unasked_rows(comparison, stored)):
        return None
    try:
        is_kept = keep_sheet(comparison.keeper, run, sheet, labeled, marks)
    except OSError:
        is_kept = False
    return _concluded(config, case, judged, stored) if is_kept else None


def run_promote(config: PromoteConfig) -> Promotion:
    from cidatf.commands.gathering import add_given, current_sheet

    opened = open_model(config.model, config.pixel_range)
    folder = _serving_folder(config, opened)
    if (served := folder.in_service()) and served.key == opened.folder.lineage.key:
        if not config.quiet:
            print(f"Service  It is in service already, as {served.path}.")
        return Promotion(True)
    has_more = any(each is not None for each in (config.labels, config.images, config.source_test))
    case, run = Case.of(config, opened, folder, has_more), opened.own_run
    if has_more:
        add_given(config, case)
    judged, sheet = case.judged(), opened.service.get("comparison", {})
    if case.comparison and run and judged.grounds.objections and not config.force:
        sheet = current_sheet(config, case, case.comparison, run, sheet)
    return _concluded(config, case, judged, sheet)


def _serving_folder(config: PromoteConfig, opened: Opened) -> ServingFolder:
    """Unless another is named, the one that held it."""
    if not config.export_dir and (held_at := opened.recorded_folder) and held_at.exists:
        folder = held_at
    else:
        folder = opened.serving_folder(config.export_dir)
    folder.require_usable()
    return folder


def _concluded(
    config: PromoteConfig, case: Case, judged: Judgement, sheet: Mapping[str, Any]
) -> Promotion:
    opened, folder, served = case.opened, case.folder, case.folder.in_service()
    grounds = dataclasses.replace(judged.grounds, action="promote")
    case.keep_evidence()
    admission = promote(folder, opened.folder, grounds)
    lines = claim_lines(judged.decision.table())
    lines += [f"         {note}" for note in judged.verdict["notes"]]
    lines += [
        f"{'Held  ' if admission.objections else 'Forced'}   {r}"
        for r in admission.objections or grounds.objections
    ]
    if admission.objections:
        labels = config.labels if is_path(config.labels) else None
        lines += way_out(Path(config.model), folder, opened.folder, judged.decision, sheet, labels)
    record_admission(opened, folder, admission, judged, lines, comparison=sheet)
    if exports := tuple(admission.exports.values()):
        lines.append(f"Service  It is in service, as {exports[0]}.")
    if exports and served:
        lines.append(f"Undo     {command('rollback', model=folder.path)}")
    if not config.quiet:
        print(*lines, sep="\n")
    counts = grounds.evidence.get("labels", {})
    return Promotion(
        not admission.objections,
        None if config.labels is None else _OUTCOMES[judged.decision.status],
        counts.get("wins", 0),
        counts.get("losses", 0),
        judged.decision.labels_needed if judged.decision.status == OPEN else 0,
        tuple(admission.objections),
        exports,
    )
