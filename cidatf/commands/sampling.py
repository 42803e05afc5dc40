"""The images of a command that only looks at them."""

import numpy as np

from cidatf.commands.sheet_folder import SheetFolder
from cidatf.config.shared import ReadingConfig
from cidatf.data.domain import Domain
from cidatf.data.photos import distinct
from cidatf.errors import InputError
from cidatf.features.preparation import Preparer
from cidatf.features.spaces import InputSpace
from cidatf.learn.training.stages import Session
from cidatf.model import reading
from cidatf.model.folder import ModelFolder


def distinct_sample(
    config: ReadingConfig, listed: Domain, space: InputSpace, fewest: int, most: int
) -> Domain:
    """Prepared images, for a job that only looks at them."""
    if len(listed) > most:
        if not config.quiet:
            print(f"Looking at a random {most:,} of the {len(listed):,} images.", flush=True)
        order = Session(getattr(config, "seed", 0)).rng("sample").permutation(len(listed))
        listed = listed.take(np.sort(order[:most]))
    (images,) = Preparer(space, config)(listed)
    assert images is not None
    images = images.take(distinct(images.images)[0])
    if len(images) < fewest:
        raise InputError(f"{images.origin} needs at least {fewest} distinct images")
    return images


def images_of_sheet(model: ModelFolder) -> Domain | None:
    """Prepared, those of its run's compare.csv, if that and its images are still there."""
    config, sheet = ReadingConfig(quiet=True), SheetFolder.of_comparison(model.path.parent).sheet
    try:
        listed = reading.read(config, "model", sheet, model.architecture, labeled=False)
        return Preparer(model.served_architecture.space, config)(listed.without_labels())[0]
    except InputError:
        return None
