"""Gathers what two models answer: on a run's images, on the stored exams, and on replayed ones."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cidatf.checks.answers import GIVEN, Answers
from cidatf.checks.claims import MEMORY, Terms, claims_of
from cidatf.checks.decision import Decision, decide
from cidatf.data.domain import Domain, objects
from cidatf.data.photos import is_marked
from cidatf.examples.keeping import stored_digests
from cidatf.examples.store import SHEET, SHOTS
from cidatf.model.lineage import Lineage, learnt_by, renamed
from cidatf.recipes import GATE
from cidatf.results import PASS, Predictions

if TYPE_CHECKING:
    from cidatf.commands.evidence_file import Evidence, EvidenceFile
    from cidatf.commands.keeper import Keeper
    from cidatf.commands.rivals import Rival, Side
    from cidatf.examples.labels import Label
    from cidatf.features.spaces import InputSpace
    from cidatf.service.folder import ServingFolder

_UNSTORED = (
    "Some earlier domains could not be checked on real images, because they have no exam in an "
    "example store. Give labeled images of each as --source_test."
)


@dataclasses.dataclass(frozen=True)
class Shown:
    """Images of one domain, to compare the two models on. With no name, it is the newest.

    Attributes:
        space: What they are prepared for, if they are.
        sets_point: Whether their labels set the candidate's operating point.
    """

    images: Domain
    domain: str
    is_new: bool = True
    space: InputSpace | None = None
    sets_point: bool = False


def targets_shown(keeper: Keeper, target: Domain | None, unnamed: str = "") -> list[Shown]:
    """Of a run's prepared target, each folder of which is a domain."""
    parts = target.without_labels().by_place() if target else []
    return [Shown(part, keeper.name_of(part, unnamed), space=keeper.space) for part in parts]


def tests_shown(
    keeper: Keeper, test: Domain | None, earlier: Sequence[Domain | None], name: str | None = None
) -> list[Shown]:
    """Of a run's prepared tests: of its new domain, which has this `name`, and of earlier ones."""
    own = [Shown(test, name or keeper.new_name, space=keeper.space)] if test else []
    return own + [Shown(d, keeper.earlier_name(d), False, keeper.space) for d in earlier if d]


