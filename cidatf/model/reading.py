"""Reads the images that a flag names, for a model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cidatf.config.values import Data, is_path
from cidatf.data import readers, sheets
from cidatf.data.domain import Domain
from cidatf.data.files import range_of_files
from cidatf.data.lists import UNSAVED
from cidatf.data.location import locate
from cidatf.data.names import check_spellings
from cidatf.data.photos import is_marked
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError, some, warn
from cidatf.storage.atomic import file_digest
from cidatf.storage.ownership import bears

if TYPE_CHECKING:
    from cidatf.config.shared import ReadingConfig
    from cidatf.model.architecture import Architecture


def stated_range(pixel_range: str | None) -> PixelRange | None:
    return PixelRange.parse(pixel_range) if pixel_range else None


def read(
    config: ReadingConfig,
    flag: str,
    data: Data,
    architecture: Architecture | None,
    *,
    labeled: bool,
) -> Domain:
    """`architecture` is that of the model that the images are for, once there is one."""
    if labeled and (sheet := sheets.sheet_at(flag, data, config.data_dir)):
        _warn_if_unmended(sheet)
    own = architecture.preprocessing.pixel_range if architecture else None
    return readers.read(
        flag,
        data,
        labeled=labeled,
        data_dir=config.data_dir,
        seed=getattr(config, "seed", 0),
        renames=config.renames,
        label_column=config.label_column,
        known=architecture.class_names if architecture else (),
        pixel_range=own or stated_range(config.pixel_range),
        image_folders=_image_folders(config),
        is_colour=bool(architecture and architecture.preprocessing.channels == 3),
    )


def read_several(
    config: ReadingConfig, flag: str, architecture: Architecture, *, labeled: bool
) -> Domain | None:
    """As one, the sets that a flag names with commas between them."""
    sets = (data for name, data in config.given_data() if name == flag)
    whole = Domain.pooled([read(config, flag, d, architecture, labeled=labeled) for d in sets])
    if whole and labeled:
        check_spellings(whole.class_names())
    return whole


def _warn_if_unmended(sheet: Path) -> None:
    if sheets.is_check(sheet) and bears(sheet.with_name(sheets.PAGE), file_digest(sheet)):
        warn(f"{str(sheet)!r} is as `review --check` wrote it, with no label mended. {UNSAVED}")


def _image_folders(config: ReadingConfig) -> list[Path]:
    given = ((f, d) for f, d in config.given_data() if f in ("target", "targets", "images"))
    places = (
        Path(locate(flag, data, config.data_dir).name) for flag, data in given if is_path(data)
    )
    return [place for place in places if place.is_dir()]


def settled(architecture: Architecture, domain: Domain) -> Architecture:
    """With the range of a domain to train on, unless the model has one that holds for it."""
    if domain.pixel_range or architecture.preprocessing.pixel_range:
        return architecture.with_range(domain.pixel_range or architecture.preprocessing.pixel_range)
    try:
        return architecture.with_range(range_of_files(domain.images))
    except InputError as error:
        raise InputError(f"{domain.origin}: {error}") from error


def require_known(domain: Domain, architecture: Architecture) -> None:
    if others := sorted(set(domain.class_names()) - set(architecture.class_names)):
        raise InputError(f"{domain.origin} has classes that the model lacks: {some(others)}")


def require_classes(flag: str, wanted: Sequence[str], names: list[str], origin: str) -> None:
    if missing := [name for name in wanted if name not in names]:
        raise InputError(f"--{flag}: {origin} has no class {some(missing)}; it has {some(names)}")


def scorable(test: Domain, class_names: Sequence[str]) -> Domain:
    """The test images whose class the model will know."""
    check_spellings([*class_names, *test.class_names()])
    return test.only(class_names)


def unlearnt(test: Domain | None, marks: np.ndarray) -> Domain | None:
    """The prepared images that can test a model with these marks."""
    return without_learnt(test, is_marked(test, marks))[0] if test else None


def without_learnt(test: Domain, is_learnt: np.ndarray) -> tuple[Domain | None, list[str]]:
    """Returns the other images, and the ids of these."""
    if not is_learnt.any():
        return test, []
    warn(
        f"{test.origin}: {is_learnt.sum():,} of its {len(test):,} images were trained on with "
        "their labels, or share a group with such or are near copies, so they are no "
        f"evidence, and are left out: {some(test.ids[is_learnt], 3)}"
    )
    return test.take(~is_learnt) or None, test.ids[is_learnt].tolist()
