"""Tests a candidate's claims, and picks the images whose labels would settle the open ones."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cidatf.checks.answers import AT_RANDOM, Answers
from cidatf.checks.claims import EARLIER, GAIN, NEW, Claim, tally
from cidatf.checks.tally import HOLDS, OPEN, REFUTED, Tally
from cidatf.recipes import GATE

# Which claims may stay open.
Waiver = Callable[[Claim, Tally], bool]


def by_default(claim: Claim, found: Tally) -> bool:
    return False


def unattended(claim: Claim, found: Tally) -> bool:
    return claim.subject == NEW or (claim.subject == EARLIER and found.is_likely)


def into_empty_folder(claim: Claim, found: Tally) -> bool:
    return True


@dataclasses.dataclass(frozen=True)
class Decision:
    tested: Sequence[tuple[Claim, Tally]] = ()

    def obstacles(self, waives: Waiver = by_default) -> list[tuple[Claim, Tally]]:
        """The claims that keep the candidate out, the refuted ones first."""
        refuted = [each for each in self.tested if each[1].status == REFUTED]
        unsettled = (each for each in self.tested if each[1].status == OPEN)
        return [*refuted, *(each for each in unsettled if not waives(*each))]

    @property
    def status(self) -> str:
        return next((found.status for _, found in self.obstacles()), HOLDS)

    @property
    def labels_needed(self) -> int:
        """At least: one label may serve several claims."""
        return max((found.labels_needed for _, found in self.tested), default=0)

    @property
    def is_vouched(self) -> bool:
        """Whether all its claims on the new domains hold, and labels speak for it in each."""
        own = [(claim, found) for claim, found in self.tested if claim.subject in (NEW, GAIN)]
        leads = (found.wins > found.losses for claim, found in own if claim.domain is not None)
        return bool(own) and all(found.status == HOLDS for _, found in own) and all(leads)

    def table(self) -> list[dict[str, Any]]:
        """What the terminal, the page and the report show."""
        return [
            {
                "claim": claim.title,
                "status": found.status,
                "images": claim.images,
                "differing": len(claim.rows),
                "wins": found.wins,
                "losses": found.losses,
                "labels_needed": found.labels_needed,
            }
            for claim, found in self.tested
        ]


def decide(claims: Sequence[Claim], answers: Answers) -> Decision:
    return Decision([(claim, tally(claim, answers)) for claim in claims])


def questions(decision: Decision, is_askable: np.ndarray) -> dict[int, str]:
    """The rows of a sheet, in order, and what each is drawn as.

    The open claims take turns, each as often as it needs labels. All go by one random order, so a
    row counts for its whole domain if a purely random sheet of that length would hold it too.
    """
    ranks, turns = np.random.default_rng(len(is_askable)).permutation(len(is_askable)), []
    places: dict[int, int] = {}
    for number, (claim, found) in enumerate(decision.tested):
        if needed := found.labels_needed:
            rows = sorted(claim.rows[is_askable[claim.rows]].tolist(), key=ranks.__getitem__)
            pace = needed * (GATE.new_domain_pace if found.must_gain else 1)
            turns += [(turn / pace, number, row, claim.draw) for turn, row in enumerate(rows, 1)]
            if claim.draw == AT_RANDOM:
                places |= {row: place for place, row in enumerate(rows)}
    asked: dict[int, str] = {}
    for *_, row, draw in sorted(turns):
        if len(asked) < GATE.most_asked:
            is_due = row in places and places[row] <= len(asked)
            asked.setdefault(row, AT_RANDOM if is_due else draw)
    return asked
