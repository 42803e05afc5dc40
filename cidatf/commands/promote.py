"""`promote`: lets a held model into service once labels show that it is better."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from cidatf.checks.compare import Evidence, Incumbent, compare, paired
from cidatf.checks.decisions import Contest, both_decide
from cidatf.checks.disagreement import Census, Disagreement
from cidatf.checks.labeled import rules_out_loss
from cidatf.checks.paired import BETTER, UNDECIDED, WORSE, Paired, Tally
from cidatf.checks.student import NO_JUNK, disagreement
from cidatf.checks.verdict import OF_THE_PAST
from cidatf.commands.comparison import draw_comparison, pair_of
from cidatf.commands.deciding import require_fair
from cidatf.commands.incumbents import parent_incumbent, served_incumbent, with_margin
from cidatf.commands.keeper import Keeper
from cidatf.commands.opening import Opened, open_model
from cidatf.commands.sampling import distinct_sample
from cidatf.commands.sheet_folder import SheetFolder
from cidatf.commands.standing import record_decision, way_out
from cidatf.config.using import PromoteConfig
from cidatf.config.values import Data, PathLike, is_path
from cidatf.data import sheets
from cidatf.data.domain import Domain
from cidatf.data.names import JUNK, check_spellings, lookalikes
from cidatf.errors import InputError, some
from cidatf.features.preparation import Preparer
from cidatf.model import reading
from cidatf.model.model import Model
from cidatf.recipes import PROMOTION
from cidatf.reports.commands import command
from cidatf.results import Promotion
from cidatf.service.folder import ServingFolder, Version
from cidatf.service.gate import Grounds, owed_point, promote


@dataclasses.dataclass(frozen=True)
class _Contest:
    """A candidate, and the model in service or, where there is none, its parent."""

    config: PromoteConfig
    opened: Opened
    candidate: Model
    served: Version | None
    incumbent: Incumbent

    @classmethod
    def of(cls, config: PromoteConfig, opened: Opened, served: Version | None) -> "_Contest":
        candidate, folder = opened.folder.served_model(), opened.folder
        if served:
            incumbent = served_incumbent(served, candidate, folder.lineage)
        elif folder.has("parent"):
            incumbent = parent_incumbent(folder)
        else:
            raise InputError(
                "nothing is in service, and a first model has no parent to be compared with: "
                "score it with `cidatf evaluate`, and if it will do, pass --force and no labels"
            )
        return cls(
            config, opened, candidate, served, with_margin(incumbent, folder.lineage, served)
        )

    @property
    def pair(self) -> str:
        return pair_of(self.opened.folder.lineage.key, self.served.key if self.served else None)

    def prepared(self, flag: str) -> Domain | None:
        """The labeled images that a flag names, if it is given."""
        if (data := getattr(self.config, flag)) is None:
            return None
        names = [*self.candidate.class_names, *self.incumbent.class_names]
        listed = reading.read(
            self.config, flag, data, self.opened.folder.architecture, labeled=True
        )
        check_spellings([*names, *listed.class_names()])
        return Preparer(self.candidate.space, self.config)(listed)[0]

    def unlabeled(self) -> Domain | None:
        if (data := self.config.images) is None:
            return None
        architecture = self.opened.folder.architecture
        listed = reading.read(self.config, "images", data, architecture, labeled=False)
        return distinct_sample(
            self.config, listed, self.candidate.space, 1, PROMOTION.most_compared
        )

    def census(self, images: Domain | None) -> Census | None:
        if images and (found := Disagreement.of(images, self.candidate, self.incumbent)):
            return found.census
        stored = self.opened.service.get("comparison", {})
        return Census(**stored["census"]) if stored.get("pair") == self.pair else None


def run_promote(config: PromoteConfig) -> Promotion:
    opened = open_model(config.model, config.pixel_range)
    folder, lines = _serving_folder(config, opened), []
    folder.require_usable()
    served = folder.in_service()
    if served and served.key == opened.folder.lineage.key:
        result, lines = Promotion(True), [f"Service  It is in service already, as {served.path}."]
    elif config.labels is None or owed_point(folder, opened.folder.lineage):
        result, lines = _without_labels(config, opened, folder)
    else:
        result, lines = _by_labels(_Contest.of(config, opened, served), folder)
    lines += [f"Service  It is in service, as {path}." for path in result.exports[:1]]
    lines += [f"Undo     {command('rollback', model=folder.path)}"] * bool(
        result.exports and served
    )
    if not config.quiet:
        print(*lines, sep="\n")
    return result


def _serving_folder(config: PromoteConfig, opened: Opened) -> ServingFolder:
    """Unless another is named, the one that held it."""
    if not config.export_dir and (held_at := opened.recorded_folder) and held_at.exists:
        return held_at
    return opened.serving_folder(config.export_dir)


def _without_labels(
    config: PromoteConfig, opened: Opened, folder: ServingFolder
) -> tuple[Promotion, list[str]]:
    """Its verdict may do. If not, --images get it a sheet."""
    decision = promote(folder, opened.folder, Grounds(config.force, is_cleared=opened.is_cleared))
    if not decision.objections:
        record_decision(opened, folder, decision)
        return Promotion(True, exports=tuple(decision.exports.values())), []
    if owed_point(folder, opened.folder.lineage):
        lines = [
            f"Held     {decision.objections[-1]}",
            *way_out(Path(config.model), folder, opened.folder, {}),
        ]
        return Promotion(False, reasons=tuple(decision.objections)), lines
    contest = _Contest.of(config, opened, folder.in_service())
    comparison: dict[str, Any] = opened.service.get("comparison", {})
    if images := contest.unlabeled():
        if opened.version:
            raise InputError("--images: name the model's run, whose folder takes the sheet")
        if (output := SheetFolder.of_comparison(opened.run)).is_written_in:
            raise InputError(
                f"--images: {str(output.sheet)!r} has been written in, and a new sheet would take "
                "its place. Move it elsewhere first: its labels still serve as --shots"
            )
        models = contest.candidate, contest.incumbent
        if grounds := _by_agreement(contest, images):
            decision = promote(folder, opened.folder, grounds)
        if not decision.objections:
            record_decision(opened, folder, decision)
            exports = tuple(decision.exports.values())
            return Promotion(True, exports=exports), [_close_text(contest.incumbent.margin)]
        comparison = draw_comparison(opened.run, contest.pair, images, *models)
        record_decision(opened, folder, decision, comparison=comparison)
    current = comparison if comparison.get("pair") == contest.pair else {}
    lines = [f"Held     {reason}" for reason in decision.objections]
    lines += way_out(Path(config.model), folder, opened.folder, current)
    return Promotion(False, reasons=tuple(decision.objections)), lines


def _by_agreement(contest: _Contest, images: Domain) -> Grounds | None:
    """For a student that differs too seldom, on images of every class, to lose its margin."""
    margin, names = contest.incumbent.margin, contest.candidate.class_names
    found = Disagreement.of(images, contest.candidate, contest.incumbent) if margin else None
    if (
        not found
        or set(names) - set(found.before)
        or disagreement(found.before, found.after, margin)
    ):
        return None
    return Grounds(
        labels=dataclasses.asdict(Tally(0, 0, 0, margin=margin)) | {"agreed_on": len(found.after)},
        against=contest.served.key if contest.served else None,
        shortfalls=_losses(contest, images)[0],
    )


def _close_text(margin: float) -> str:
    return f"Close    It is no more than {100 * margin:g} points worse than the large model."


def _by_labels(contest: _Contest, folder: ServingFolder) -> tuple[Promotion, list[str]]:
    config, opened, labeled = contest.config, contest.opened, contest.prepared("labels")
    assert labeled is not None
    given_labels = labeled
    skipped, images = _skipped(contest, labeled), contest.unlabeled()
    if skipped is not None:
        # The sheet was drawn with one image of each group, and its page has counted them all.
        labeled = dataclasses.replace(labeled, groups=labeled.ids)
    answers, census = _answers(contest, labeled), contest.census(images)
    keeper = Keeper.of_model(config, opened)
    with keeper.aside(given_labels):
        keeper.keep_judging(given_labels, config.domain or keeper.newest_domain)
    with keeper.aside(None):
        keeper.keep_earlier(contest.prepared("source_test"))
    if both_decide(contest.candidate, contest.incumbent):
        return _by_decisions(contest, folder, labeled, skipped)
    margin = contest.incumbent.margin
    tally = Tally.of(
        answers,
        skipped or 0,
        census.of_disputes(margin) if census and skipped is not None else margin,
    )
    outcome, (reasons, notes) = tally.outcome, _losses(contest, images or labeled)
    if outcome == BETTER:
        reasons += _hidden_losses(contest, answers, census, is_sheet=skipped is not None)
    grounds = Grounds(
        config.force,
        labels=dataclasses.asdict(tally),
        against=contest.served.key if contest.served else None,
        shortfalls=reasons or [f"The labels leave it {outcome}."] * (outcome != BETTER),
    )
    decision = promote(folder, opened.folder, grounds)
    if not decision.objections:
        record_decision(opened, folder, decision)
    lines = [_tally_text(tally)]
    if grounds.shortfalls and not decision.objections:
        lines += [f"Forced   {reason}" for reason in grounds.shortfalls]
    elif outcome == BETTER and decision.objections:
        lines.append("Better   on these labels, but that is not enough:")
    else:
        lines.append(_outcome_text(tally, census if skipped is not None else None, margin))
    lines += [
        f"Held     {reason}" for reason in decision.objections if outcome == BETTER or reasons
    ]
    lines += [f"         {note}" for note in notes if outcome == BETTER]
    if decision.objections and (outcome == WORSE or reasons):
        flags = {"model": folder.path if contest.served else None, "target": "IMAGES"}
        teach = command("cida", **flags, shots=_path(config.labels), output_dir="NEW_RUN")
        if margin:
            given = {"model": config.model, "images": "MORE_IMAGES", "shots": _path(config.labels)}
            teach = command("distill", **given, output_dir="NEW_RUN", export_dir=folder.path)
        lines.append(f"Next     These labels can teach a better one: {teach}")
    result = Promotion(
        not decision.objections,
        outcome,
        tally.wins,
        tally.losses,
        tally.labels_needed,
        tuple(decision.objections),
        tuple(decision.exports.values()),
    )
    return result, lines


def _by_decisions(
    contest: _Contest, folder: ServingFolder, labeled: Domain, skipped: int | None
) -> tuple[Promotion, list[str]]:
    config, opened = contest.config, contest.opened
    if skipped is None:
        require_fair(config, config.labels, labeled)
    if not (found := Contest.of(labeled, contest.candidate, contest.incumbent, skipped)):
        raise InputError(f"{labeled.origin} has no image of a good part or a defect to count")
    outcome, tally = found.outcome, found.tally
    is_fitted_anew = opened.folder.architecture.knows_good_parts
    reasons = [] if is_fitted_anew else _losses(contest, labeled)[0]
    reasons += [f"The labels leave it {outcome}."] * (outcome != BETTER)
    against = contest.served.key if contest.served else None
    grounds = Grounds(
        config.force, labels=dataclasses.asdict(tally), against=against, shortfalls=reasons
    )
    decision = promote(folder, opened.folder, grounds)
    if not decision.objections:
        record_decision(opened, folder, decision)
    lines = [f"Labels   {found}", *(f"Held     {reason}" for reason in decision.objections)]
    if decision.objections and outcome == UNDECIDED:
        more = (
            "more labeled images" if found.gain else "labeled folders, or an audit, of both kinds"
        )
        lines.append(
            f"Next     Give {more}, so that the two can be compared at equal false rejects."
        )
    exports = tuple(decision.exports.values())
    counts = tally.wins, tally.losses, 0
    return Promotion(
        not decision.objections, outcome, *counts, tuple(decision.objections), exports
    ), lines


def _path(data: Data) -> PathLike:
    return data if is_path(data) else "LABELS"


def _skipped(contest: _Contest, labeled: Domain) -> int | None:
    """How many rows were passed over, if the labels are those of a comparison's sheet."""
    sheet = sheets.sheet_at("labels", contest.config.labels, contest.config.data_dir)
    if not sheet or not (drawn := sheets.read_disputes(sheet, labeled)):
        return None
    if drawn[0] != {contest.pair}:
        raise InputError(
            f"{labeled.origin} was drawn for two other models, and cannot tell these apart: it is "
            "another run's, or the model in service has changed. It still serves as --shots. "
            "--images in place of --labels draws a new one"
        )
    return drawn[1]


