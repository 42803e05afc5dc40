"""Two models on the same labeled images, and a test that allows a look after every label."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import betainc, betaln, logsumexp

from cidatf.recipes import PROMOTION

BETTER, WORSE, UNDECIDED = "better", "worse", "undecided"
_MOST_FORECAST = 200
_STAKES = 1000


@dataclasses.dataclass(frozen=True)
class Paired:
    """(N,) class names: the true ones, the incumbent's and the candidate's."""

    truth: np.ndarray
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def pooled(cls, parts: Sequence["Paired | None"]) -> "Paired | None":
        columns = [vars(part).values() for part in parts if part]
        return cls(*map(np.concatenate, zip(*columns, strict=True))) if columns else None

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def gains(self) -> np.ndarray:
        """1 where only the candidate is right, and -1 where only the incumbent is."""
        return (self.after == self.truth).astype(int) - (self.before == self.truth)

    def net_losses(self) -> Counter[str]:
        """Of the classes that lose more images than they gain."""
        return Counter(self.truth[self.gains < 0]) - Counter(self.truth[self.gains > 0])

    def lost_classes(self, agreed: Mapping[str, float]) -> list[str]:
        """Those that clearly lose most of their right answers.

        `agreed` counts further images of each class, which both models are taken to get right.
        """
        lost = []
        for name, net in self.net_losses().most_common():
            own = self.truth == name
            right = np.sum(self.before[own] == name) + agreed.get(name, 0)
            wins = int(np.sum(self.gains[own] > 0))
            if net > PROMOTION.lost_share * right and is_clear(wins + net, wins):
                lost.append(name)
        return lost


def e_value(wins: float, losses: float) -> float:
    """2^(w+l+1) times the integral of p^w (1-p)^l from 1/2 to 1 (arXiv 2006.04347).

    It is the likelihood of a side that is ahead, against that of a fair coin.
    """
    whole = (wins + losses + 1) * np.log(2) + betaln(wins + 1, losses + 1)
    with np.errstate(divide="ignore"):
        return float(np.exp(min(whole + np.log(betainc(losses + 1, wins + 1, 0.5)), 700)))


def is_clear(wins: float, losses: float) -> bool:
    return e_value(wins, losses) >= PROMOTION.evidence


def e_value_above(wins: float, losses: float, ties: float, bar: float) -> float:
    """Of a mean gain above `bar`, within -1..1: the mean wealth of all steady bets on that.

    At a bar of 0 ties say nothing, and it is `e_value`.
    """
    if not bar:
        return e_value(wins, losses)
    stakes = (np.arange(_STAKES) + 0.5) / _STAKES / (1 + bar)
    logs = np.log1p(np.outer(stakes, np.array([1, -1, 0]) - bar)) @ [wins, losses, ties]
    return float(np.exp(min(logsumexp(logs) - np.log(_STAKES), 700)))


def fewest_wins(most_losses: int, bar: float = 0) -> list[int]:
    """The wins that decide, against each number of losses from 0."""
    found = [0]
    for losses in range(most_losses + 1):
        found.append(next(w for w in itertools.count(found[-1]) if _clears(w, losses, 0, bar)))
    return found[1:]


def _clears(wins: float, losses: float, ties: float, bar: float) -> bool:
    return e_value_above(wins, losses, ties, bar) >= PROMOTION.evidence


@dataclasses.dataclass(frozen=True)
class Tally:
    """`labeled` counts the images on which both are right, or both wrong, too.

    A skipped image counts against whichever model is ahead, so that skipping decides nothing.
    A student has a `margin`: it is "better" if it loses less than that on the average image.
    """

    labeled: int
    wins: int
    losses: int
    skipped: int = 0
    margin: float = 0

    @classmethod
    def of(cls, paired: Paired, skipped: int = 0, margin: float = 0) -> "Tally":
        gains = paired.gains
        return cls(len(paired), int(np.sum(gains > 0)), int(np.sum(gains < 0)), skipped, margin)

    @property
    def outcome(self) -> str:
        ties = self.labeled - self.wins - self.losses
        if _clears(self.wins, self.losses + self.skipped, ties, -self.margin):
            return BETTER
        is_worse = _clears(self.losses, self.wins + self.skipped, ties, self.margin)
        return WORSE if is_worse else UNDECIDED

    @property
    def labels_needed(self) -> int:
        """About how many more would decide, if they fell as these did."""
        if self.outcome != UNDECIDED:
            return 0
        behind, ahead, bar = self.losses, self.wins, -self.margin
        if ahead - behind < bar * self.labeled:
            behind, ahead, bar = ahead, behind, -bar
        # A few imagined labels keep the first few labels from ruling the forecast.
        lead, telling = (
            (ahead + 2) / (ahead + behind + 2.5),
            (ahead + behind + 1) / (self.labeled + 1),
        )
        for more in range(1, _MOST_FORECAST):
            gained = more * telling
            ties = self.labeled - ahead - behind + more - gained
            if _clears(
                ahead + gained * lead, behind + self.skipped + gained * (1 - lead), ties, bar
            ):
                return more
        return _MOST_FORECAST
