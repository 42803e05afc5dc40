"""Sets the thresholds that keep a promise on fresh images, from labels that training never saw.

Both bounds are exact binomial ones, and count each group of images once.
"""

import dataclasses
import itertools
import math

import numpy as np
from scipy.stats import binom

from cidatf.checks.estimates import Estimate, Sample
from cidatf.data.groups import one_of_each
from cidatf.errors import InputError
from cidatf.learn.labeling.good_parts import EVEN, rarely_exceeded
from cidatf.model.architecture import Architecture
from cidatf.model.operating_point import OperatingPoint, Promise
from cidatf.recipes import PROMISES
from cidatf.results import PASS, REJECT, REVIEW, Predictions

# Above any suspicion.
NEVER = 2.0


class CannotPromise(InputError):
    """`needed` more labels would do, or 0 where it is the model that falls short."""

    def __init__(self, message: str, needed: int = 0) -> None:
        super().__init__(message)
        self.needed = needed


@dataclasses.dataclass(frozen=True)
class Trial:
    """A model's answers for labeled images, with their (N,) true classes and their groups.

    Attributes:
        ceiling: The suspicion from which no part may pass, whatever the labels allow.
    """

    answers: Predictions
    truth: np.ndarray
    groups: np.ndarray
    ceiling: float = NEVER

    @classmethod
    def of(
        cls, model: Architecture, answers: Predictions, truth: np.ndarray, groups: np.ndarray
    ) -> "Trial":
        # Labels of easy defects would raise the threshold over those that no label has shown.
        ceiling = EVEN if model.knows_good_parts else NEVER
        return cls(answers, truth, groups, ceiling)

    def take(self, rows: np.ndarray) -> "Trial":
        scores = {name: getattr(self.answers, name)[rows] for name in ("probabilities", "unknown")}
        answers = dataclasses.replace(self.answers, paths=[], decisions=None, **scores)
        return Trial(answers, self.truth[rows], self.groups[rows], self.ceiling)

    def suspicion(self, promise: Promise) -> np.ndarray:
        answers = self.answers
        return np.asarray(
            promise.suspicion(answers.class_names, answers.probabilities, answers.unknown)
        )

    def decisions(self, point: OperatingPoint) -> np.ndarray:
        answers = self.answers
        scores = answers.probabilities, answers.unknown, answers.unknown_threshold
        names = np.array(point.promise.decisions(answers.class_names), object)
        return names[point.decide(answers.class_names, *scores).numpy()]

    def independent(self, kind: np.ndarray) -> np.ndarray:
        """The rows of one image of this kind from each group."""
        return np.flatnonzero(kind)[one_of_each(self.groups[kind])]

    def rates(self, point: OperatingPoint) -> dict[str, Estimate | None]:
        """Escapes are a share of the defects, false rejects of the good parts, the rest of all."""
        made, is_good = self.decisions(point), self.truth == point.promise.good
        every = np.ones(len(made), bool)
        if point.promise.good is None:
            shares = {"errors": (made != self.truth, made != REVIEW)}
        else:
            shares = {
                "escapes": (made == PASS, ~is_good),
                "false_rejects": (made == REJECT, is_good),
            }
        return {
            name: Sample.plain(rows.sum()).clustered(self.groups[rows]).share(hits[rows])
            if rows.any()
            else None
            for name, (hits, rows) in (shares | {"reviewed": (made == REVIEW, every)}).items()
        }


def fewest_for(share: float, misses: int = 0) -> int:
    """The fewest images among which so few misses show that at least `share` are hits."""
    start = math.ceil(math.log(PROMISES.risk) / math.log(share))
    return next(n for n in itertools.count(start) if _shows(misses, n, share))


def _shows(misses: int | np.ndarray, count: int, share: float) -> np.ndarray:
    return binom.cdf(misses, count, 1 - share) <= PROMISES.risk


def point_for(promise: Promise, trial: Trial) -> OperatingPoint:
    """Raises `CannotPromise`."""
    suspicion = trial.suspicion(promise)
    if promise.good is None:
        assert promise.precision is not None
        rows = trial.independent(~trial.answers.is_unknown)
        is_wrong = np.array(trial.answers.labels, object) != trial.truth
        limit = _precise_below(
            suspicion[rows], is_wrong[rows], promise.precision, len(rows), "images"
        )
        return OperatingPoint(promise, limit, NEVER)
    is_good = trial.truth == promise.good
    if promise.recall is None:
        goods = suspicion[trial.independent(is_good)]
        _require(len(goods), round(1 / PROMISES.false_rejects) - 1, "good parts", "a threshold")
        limit = float(np.nextafter(np.float32(rarely_exceeded(goods)), np.float32(NEVER)))
    else:
        _require(int(is_good.sum()), 1, "good parts", "a threshold")
        defects = np.sort(suspicion[trial.independent(~is_good)])
        _require(
            len(defects), fewest_for(promise.recall), "defects", f"a recall of {promise.recall:g}"
        )
        limit = defects[_shows(np.arange(len(defects)), len(defects), promise.recall).sum() - 1]
        limit = without_needless_escapes(limit, suspicion, is_good)
    if promise.precision is None:
        return OperatingPoint(promise, min(limit, trial.ceiling), limit)
    rows = one_of_each(trial.groups)
    bad = int(np.sum(~is_good[rows]))
    sure = -_precise_below(-suspicion[rows], is_good[rows], promise.precision, bad, "defects")
    return OperatingPoint(promise, min(limit, trial.ceiling), max(limit, sure))


def without_needless_escapes(limit: float, suspicion: np.ndarray, is_good: np.ndarray) -> float:
    """Lowers a threshold to midway above the last good part that passes, which costs none."""
    last = suspicion[is_good & (suspicion < limit)].max(initial=0)
    return float((last + suspicion[suspicion > last].min(initial=limit)) / 2)


def _require(count: int, fewest: int, what: str, aim: str) -> None:
    if count < fewest:
        raise CannotPromise(
            f"{aim} takes at least {fewest:,} labeled {what}, and there are {count:,}. Label "
            f"{fewest - count:,} more; images of one group count once",
            fewest - count,
        )


def _precise_below(
    scores: np.ndarray, is_wrong: np.ndarray, precision: float, at_hand: int, what: str
) -> float:
    """The highest threshold under which so many are right, tested from the surest images on.

    The search stops at the first failure, so that its many tests risk no more than one does.
    `at_hand` counts the images that could be right, and `what` names them.
    """
    fewest, order = fewest_for(precision), np.argsort(scores, kind="stable")
    _require(at_hand, fewest, what, f"a precision of {precision:g}")
    ranked, errors = np.append(scores[order], NEVER), np.cumsum(is_wrong[order])
    counts = np.arange(1, len(scores) + 1)
    allowed = binom.ppf(PROMISES.risk, counts, 1 - precision)
    # Only where one more error is allowed is a test worth its risk.
    is_tested = (np.diff(allowed, prepend=0) > 0) & (counts >= PROMISES.first_tested * at_hand)
    limit = None
    for count in [*counts[is_tested], len(scores)]:
        # No threshold parts equal scores, and the surest ones often are.
        below = int(np.searchsorted(ranked, ranked[count - 1], "right"))
        if not _shows(errors[below - 1], below, precision):
            break
        limit = float((ranked[below - 1] + ranked[below]) / 2)
    if limit is None:
        raise CannotPromise(
            f"a precision of {precision:g} cannot be promised: the model is wrong on "
            f"{errors[below - 1]:,} of its {below:,} surest answers. Ask for less, or teach it more"
        )
    return limit
