"""`promote`: adds labels or images to what is known of a model, and takes it to the gate again."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.checks.tally import HOLDS, OPEN, REFUTED
from cidatf.commands.comparison import Comparison, Shown
from cidatf.commands.comparison_sheet import draw_sheet, migrate_sheet, refuse_typos, take_sheet
from cidatf.commands.judging import Case
from cidatf.commands.opening import Opened, open_model
from cidatf.commands.sampling import images_of_sheet
from cidatf.commands.sheet_folder import SheetFolder
from cidatf.commands.standing import record_admission, way_out
from cidatf.config.using import PromoteConfig
from cidatf.config.values import is_path
from cidatf.data import sheets
from cidatf.data.domain import Domain
from cidatf.data.names import check_spellings
from cidatf.errors import InputError, warn
from cidatf.features.preparation import Preparer
from cidatf.model import reading
from cidatf.reports.commands import command
from cidatf.reports.standing import claim_lines
from cidatf.results import Promotion
from cidatf.service.folder import ServingFolder
from cidatf.service.gate import promote

_OUTCOMES = {HOLDS: "better", REFUTED: "worse", OPEN: "undecided"}


def run_promote(config: PromoteConfig) -> Promotion:
    opened = open_model(config.model, config.pixel_range)
    folder = _serving_folder(config, opened)
    folder.require_usable()
    if (served := folder.in_service()) and served.key == opened.folder.lineage.key:
        result, lines = Promotion(True), [f"Service  It is in service already, as {served.path}."]
    else:
        result, lines = _at_the_gate(config, opened, folder)
    if result.exports:
        lines.append(f"Service  It is in service, as {result.exports[0]}.")
    if result.exports and served:
        lines.append(f"Undo     {command('rollback', model=folder.path)}")
    if not config.quiet:
        print(*lines, sep="\n")
    return result


def _serving_folder(config: PromoteConfig, opened: Opened) -> ServingFolder:
    """Unless another is named, the one that held it."""
    if not config.export_dir and (held_at := opened.recorded_folder) and held_at.exists:
        return held_at
    return opened.serving_folder(config.export_dir)


def _at_the_gate(
    config: PromoteConfig, opened: Opened, folder: ServingFolder
) -> tuple[Promotion, list[str]]:
    has_more = any(each is not None for each in (config.labels, config.images, config.source_test))
    case, run = Case.of(config, opened, folder, has_more), opened.own_run
    if has_more:
        _add(config, case)
    judged, sheet = case.judged(), opened.service.get("comparison", {})
    grounds = dataclasses.replace(judged.grounds, action="promote")
    if case.comparison and run and grounds.objections and not config.force:
        sheet = _current_sheet(config, case, case.comparison, run, sheet)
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
    counts = grounds.evidence.get("labels", {})
    return Promotion(
        not admission.objections,
        None if config.labels is None else _OUTCOMES[judged.decision.status],
        counts.get("wins", 0),
        counts.get("losses", 0),
        judged.decision.labels_needed if judged.decision.status == OPEN else 0,
        tuple(admission.objections),
        tuple(admission.exports.values()),
    ), lines


def _current_sheet(
    config: PromoteConfig, case: Case, comparison: Comparison, run: Path, stored: dict[str, Any]
) -> dict[str, Any]:
    """Drawn anew if it is used up, or if its page lacks what has come by another way."""
    known = comparison.evidence
    unasked = {*known.answers.marks[known.answers.is_askable]}
    has_rows = any(mark in unasked for mark, _ in known.sheets.get(stored.get("pair", ""), ()))
    is_sheet = config.labels is None or sheets.sheet_at("labels", config.labels, config.data_dir)
    is_current = has_rows and is_sheet and config.images is None and config.source_test is None
    if is_current or ("census" in stored and config.images is None):
        return stored
    if SheetFolder.of_comparison(run).is_written_in:
        return {}
    if has_rows and (asked := images_of_sheet(case.opened.folder)):
        comparison.add(Shown(asked, "", space=comparison.candidate().space))
    judged = case.judged()
    try:
        return draw_sheet(comparison, judged.answers, judged.decision, run)
    except OSError as error:
        warn(f"no sheet could be drawn: {error}")
        return {}


def _add(config: PromoteConfig, case: Case) -> None:
    """Nothing is kept until all that the flags name has been read."""
    if (comparison := case.comparison) is None:
        raise InputError(
            "nothing is in service, and a first model has no parent to be compared with: "
            "score it with `cidatf evaluate`, and if it will do, pass --force and no labels"
        )
    keeper, domain = comparison.keeper, config.domain or comparison.new_domains[-1]
    labeled, earlier = (_read(config, case, flag, True) for flag in ("labels", "source_test"))
    if images := _read(config, case, "images", False):
        _require_room_for_sheet(case.opened)
        comparison.add(Shown(images, domain))
    if earlier:
        comparison.add_earlier_test(Shown(earlier, keeper.earlier_name(earlier), is_new=False))
    if labeled:
        _add_labels(config, case, comparison, Shown(labeled, domain))
        refuse_typos(comparison, labeled.origin)
    with keeper.aside(labeled):
        keeper.keep_judging(_prepared(comparison, labeled), config.domain or keeper.newest_domain)
    with keeper.aside(None):
        keeper.keep_earlier(_prepared(comparison, earlier))


def _add_labels(config: PromoteConfig, case: Case, comparison: Comparison, shown: Shown) -> None:
    labeled, sheet = shown.images, sheets.sheet_at("labels", config.labels, config.data_dir)
    if sheet and (drawn := sheets.read_disputes(sheet, labeled)):
        if "census" in (stored := case.opened.service.get("comparison", {})):
            listed = reading.read(config, "labels", sheet.absolute(), None, labeled=False)
            places = (sheets.read_disputes(sheet, listed) or drawn)[1]
            migrate_sheet(comparison, stored, listed.without_labels(), places)
        take_sheet(comparison, labeled, *drawn)
    elif not np.isin(comparison.add(shown), [*comparison.evidence.answers.marks]).any():
        raise InputError(f"{labeled.origin}: all of its images were trained on; label others")


def _read(config: PromoteConfig, case: Case, flag: str, labeled: bool) -> Domain | None:
    if (data := getattr(config, flag)) is None:
        return None
    architecture = case.opened.folder.architecture
    listed = reading.read(config, flag, data, architecture, labeled=labeled)
    if not labeled:
        return listed.without_labels()
    check_spellings([*architecture.class_names, *listed.class_names()])
    return listed


def _prepared(comparison: Comparison, listed: Domain | None) -> Domain | None:
    keeper = comparison.keeper
    return Preparer(keeper.space, keeper.config)(listed)[0] if listed and keeper.is_on else None


def _require_room_for_sheet(opened: Opened) -> None:
    if opened.own_run is None:
        raise InputError("--images: name the model's run, whose folder takes the sheet")
    if (output := SheetFolder.of_comparison(opened.own_run)).is_written_in:
        raise InputError(
            f"--images: {str(output.sheet)!r} has been written in, and a new sheet would take "
            "its place. Move it elsewhere first: its labels still count"
        )
