"""`review --check`: the labels that look wrong, and the images that are there twice."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from cidatf import limits, recipes
from cidatf.commands.opening import open_to_look
from cidatf.commands.sheet_folder import SheetFolder
from cidatf.config.using import ReviewConfig
from cidatf.data.domain import Domain
from cidatf.data.groups import copies_across_classes, groups_of
from cidatf.data.names import JUNK
from cidatf.data.photos import short_marks
from cidatf.data.sheets import Checked, is_check, sheet_at, sheet_text, without_junk
from cidatf.errors import InputError
from cidatf.features.cache import wrapped_once
from cidatf.features.depths import DepthWeights
from cidatf.features.preparation import Preparer
from cidatf.learn.inputs.start import with_weighed_depths
from cidatf.learn.labeling.noisy import lead, out_of_fold_scores
from cidatf.model import reading
from cidatf.model.architecture import Architecture
from cidatf.model.lineage import in_order
from cidatf.model.manifest import ADOPTED_ENCODERS
from cidatf.model.networks.encoders import ADAPTER
from cidatf.recipes import REVIEW
from cidatf.reports.commands import command
from cidatf.reports.review import Questions, review_page
from cidatf.storage.atomic import write_text


def run_check(config: ReviewConfig) -> Path:
    output = SheetFolder(Path(config.output_dir))
    output.require_free(config.overwrite)
    folder = open_to_look(config.model, config.pixel_range).folder if config.model else None
    own = folder.architecture if folder else None
    listed = reading.read(config, "images", config.images, own, labeled=True)
    limits.require_within(listed.origin, len(listed), limits.MOST_CHECKED, "images")
    labeled, junk = without_junk(listed)
    sheet = sheet_at("images", config.images, config.data_dir)
    is_of_picks = sheet is not None and not is_check(sheet)
    if not labeled or len(labeled.class_names()) < 2:
        raise InputError(f"{listed.origin} needs two classes or more, to check their labels")
    architecture, images = features_of(config, own, labeled)
    names, copies = images.class_names(), copies_across_classes(images)
    labels = images.positions(names)
    scores = out_of_fold_scores(images.images.astype(np.float32), labels, groups_of(images, copies))
    doubts = _doubts(config, images, scores, copies)
    picks, span = np.array([*doubts]), architecture.preprocessing.pixel_range
    rows = [
        output.row_of(
            images.pictures[row],
            span,
            names[labels[row]],
            names[scores[row].argmax()],
            Checked(doubts.get(row, "no doubt"), is_of_picks),
            images.group_names[row],
        )
        for row in (*picks, *np.setdiff1d(np.arange(len(images)), picks))
    ]
    unchecked = Checked("not checked", is_of_picks)
    rows += [
        output.row_of(image, span, JUNK, JUNK, unchecked) for image in (junk.images if junk else ())
    ]
    # The page offers the present label first, so that Enter changes nothing.
    offered, never = scores + 10 * np.eye(len(names))[labels], np.zeros(len(picks), bool)
    questions = Questions(images, names, picks, offered, never, never, np.arange(len(images)), ())
    questions = dataclasses.replace(questions, notes=[*doubts.values()])
    if folder:
        order = in_order(folder.lineage.order, folder.class_names)
        questions = dataclasses.replace(questions, order=order)
    write_text(output.page, review_page(questions, rows))
    write_text(output.sheet, sheet_text(rows))
    if not config.quiet:
        wrong, twice = np.sum(lead(scores, labels) < 0), len(images) - len(np.unique(copies))
        print(
            f"Of {len(images):,} images, {wrong:,} look more like another class, and {twice:,} are "
            f"copies or near copies.\nOpen {output.page} to see {len(picks):,} of them, the most "
            f"doubtful first. Save puts a labels.csv of all images among your downloads.\nMove "
            f"that over {output.sheet}, or mend its column `label` yourself. Then:\n"
            f"  {command('cida', source=output.sheet, output_dir='NEW_RUN')}"
        )
    return output.sheet


def features_of(
    config: ReviewConfig, own: Architecture | None, labeled: Domain
) -> tuple[Architecture, Domain]:
    """Of a frozen backbone. A network that was trained on these labels would vouch for them."""
    if own and own.space.cached_backbone and own.encoder not in ADOPTED_ENCODERS:
        architecture = own
    else:
        name = recipes.NETWORKS["cida", "tuned"].backbone
        backbone, preprocessing = wrapped_once(
            name, (None, None, None, None, True), config.cache_dir
        )
        depths = DepthWeights.neutral(backbone.width)
        architecture = Architecture((), preprocessing, ADAPTER, (), backbone, depths=depths)
        architecture = architecture.with_range(reading.stated_range(config.pixel_range))
        architecture = reading.settled(architecture, labeled)
    (images,) = Preparer(architecture.space, config)(labeled)
    assert images is not None
    if architecture is not own:
        architecture, (images,) = with_weighed_depths(architecture, images, images, [images])
    assert images is not None
    return architecture, images


def _doubts(
    config: ReviewConfig, images: Domain, scores: np.ndarray, copies: np.ndarray
) -> dict[int, str]:
    """The rows to ask about, in order, with the reason for each."""
    names, files = images.class_names(), short_marks(images.pictures)
    labels, doubts = images.positions(names), {}
    ranked = np.argsort(lead(scores, labels), kind="stable").tolist()

    def twin(row: int, among: np.ndarray) -> str:
        other = np.flatnonzero(among)[0]
        kind = "a copy" if files[row] == files[other] else "a near copy"
        name, theirs = Path(images.ids[other]).name, names[labels[other]]
        return f"labeled {names[labels[row]]}, and is {kind} of {name}, which is labeled {theirs}"

    for row in np.flatnonzero(np.bincount(copies)[copies] > 1).tolist():
        if (rivals := (copies == copies[row]) & (labels != labels[row])).any():
            doubts[row] = twin(row, rivals)
    doubts = {row: doubts[row] for row in ranked if row in doubts}
    count = config.budget or math.ceil(REVIEW.checked_share * len(images))
    for row in ranked[:count]:
        rival = np.where(np.arange(len(names)) == labels[row], -np.inf, scores[row]).argmax()
        doubts.setdefault(row, f"labeled {names[labels[row]]}, and may be {names[rival]}")
    for row in np.flatnonzero(copies != np.arange(len(copies))).tolist():
        doubts.setdefault(row, twin(row, copies == copies[row]))
    return dict([*doubts.items()][: config.budget or limits.MOST_REVIEWED])
