"""Compares two models that pass and reject parts: by escapes and false rejects, not by accuracy."""

import dataclasses

import numpy as np
from scipy.stats import rankdata

from cidatf.checks.compare import Incumbent, unlearnt
from cidatf.checks.estimates import CLEAR, Estimate
from cidatf.checks.paired import BETTER, UNDECIDED, WORSE, Paired, Tally
from cidatf.checks.promises import Trial
from cidatf.checks.verdict import Verdict, stated
from cidatf.data.domain import Domain
from cidatf.data.names import JUNK
from cidatf.model.model import Model
from cidatf.recipes import PROMISES
from cidatf.results import PASS

_NO_LABELS = (
    "Only labels can show whether it lets fewer defects pass than the other model, or stops fewer "
    "good parts."
)
# Of each kind. Labels of one kind alone would favour whichever model leans to it.
_FEWEST = 10


def both_decide(candidate: Model, incumbent: Incumbent) -> bool:
    point = candidate.predictor.point
    return bool(point and point.promise.good and incumbent.decider)


def stopped(candidate: Model, incumbent: Incumbent, images: Domain) -> list[np.ndarray]:
    """Which images the incumbent does not pass, and which the candidate does not."""
    assert incumbent.decider is not None
    answers = incumbent.decider.ask(images), candidate.predictor.classify_prepared(images)
    return [np.array(each.decisions) != PASS for each in answers]


@dataclasses.dataclass(frozen=True)
class Contest:
    """The candidate wins a defect that only it stops, and a good part that only it passes.

    Attributes:
        escapes, false_rejects: How many the incumbent has, and how many the candidate.
        gain: In the area under the ROC curve: the defects caught, averaged over all rates of false
            rejects. Only a fair sample has it.
        false_alarms: Of the good parts that are taken for unknown. No threshold lets those pass,
            and so the curve does not show them.
        is_asked: Whether the candidate makes another promise, so that a trade is wanted.
    """

    defects: Tally
    good_parts: Tally
    escapes: tuple[int, int]
    false_rejects: tuple[int, int]
    gain: Estimate | None
    margin: float
    is_of_disputes: bool = False
    false_alarms: Tally | None = None
    is_asked: bool = False

    @classmethod
    def of(
        cls, labeled: Domain, candidate: Model, incumbent: Incumbent, skipped: int | None = None
    ) -> "Contest | None":
        """`skipped` is given for a sheet of the images on which the two differ."""
        point, decider = candidate.predictor.point, incumbent.decider
        assert point is not None and decider is not None
        if not (
            fair := unlearnt(labeled.take(labeled.required_labels() != JUNK), candidate, incumbent)
        ):
            return None
        answers = decider.ask(fair), candidate.predictor.classify_prepared(fair)
        before, after = (np.array(each.decisions) != PASS for each in answers)
        is_defect, gain = fair.required_labels() != point.promise.good, None
        if skipped is None and min(is_defect.sum(), (~is_defect).sum()) >= _FEWEST:
            trials = (Trial(each, is_defect, np.arange(len(fair))) for each in answers)
            promises = decider.promise, point.promise
            theirs, ours = map(Trial.suspicion, trials, promises)
            gain = area_gained(theirs, ours, is_defect)
        defects, good_parts = (
            Tally.of(Paired(is_defect[rows], before[rows], after[rows]), skipped or 0)
            for rows in (is_defect, ~is_defect)
        )
        escapes = int(np.sum(is_defect & ~before)), int(np.sum(is_defect & ~after))
        false_rejects = int(np.sum(~is_defect & before)), int(np.sum(~is_defect & after))
        flags = (each.is_unknown[~is_defect] for each in answers)
        alarms = Tally.of(Paired(is_defect[~is_defect], *flags))
        is_asked = dataclasses.replace(decider.promise, good=point.promise.good) != point.promise
        counts = defects, good_parts, escapes, false_rejects
        return cls(*counts, gain, incumbent.margin, skipped is not None, alarms, is_asked)

    @property
    def outcome(self) -> str:
        """Clearly ahead in one and not behind in the other. The whole curve judges a trade."""
        tallies = self.defects, self.good_parts
        outcomes = [tally.outcome for tally in tallies]
        if not self.is_of_disputes and min(tally.labeled for tally in tallies) < _FEWEST:
            return UNDECIDED
        if BETTER in outcomes and all(t.wins >= t.losses + t.skipped for t in tallies):
            return BETTER
        only_loses = all(t.losses >= t.wins for t in tallies)
        if only_loses and WORSE in map(self._within_margin, tallies):
            return WORSE
        is_trade = BETTER in outcomes or (self.is_asked and not only_loses)
        # What it loses and gets nothing for, the curve cannot excuse. A student's margin can.
        unpaid = [*filter(None, [self.false_alarms]), *(() if is_trade else tallies)]
        is_excused = all(t.outcome != WORSE or self._within_margin(t) == BETTER for t in unpaid)
        if is_excused and self.gain and self.gain.low >= -max(PROMISES.tolerated_loss, self.margin):
            return BETTER
        return WORSE if self.gain and self.gain.high < -self.margin else UNDECIDED

    def _within_margin(self, tally: Tally) -> str:
        return dataclasses.replace(tally, margin=self.margin).outcome

    @property
    def tally(self) -> Tally:
        pairs = zip(
            *(dataclasses.astuple(t)[:3] for t in (self.defects, self.good_parts)), strict=True
        )
        return Tally(*map(sum, pairs))

    def __str__(self) -> str:
        text = (
            f"Of {self.defects.labeled:,} defects it lets {self.escapes[1]:,} pass, and the other "
            f"model {self.escapes[0]:,}. Of {self.good_parts.labeled:,} good parts it stops "
            f"{self.false_rejects[1]:,}, and the other {self.false_rejects[0]:,}."
        )
        if (alarms := self.false_alarms) and alarms.outcome == WORSE:
            text += f" It takes {alarms.losses - alarms.wins:,} more good parts for unknown."
        if not self.gain:
            return text
        value, low, high = (f"{100 * each:+.1f}" for each in self.gain)
        return (
            f"{text} At equal false rejects it catches {value} points ({low} to {high}) on average."
        )


def area_gained(before: np.ndarray, after: np.ndarray, is_defect: np.ndarray) -> Estimate:
    """Between two (N,) scores, with the 90% interval of DeLong, DeLong and Clarke-Pearson."""

    def placements(rows: np.ndarray) -> np.ndarray:
        shares = ((rankdata(s)[rows] - rankdata(s[rows])) / np.sum(~rows) for s in (before, after))
        return np.diff([*shares], axis=0)[0]

    defects, good_parts = placements(is_defect), placements(~is_defect)
    half = CLEAR * sum(each.var(ddof=1) / len(each) for each in (defects, good_parts)) ** 0.5
    return Estimate(*map(float, defects.mean() + np.array([0, -half, half])))


def judge_decisions(labeled: Domain | None, candidate: Model, incumbent: Incumbent) -> Verdict:
    if not both_decide(candidate, incumbent):
        # Nothing else has judged a model of good parts.
        is_unjudged = candidate.classifier.architecture.knows_good_parts
        return stated("doubtful", _NO_LABELS) if is_unjudged else stated("ok")
    if not labeled or not (contest := Contest.of(labeled, candidate, incumbent)):
        return stated("doubtful", _NO_LABELS)
    if contest.outcome == BETTER:
        return stated("ok") | {"notes": [str(contest)]}
    if contest.outcome == WORSE:
        return stated("failed", f"The other model decides better. {contest}")
    return stated("doubtful", f"The labels do not rule out that it decides worse. {contest}")