@dataclasses.dataclass
class Comparison:
    """A candidate and its rival.

    Attributes:
        keeper: Of the candidate's own lineage.
        pictures: Of the rows whose images are at hand, by their marks.
    """

    keeper: Keeper
    class_names: Sequence[str]
    candidate: Callable[[], Side]
    rival: Rival
    file: EvidenceFile
    pictures: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def lineage(self) -> Lineage:
        return self.keeper.lineage

    @property
    def evidence(self) -> Evidence:
        return self.file.against(self.rival.key)

    @property
    def new_domains(self) -> list[str]:
        """Those that the candidate has learnt and the rival has not, or else its newest."""
        own = self.evidence.answers
        names = [*own.domains[own.is_new], *self.lineage.learnt_since(self.rival.steps)]
        return list(dict.fromkeys(names)) or [self.keeper.newest_domain or ""]

    @property
    def margin(self) -> float:
        """A student has it against a large model. Against students, losses would add up."""
        return 0 if self.rival.is_student else self.lineage.margin

    @property
    def is_edit_of_rival(self) -> bool:
        """Such changes are the user's own, and need no proof."""
        return self.rival.is_cleared and self.rival.key in self.lineage.keys_through_edits()

    def add(self, shown: Shown, is_sheet: bool = False) -> list[str]:
        """Returns the images' marks. A sheet had one image of each group already."""
        from cidatf.data.groups import groups_of, one_of_each
        from cidatf.features.preparation import Preparer

        candidate, rival, known = self.candidate(), self.rival.load(), self.evidence
        space, images = candidate.space, shown.images
        assert space is not None
        if images.labels is None and not is_sheet:
            order = np.random.default_rng(len(images)).permutation(len(images))
            images = images.take(np.sort(order[: GATE.most_compared]))
        if shown.space != space:
            images = Preparer(space, self.keeper.config)(images.as_listed())[0] or images.take(
                slice(0)
            )
        if not images:
            return []
        marks = objects(stored_digests(images, self.keeper.space))
        has_row = np.isin(marks, [*known.answers.marks])
        ours = candidate.answers(images, space, self.keeper.config)
        theirs = rival.answers(images, space, self.keeper.config)
        labels = objects([""] * len(images)) if images.labels is None else images.labels
        columns = {"before": self._names(theirs, True), "after": self._names(ours, False)}
        columns |= {"stopped_before": _stopped(theirs), "stopped_after": _stopped(ours)}
        columns["sets_point"] = self._sets_point(labels) & shown.sets_point
        rows = np.flatnonzero([mark not in known.seen for mark in marks])
        if len(rows) and not is_sheet:
            rows = rows[~is_marked(images.take(rows), np.union1d(candidate.marks, rival.marks))]
            # Near copies are looked for within a class, and the candidate's must do.
            classes = np.where(labels == "", objects(ours.labels), labels)
            grouped = dataclasses.replace(images, labels=classes).take(rows)
            rows = rows[one_of_each(groups_of(grouped))]
        rows = rows[np.sort(np.unique(marks[rows], return_index=True)[1])]
        domain = shown.domain or self.new_domains[-1]
        about = {"domains": domain, "is_new": shown.is_new, "is_sampled": labels == ""}
        fresh = Answers.of(marks=marks, labels=labels, **about, **columns).take(rows)
        given = has_row & (labels != "")
        again = {name: column[given] for name, column in columns.items() if shown.sets_point}
        known.answers = known.answers.updated(
            marks[given].tolist(), labels=labels[given], drawn=GIVEN, **again
        ).joined(fresh)
        known.seen |= {*marks}
        self.pictures |= dict(zip(marks, images.pictures, strict=True))
        return marks.tolist()

    def _names(self, answers: Predictions, is_rivals: bool) -> np.ndarray:
        """As the candidate names its classes."""
        edits = self.lineage.edits_since(self.rival.steps) if is_rivals else []
        return objects([renamed(name, edits) or "" for name in answers.names_or_blanks])

    def _sets_point(self, labels: np.ndarray) -> np.ndarray:
        """The defects set a threshold for a recall, and the good parts any other."""
        point = self.lineage.last.get("point", {})
        return (labels == point.get("good")) != bool(point.get("recall"))

    def add_stored(self) -> None:
        new = self.new_domains
        for name, images in self._stored(with_open_rows=True).items():
            self.add(Shown(images, name, name in new))

    @property
    def is_up_to_date(self) -> bool:
        """Whether its evidence lacks nothing that a model would have to be asked for."""
        return MEMORY in self.evidence.seen and not self._stored(with_open_rows=False)

    def _stored(self, with_open_rows: bool) -> dict[str, Domain]:
        """The exams, and the new domains' other images, unless a student has learnt those.

        The open rows have their answers, but a sheet needs their pictures.
        """
        known, new = self.evidence.answers, self.new_domains
        unlabeled = {*known.marks[~known.is_labeled]}
        differs = (known.before != known.after) | (known.stopped_before != known.stopped_after)
        open_rows = {*known.marks[known.is_askable & differs & with_open_rows]}
        learnt = {*new, *learnt_by(self.rival.steps), *learnt_by(self.lineage.runs)}

        def is_wanted(mark: str, domain: str, is_exam: bool, label: Label) -> bool:
            has_label = bool(label.name)
            if mark in self.evidence.seen:
                return is_exam and mark in (unlabeled if has_label else open_rows)
            if is_exam:
                # A sheet picks its images, so its labels alone say little of an unlearnt domain.
                return domain in learnt or (has_label and label.kind not in (SHEET, SHOTS))
            return domain in new and not has_label and not self.lineage.margin

        return self.keeper.to_judge_on(self.class_names, is_wanted)

    def add_stand_ins(self, unseen: Sequence[str] = ()) -> None:
        """For what no image shows: a student's `unseen` domains, and the rival's memory."""
        known = self.evidence
        if MEMORY in known.seen:
            return
        known.seen.add(MEMORY)
        for name in unseen if self.margin else ():
            rows = Answers.of(before=self.class_names, domains=name, is_new=False, is_sampled=False)
            known.answers = known.answers.joined(rows)
        if self.keeper.covers(self.rival.steps):
            return
        ours, theirs = self.candidate(), self.rival.load()
        if not (space := ours.space) or theirs.space != space or not theirs.replay:
            return
        count = GATE.replayed * len(np.unique(theirs.replay.labels))
        inputs, labels = theirs.replay.sample(count, np.random.default_rng(0))
        samples = Domain(MEMORY, inputs, objects([""] * len(inputs)))
        before, after = (
            side.answers(samples, space, self.keeper.config) for side in (theirs, ours)
        )
        names = {"before": self._names(before, True), "after": self._names(after, False)}
        rows = Answers.of(**names, domains=MEMORY, is_new=False, is_sampled=False)
        known.answers = known.answers.joined(rows.take(before.probabilities.argmax(1) == labels))

    def spend_labels(self, home: ServingFolder | None) -> None:
        """Those known so far, if it has been rolled back here or at the `home` that it had."""
        folders = filter(None, (self.keeper.serving, home))
        self.file.spend_labels(max(folder.withdrawals(self.lineage.keys) for folder in folders))

    def add_earlier_test(self, shown: Shown) -> None:
        """It takes the place of the stand-ins for the classes that it shows."""
        self.add(shown)
        names, counts = np.unique(shown.images.required_labels(), return_counts=True)
        known = self.evidence.answers
        is_shown = known.stands_in & np.isin(known.before, names[counts > GATE.fewest_lost])
        self.evidence.answers = known.take(~is_shown)

    def answers(self) -> Answers:
        """Less the retired domains."""
        known = self.evidence.answers
        is_retired = ~known.is_new & np.isin(known.domains, self.keeper.retired_domains())
        is_spent = np.array([mark in self.file.spent for mark in known.marks], bool)
        return dataclasses.replace(known, is_spent=is_spent).take(~is_retired)

    def terms(self, answers: Answers, has_collapsed: bool) -> Terms:
        point, steps = self.lineage.last.get("point", {}), self.rival.steps
        # Whoever asks for another promise has chosen its trade.
        is_asked = any(step.get("asked") for step in self.lineage.points_since(steps))
        compares_decisions = self.rival.point and self.rival.point["good"] and not is_asked
        is_blind = not self.margin and answers.is_new.all() and not self.keeper.covers(steps)
        is_stranger = self.keeper.serving.exists and not self.keeper.serving.belongs_to(
            self.lineage
        )
        return Terms(
            self.margin,
            self.class_names,
            [
                renamed(name, self.lineage.edits_since(steps)) or ""
                for name in self.rival.class_names
            ],
            point.get("good") if compares_decisions else None,
            point.get("recall"),
            must_gain=has_collapsed or is_blind or is_stranger or not self.rival.is_cleared,
            was_withdrawn=self.file.rollbacks > 0,
        )

    def decision(self, answers: Answers, has_collapsed: bool) -> Decision:
        if self.is_edit_of_rival and not self.file.rollbacks:
            return Decision()
        return decide(claims_of(answers, self.terms(answers, has_collapsed)), answers)

    def notes(self, answers: Answers) -> list[str]:
        is_checked = self.is_edit_of_rival or self.keeper.covers(self.rival.steps)
        return [] if is_checked or (~answers.is_new & answers.is_given).any() else [_UNSTORED]


def _stopped(answers: Predictions) -> np.ndarray:
    return np.array(answers.decisions or [PASS] * len(answers.unknown)) != PASS
