"""Where two models differ on unlabeled images. Only those images can tell the two apart."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from cidatf.checks.compare import Incumbent, unlearnt
from cidatf.checks.decisions import both_decide, stopped
from cidatf.checks.estimates import wilson
from cidatf.checks.scores import predicted_names
from cidatf.data.domain import Domain, objects
from cidatf.data.groups import groups_of, one_of_each
from cidatf.model.model import Model
from cidatf.recipes import PROMOTION

# At 1, no label could speak against a model.
_MOST_MARGIN = 0.9
STOPPED = "(stopped)"


@dataclasses.dataclass(frozen=True)
class Census:
    """How many images each class is given: by the incumbent, by the candidate, and by both."""

    before: Mapping[str, int]
    after: Mapping[str, int]
    agreed: Mapping[str, int]

    @property
    def images(self) -> int:
        return sum(self.after.values())

    @property
    def disputed(self) -> int:
        return self.images - sum(self.agreed.values())

    def of_disputes(self, margin: float) -> float:
        """A margin for all images, as one for the disputed. Their share is taken at its most."""
        return min(margin / wilson(self.disputed / self.images, self.images).high, _MOST_MARGIN)

    def uncovered_by(self, classes: Collection[str]) -> list[str]:
        """The largest classes left out, if labels of these cannot speak for the whole domain."""
        for counts in (self.after, self.before):
            others = Counter({name: n for name, n in counts.items() if name not in classes})
            if others.total() > (1 - PROMOTION.covered_share) * sum(counts.values()):
                return [name for name, _ in others.most_common()]
        return []


@dataclasses.dataclass(frozen=True)
class Disagreement:
    """Images in random order, with the incumbent's names for them and the candidate's.

    Where both pass and reject parts, the names are the good class's and `STOPPED`.
    """

    images: Domain
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def of(cls, images: Domain, candidate: Model, incumbent: Incumbent) -> "Disagreement | None":
        rng = np.random.default_rng(len(images))
        images = images.take(rng.permutation(len(images))[: PROMOTION.most_compared])
        if not (images := unlearnt(images, candidate, incumbent)):
            return None
        after = predicted_names(candidate.classifier, images.images)
        # Near copies are looked for within a class, and the candidate's must do.
        rows = one_of_each(groups_of(dataclasses.replace(images, labels=after)))
        images, after = images.take(rows), after[rows]
        if both_decide(candidate, incumbent) and (point := candidate.predictor.point):
            names = objects([point.promise.good, STOPPED])
            return cls(
                images, *(names[s.astype(int)] for s in stopped(candidate, incumbent, images))
            )
        return cls(images, incumbent.answers(images), after)

    @property
    def picks(self) -> np.ndarray:
        return np.flatnonzero(self.before != self.after)[: PROMOTION.most_asked]

    @property
    def census(self) -> Census:
        given = self.before, self.after, self.after[self.before == self.after]
        return Census(*(dict(Counter(map(str, names))) for names in given))
