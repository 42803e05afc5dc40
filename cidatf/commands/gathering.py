"""What `promote` must ask the models about: new images, new labels, and a new sheet."""

from pathlib import Path
from typing import Any

import numpy as np

from cidatf.commands.comparison import Comparison, Shown
from cidatf.commands.comparison_sheet import draw_sheet, migrate_sheet
from cidatf.commands.judging import Case
from cidatf.commands.opening import Opened
from cidatf.commands.sampling import images_of_sheet
from cidatf.commands.sheet_folder import SheetFolder
from cidatf.commands.sheet_labels import has_unasked_rows, refuse_typos, take_sheet
from cidatf.config.using import PromoteConfig
from cidatf.data import sheets
from cidatf.data.domain import Domain
from cidatf.data.names import check_spellings
from cidatf.errors import InputError, warn
from cidatf.model import reading


def current_sheet(
    config: PromoteConfig, case: Case, comparison: Comparison, run: Path, stored: dict[str, Any]
) -> dict[str, Any]:
    """Drawn anew if it is used up, or if its page lacks what has come by another way."""
    has_rows = has_unasked_rows(comparison, stored)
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


def add_given(config: PromoteConfig, case: Case) -> None:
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
    return keeper.preparer(listed)[0] if listed and keeper.is_on else None


def _require_room_for_sheet(opened: Opened) -> None:
    if opened.own_run is None:
        raise InputError("--images: name the model's run, whose folder takes the sheet")
    if (output := SheetFolder.of_comparison(opened.own_run)).is_written_in:
        raise InputError(
            f"--images: {str(output.sheet)!r} has been written in, and a new sheet would take "
            "its place. Move it elsewhere first: its labels still count"
        )
