"""`review`: pick the images whose labels are worth a person's time, and ask for them."""

import dataclasses
from pathlib import Path

import numpy as np

from cidatf.commands.audit import audit_of_exams, audit_of_images
from cidatf.commands.keeper import Keeper
from cidatf.commands.monitor import Progress
from cidatf.commands.opening import open_to_look
from cidatf.commands.sampling import distinct_sample
from cidatf.commands.sheet_folder import SheetFolder, has_row
from cidatf.config.using import ReviewConfig
from cidatf.data.domain import Domain, objects
from cidatf.data.lists import EARLIER, SKIPPED_EARLIER
from cidatf.data.names import check_spellings
from cidatf.data.photos import distinct, is_among
from cidatf.data.sheets import oldest_first, sheet_at, sheet_text, skipped_in, without_junk
from cidatf.errors import InputError, warn
from cidatf.features.preparation import Preparer
from cidatf.learn.adaptation.target import Target
from cidatf.learn.finishing import disputed_labels
from cidatf.learn.inputs.shots import check_shots, slips
from cidatf.learn.learners import learner_of
from cidatf.learn.training.stages import Session
from cidatf.model import reading
from cidatf.model.architecture import Architecture
from cidatf.model.heat_maps import heat_maps
from cidatf.model.model import Model
from cidatf.recipes import REVIEW
from cidatf.reports.commands import command, place_of
from cidatf.reports.review import Questions, review_page
from cidatf.storage.atomic import write_text


def run_review(config: ReviewConfig) -> Path:
    output = SheetFolder(Path(config.output_dir))
    output.require_free(config.overwrite)
    opened = open_to_look(config.model, config.pixel_range)
    folder, architecture = opened.folder, opened.folder.architecture
    augment = architecture.augmenting(["auto"])
    session = Session(config.seed, config.effort, augment=augment, monitor=Progress(config.quiet))
    earlier, skipped = None, objects([])
    if config.images is None:
        questions = audit_of_exams(config, folder, Keeper.of_model(config, opened), session)
        listed = questions.images
    else:
        listed, earlier, skipped = _read(config, architecture)
        if config.audit:
            questions = audit_of_images(config, folder.served_predictor(), listed, session)
        else:
            keeper = Keeper.of_model(config, opened)
            questions = _lessons(config, folder.model(), listed, earlier, session, keeper)
    questions = dataclasses.replace(questions, order=folder.lineage.order)
    span = architecture.preprocessing.pixel_range
    asked = questions.images.take(questions.picks)
    picked = zip(
        asked.pictures, questions.guesses, questions.strata, asked.group_names, strict=True
    )
    rows = [
        output.row_of(image, span, "", guess, draw, group) for image, guess, draw, group in picked
    ]
    if earlier:
        carried = zip(earlier.images, earlier.required_labels(), earlier.group_names, strict=True)
        rows += [
            output.row_of(image, span, label, EARLIER, group=group)
            for image, label, group in carried
        ]
    rows += [output.row_of(image, span, guess=SKIPPED_EARLIER) for image in skipped]
    if config.explain:
        maps = heat_maps(folder.served_predictor(), asked.pictures)
        questions = dataclasses.replace(questions, heat_maps=[*maps])
    write_text(output.page, review_page(questions, rows))
    write_text(output.sheet, sheet_text(rows))
    session.monitor.say(
        f"Picked {len(questions.picks):,} of {len(listed):,} images.\n"
        f"Open {output.page}, or send it to someone: it needs no other file. Save puts a "
        f"labels.csv among your downloads.\nMove that over {output.sheet}, or fill in its column "
        "`label` yourself. Then:\n"
        f"  {_next_command(config, output)}"
    )
    return output.sheet


def _read(
    config: ReviewConfig, architecture: Architecture
) -> tuple[Domain, Domain | None, np.ndarray]:
    """The images to pick from, the labels of earlier rounds, and the files that those skipped."""
    listed = reading.read(config, "images", config.images, architecture, labeled=False)
    earlier, skipped = None, listed.images[:0]
    if config.labels is not None:
        earlier = reading.read(config, "labels", config.labels, architecture, labeled=True)
        if sheet := sheet_at("labels", config.labels, config.data_dir):
            rows_of_it = reading.read(config, "labels", config.labels, architecture, labeled=False)
            skipped = skipped_in(sheet, rows_of_it, earlier).images
            earlier = oldest_first(sheet, earlier)
    if len(skipped) and not (listed := listed.take(~has_row(listed.images, skipped))):
        raise InputError("--images has no image but those that were skipped in --labels")
    return listed, earlier, skipped


def _lessons(
    config: ReviewConfig,
    model: Model,
    listed: Domain,
    earlier: Domain | None,
    session: Session,
    keeper: Keeper,
) -> Questions:
    """The images whose labels would help most."""
    images = distinct_sample(config, listed, model.space, 2, REVIEW.most_images)
    (earlier,) = Preparer(model.space, config)(earlier)
    shots, junk = without_junk(earlier) if earlier else (None, None)
    # In the order of their first use, so that each keeps its key on the page.
    used = dict.fromkeys(shots.required_labels() if shots else ())
    new = tuple(name for name in used if name not in model.class_names)
    names = (*model.class_names, *new)
    check_spellings(names)
    if shots:
        for slip in slips(new, model.class_names, shots.required_labels()):
            warn(f"{shots.origin}: {slip}, which `cidatf cida` will refuse")
        check_shots(shots, junk)
    with keeper.aside(earlier):
        keeper.keep_typed(earlier, config.domain)
        images = keeper.worth_labeling(images, model.class_names)
    images = shots.joined(images) if shots else images
    images = images.take(~is_among(images.images, junk.images)) if junk else images
    # In the order that the target gives them.
    images = images.take(distinct(images.images)[0])
    given = shots.labeled_by(names) if shots else (model.space.empty(), np.zeros(0, int))
    target = Target.of(images.images, *given, new)
    target = dataclasses.replace(target, rejects=junk.images if junk else None)
    if target.only_shots:
        raise InputError(f"{listed.origin} has no image that --labels lacks")
    found = learner_of(model.classifier.architecture).picks(model, target, config.budget, session)
    if shots and found.seen:
        disputed_labels(found.seen, model, target, shots)
    guesses, unweighed = (found.scores, found.is_sure, found.is_junk), [None] * len(found.rows)
    return Questions(
        images, names, found.rows, *guesses, target.shot_rows, unweighed, found.has_guesses
    )


def _next_command(config: ReviewConfig, output: SheetFolder) -> str:
    place = place_of(config.images, config.data_dir)
    known = {"model": config.model, "domain": config.domain}
    if config.audit:
        return command("evaluate", **known, test=output.sheet, against=config.against)
    return command("cida", **known, target=place, shots=output.sheet, output_dir="NEW_RUN")
