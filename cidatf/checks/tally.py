"""The gate's one test. It needs only counts, and allows a look after every label.

reports/templates/claims.js does the same on the page.
"""

import dataclasses

import numpy as np
from scipy.special import bdtr, betainccinv

from cidatf.recipes import GATE

HOLDS, OPEN, REFUTED = "holds", "open", "refuted"
STAKES = 1000


def e_value(wins: float, losses: float, ties: float = 0, bar: float = 0) -> float:
    """The evidence for a mean gain above `bar`: the mean wealth of all steady bets on that.

    At a bar of 0 it is 2^(w+l+1) times the integral of p^w (1-p)^l from 1/2 to 1, as in
    arXiv 2006.04347.
    """
    stakes = (np.arange(STAKES) + 0.5) / STAKES / (1 + bar)
    logs = np.log1p(np.outer(stakes, np.array([1, -1, 0]) - bar)) @ [wins, losses, ties]
    return float(np.exp(np.minimum(logs, 600)).mean())


def most_share(count: int, images: int) -> float:
    """The exact upper bound on a share of all images, from a sample (Clopper and Pearson)."""
    return float(betainccinv(count + 1, images - count, GATE.risk)) if count < images else 1.0


def most_count(share: float, images: int) -> int:
    """The largest count whose `most_share` is within this share, or -1 if not even 0 is."""
    return int(np.sum(bdtr(np.arange(images), images, share) <= GATE.risk)) - 1


@dataclasses.dataclass(frozen=True)
class Tally:
    """What is known of the images on which two models differ, for one claim.

    Attributes:
        at_stake: How many the candidate loses on balance, if every unlabeled one goes against it.
        allowance: How many it may lose.
        slack: The same, as a share of these images.
        wins, losses, ties, skipped: Of those that were drawn at random. A skipped image counts
            against whichever model is ahead, so that skipping decides nothing.
        unlabeled: Those that a person could still be asked about.
        must_gain: Whether the labels must show a gain, and not only a loss within the slack.
        can_win: Whether a label can speak for the candidate, or at best not against it.
        is_presumed: Whether the claim holds until labels refute it.
    """

    at_stake: int
    allowance: int
    slack: float = 0
    wins: int = 0
    losses: int = 0
    ties: int = 0
    skipped: int = 0
    unlabeled: int = 0
    must_gain: bool = False
    can_win: bool = True
    is_presumed: bool = False

    @property
    def status(self) -> str:
        if self.at_stake <= self.allowance or self.is_shown:
            return HOLDS
        if e_value(self.losses, self.wins + self.skipped, self.ties, self.slack) >= GATE.evidence:
            return REFUTED
        return HOLDS if self.is_presumed else OPEN

    @property
    def is_shown(self) -> bool:
        """Whether the labels alone show that it holds."""
        bar = 0 if self.must_gain else -self.slack
        evidence = e_value(self.wins, self.losses + self.skipped, self.ties, bar)
        return evidence >= GATE.evidence and self.losses - self.wins <= max(self.allowance, 0)

    @property
    def is_likely(self) -> bool:
        """Whether it holds, or would if only every second unlabeled image went against it."""
        is_near = self.at_stake - (self.unlabeled + 1) // 2 <= self.allowance
        return self.status == HOLDS or (self.status == OPEN and is_near)

    @property
    def labels_needed(self) -> int:
        """The fewest further labels that could make an open claim hold, or 0 if none could."""
        if self.status != OPEN:
            return 0
        counts = range(1, min(self.unlabeled, GATE.most_asked) + 1)
        return next((count for count in counts if self._at_best(count).status == HOLDS), 0)

    def _at_best(self, labels: int) -> "Tally":
        wins = labels if self.can_win else 0
        return dataclasses.replace(
            self,
            at_stake=self.at_stake - labels - wins,
            wins=self.wins + wins,
            ties=self.ties + labels - wins,
        )
