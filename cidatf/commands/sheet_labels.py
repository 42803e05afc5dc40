"""Takes back the labels of a compare.csv. Imports no TensorFlow."""

import contextlib
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.commands.comparison import Comparison
from cidatf.commands.keeper import Keeper
from cidatf.data.domain import Domain, objects
from cidatf.data.names import JUNK, lookalikes
from cidatf.data.photos import ranks_of
from cidatf.errors import InputError, some
from cidatf.examples.keeping import whereabouts
from cidatf.examples.labels import edits_of
from cidatf.examples.store import SHEET, TEACH, Batch, NewImage
from cidatf.storage.atomic import replacing

# In a run: the sheet's images that the store lacks, at the model's size and by their marks.
_PIXELS = Path("images", "compare.npz")


def take_sheet(
    comparison: Comparison, labeled: Domain, names: set[str], places: np.ndarray
) -> list[str]:
    """Returns their marks. A blank or deleted row above the last labeled one has been skipped."""
    known = comparison.evidence
    if len(names) > 1 or not (drawn := known.sheets.get(min(names))) or places.max() > len(drawn):
        raise InputError(
            f"{labeled.origin} was drawn for two other models, and cannot tell these apart: it is "
            "another run's, or the model in service has changed. It still serves as --shots. "
            "--images in place of --labels draws a new one"
        )
    marks, draws = zip(*drawn[: places.max()], strict=True)
    answers = known.answers.updated(marks, drawn=draws, is_skipped=True)
    own = [marks[place - 1] for place in places]
    known.answers = answers.updated(own, labels=labeled.required_labels())
    return own


def refuse_typos(comparison: Comparison, origin: str) -> None:
    """A mistyped label would count for neither model, and so could hide a loss."""
    answers, names = comparison.evidence.answers, {"", JUNK, *comparison.class_names}
    for label, *given in zip(answers.labels, answers.before, answers.after, strict=True):
        if label not in names and (close := lookalikes(label, [*filter(None, given)])):
            raise InputError(f"{origin}: {label!r} is probably a typo of {some(close[:1])}")


def has_unasked_rows(comparison: Comparison, sheet: Mapping[str, Any]) -> bool:
    """`sheet` is what the run's metrics keep of it."""
    known = comparison.evidence
    unasked = {*known.answers.marks[known.answers.is_askable]}
    return any(mark in unasked for mark, _ in known.sheets.get(sheet.get("pair", ""), ()))


def save_pixels(keeper: Keeper, run: Path, pictures: Mapping[str, Any]) -> None:
    """So that the labels of these images can be kept with no network at hand."""
    if not (keeper.has_store and keeper.store):
        return
    with keeper.store.read_only() as contents:
        lacking = sorted(pictures.keys() - contents.images().keys())
    if lacking:
        pixels = keeper.space.preprocessing.load(objects([pictures[mark] for mark in lacking]))
        with replacing(run / _PIXELS) as draft:
            np.savez_compressed(draft, **dict(zip(lacking, pixels, strict=True)))


def keep_sheet(
    keeper: Keeper, run: Path, sheet: Path, labeled: Domain, marks: Sequence[str]
) -> bool:
    """Returns False, and keeps nothing, if an image would first have to be prepared."""
    if not (keeper.has_store and keeper.store and keeper.newest_domain):
        return not keeper.is_on
    with keeper.store.opened(keeper.lineage.id) as contents:
        lacking = {*marks} - contents.images().keys()
        try:
            with np.load(run / _PIXELS) if lacking else contextlib.nullcontext({}) as saved:
                pixels = {mark: saved[mark] for mark in lacking}
        except (OSError, KeyError, ValueError, zipfile.BadZipFile):
            return False
        domain = keeper.config.domain or keeper.newest_domain
        rows = zip(marks, ranks_of(labeled), labeled.group_names, strict=True)
        contents.add_images(
            [NewImage(pixels[m], domain, TEACH, *r) for m, *r in rows if m in pixels]
        )
        batch = Batch(SHEET, *whereabouts(sheet, contents.path), edits_of(keeper.lineage))
        contents.add_labels(batch, dict(zip(marks, labeled.required_labels(), strict=True)))
    return True