def _answers(contest: _Contest, labeled: Domain) -> Paired:
    models = contest.candidate, contest.incumbent
    fair = reading.unlearnt(labeled, np.union1d(models[0].memory.marks, models[1].marks))
    if (answers := paired(fair, *models)) is None:
        raise InputError(f"{labeled.origin}: all of its images were trained on; label others")
    known = {*models[0].class_names, *models[1].class_names, JUNK}
    for label, *given in zip(answers.truth, answers.before, answers.after, strict=True):
        # It would count for neither model, and so could hide a loss.
        if label not in known and (close := lookalikes(label, given)):
            raise InputError(f"{labeled.origin}: {label!r} is probably a typo of {some(close[:1])}")
    return answers


def _losses(contest: _Contest, images: Domain) -> tuple[list[str], list[str]]:
    """What it has lost of the past, which no gain makes up for, and what went unmeasured."""
    step, earlier = contest.opened.folder.lineage.last, contest.prepared("source_test")
    models = contest.candidate, contest.incumbent
    is_current = not contest.served or step["against"] == contest.served.key
    if is_current and "forgets" in step and not earlier:
        return list(step["forgets"]), step["notes"]
    evidence = Evidence(images, earlier=[earlier] if earlier else [])
    verdict = compare(*models, evidence, checks=OF_THE_PAST)
    seen_before = step.get("forgets", []) if is_current and not verdict["forgets"] else []
    if NO_JUNK in seen_before:
        return [NO_JUNK], []
    if seen_before and not rules_out_loss(
        paired(earlier, *models), models[1].class_names, models[1].margin
    ):
        return [*seen_before, "The --source_test is too small, or lacks a class, to undo that."], []
    return verdict["forgets"], verdict["notes"]


