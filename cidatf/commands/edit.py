"""`edit`: renames, merges and retires classes, and sets an operating point."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from cidatf import recipes
from cidatf.checks.promises import CannotPromise, point_for
from cidatf.checks.verdict import stated
from cidatf.commands.comparison import Shown
from cidatf.commands.deciding import asked_for, require_fair, trial_of
from cidatf.commands.edit_store import edit_store
from cidatf.commands.job import Job
from cidatf.commands.opening import Opened, open_model
from cidatf.commands.sampling import images_of_sheet
from cidatf.commands.shipping import Outcome, closing_lines, ship
from cidatf.config.learning import EditConfig
from cidatf.data.domain import Domain, objects
from cidatf.data.names import check_spellings
from cidatf.errors import InputError, some
from cidatf.features.preparation import Preparer
from cidatf.learn.candidate import Candidate
from cidatf.learn.edit import edited, read_changes
from cidatf.model import reading
from cidatf.model.lineage import renamed
from cidatf.model.operating_point import OperatingPoint
from cidatf.results import Run
from cidatf.service.requirements import due_point

Changes = dict[str, str | None]


def run_edit(config: EditConfig) -> Run:
    """An edit of the store alone makes no run, and returns the model that it was given."""
    before = open_model(config.model, config.pixel_range)
    # The model first, since that refuses bad flags, and a deletion cannot be undone.
    run = _edit_model(config, before) if config.changes_model else Run(Path(config.model), {})
    if config.changes_store:
        edit_store(config, before)
    return run


def _edit_model(config: EditConfig, opened: Opened) -> Run:
    parent = opened.as_parent(config.force)
    architecture = parent.folder.architecture
    changes = read_changes(config, architecture)
    candidate, test = edited(parent.folder, changes), None
    if config.test is not None:
        test = _test(config, parent, changes)
        candidate = _with_new_point(config, parent, candidate, test)
    elif (point := parent.folder.point) and len(candidate.model.class_names) == len(
        architecture.class_names
    ):
        promise = dataclasses.replace(point.promise, good=renamed(point.promise.good, [changes]))
        candidate = dataclasses.replace(
            candidate, point=dataclasses.replace(point, promise=promise)
        )
    job = Job.of(config, "edit", recipes.tuned(architecture.space.pretrained), parent, [test])
    run = ship(job, lambda: _edit(job, parent, candidate, test))
    lines = _in_words(architecture.class_names, changes)
    job.say("\n".join([*lines, *[""] * bool(lines), *closing_lines(job, run)]))
    return run


def _test(config: EditConfig, parent: Opened, changes: Changes) -> Domain:
    """Prepared, and with its classes named as the edit names them."""
    folder = parent.folder
    listed = reading.read(config, "test", config.test, folder.architecture, labeled=True)
    check_spellings([*folder.architecture.class_names, *listed.class_names()])
    require_fair(config, config.test, listed)
    labels = objects([changes.get(label) or label for label in listed.required_labels()])
    (test,) = Preparer(folder.served_architecture.space, config)(
        dataclasses.replace(listed, labels=labels)
    )
    if not (test := reading.unlearnt(test, folder.served_marks)):
        raise InputError(f"{listed.origin}: all of its images were trained on; label others")
    return test


def _with_new_point(
    config: EditConfig, parent: Opened, candidate: Candidate, test: Domain
) -> Candidate:
    lineage = parent.folder.lineage.extended({"method": "edit", **candidate.facts})
    earlier = due_point(parent.serving_folder(config.export_dir), lineage)
    promise = asked_for(config, [*candidate.model.class_names], earlier)
    promise = promise or (OperatingPoint.of(earlier).promise if earlier else None)
    if not promise or not promise.is_whole:
        raise InputError("--test sets an operating point: give --good and --recall, or --precision")
    reading.require_classes(
        "good", [*filter(None, [promise.good])], test.class_names(), test.origin
    )
    try:
        point = point_for(promise, trial_of(candidate.served.predictor, test))
    except CannotPromise as error:
        raise InputError(f"{test.origin}: {error}") from error
    facts = {**candidate.facts, "asked": config.asks_for_point}
    return dataclasses.replace(candidate, point=point, facts=facts)


def _edit(job: Job, parent: Opened, candidate: Candidate, test: Domain | None) -> Outcome:
    changes, space = candidate.facts["changes"], candidate.served.space
    metrics = {"method": "edit", "classes": list(candidate.model.class_names), "changes": changes}
    job.keeper.keep_judging(test, None)
    name, asked = job.keeper.new_name, images_of_sheet(parent.folder)
    shown = [Shown(asked, name, space=space)] if asked else []
    tested = Shown(test, name, space=space, sets_point=True) if test else None
    return Outcome(candidate, stated("ok"), metrics, shown, test=tested)


def _in_words(known: Sequence[str], changes: Changes) -> list[str]:
    groups: dict[str | None, list[str]] = {}
    for name in known:
        groups.setdefault(changes.get(name, name), []).append(name)
    lines = [f"Retired  {some(groups.pop(None), 100)}"] if None in groups else []
    for new, old in groups.items():
        if old != [new]:
            lines.append(f"{'Merged ' if len(old) > 1 else 'Renamed'}  {some(old, 100)} to {new!r}")
    return lines