def _hidden_losses(
    contest: _Contest, answers: Paired, census: Census | None, is_sheet: bool
) -> list[str]:
    """Why more wins than losses may still not make it better."""
    agreed: dict[str, float] = {}
    if is_sheet and census:
        agreed = {name: n * len(answers) / census.disputed for name, n in census.agreed.items()}
    if lost := answers.lost_classes(agreed):
        return [f"It loses most of the images of {some(map(str, lost))} that the other gets right."]
    each_once = dict.fromkeys(contest.candidate.class_names, 1)
    census = census or Census(each_once, each_once, {})
    if not is_sheet and (lacking := census.uncovered_by(set(answers.truth))):
        return [f"The labels lack {some(lacking)}, and so cannot speak for the whole domain."]
    return []


def _tally_text(tally: Tally) -> str:
    skipped = f" {tally.skipped:,} skipped count against whichever is ahead." * bool(tally.skipped)
    return (
        f"Labels   Of {tally.labeled:,} images, only this model is right on {tally.wins:,}, "
        f"and only the other on {tally.losses:,}.{skipped}"
    )


def _outcome_text(tally: Tally, census: Census | None, margin: float) -> str:
    if margin and tally.outcome == BETTER:
        return _close_text(margin)
    if tally.outcome != UNDECIDED:
        return (
            "Better   than the other model."
            if tally.outcome == BETTER
            else "Worse    It stays held."
        )
    asked = min(census.disputed, PROMOTION.most_asked) if census else np.inf
    redraw = "--images=UNLABELED in place of --labels draws a sheet of images that tell them apart."
    if tally.labeled >= asked:
        return f"Undecided, and the sheet is used up. {redraw}"
    if not census and not tally.wins + tally.losses:
        return f"Undecided: the two models do alike on all of these. {redraw}"
    return f"Undecided: label about {tally.labels_needed:,} more, and run this again."
