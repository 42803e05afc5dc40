"""All that one step of learning is given: a new domain, and what the store recalls."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cidatf.data.domain import Domain
from cidatf.data.names import JUNK
from cidatf.data.photos import distinct, is_among
from cidatf.examples.recall import Recalled
from cidatf.learn.adaptation.past import Stored
from cidatf.learn.adaptation.target import Target


@dataclasses.dataclass(frozen=True)
class Lesson:
    """Prepared images. The first three are of the new domain.

    Attributes:
        earlier: The stored examples that are rehearsed. Their label is "" if no person gave one.
        exams: Of all domains in use. No training sees them.
        domains: The names of the domains that this step learns.
        unstored: How many earlier domains the store lacks. None if there is no store.
    """

    unlabeled: Domain | None
    shots: Domain | None = None
    rejects: Domain | None = None
    earlier: Recalled | None = None
    exams: Domain | None = None
    domains: Sequence[str] = ()
    unstored: int | None = None

    def with_stored(self, stored: Recalled, domains: Sequence[str], unstored: int) -> "Lesson":
        """Without the exams. Stored labels of its own domains become shots."""
        exam, taught = stored.take(stored.is_exam), stored.take(~stored.is_exam)
        taught = taught.take(~_among(taught.images, [self.shots, self.rejects]))
        is_junk = taught.labels == JUNK
        is_own = _among(taught.images, [self.unlabeled])
        is_shot = (is_own | np.isin(taught.domains, domains)) & ~taught.is_source
        is_shot &= (taught.labels != "") & ~is_junk
        junk = taught.images.take(is_junk).without_labels()
        shots, rejects = (_without(each, [exam.images]) for each in (self.shots, self.rejects))
        return Lesson(
            _without(self.unlabeled, [exam.images, junk]),
            Domain.pooled([shots, taught.images.take(is_shot)]),
            Domain.pooled([rejects, junk]),
            taught.take(~is_junk & ~is_shot & (taught.is_source | ~is_own)),
            exam.images,
            domains,
            unstored,
        )

    def without_exams(self, images: Domain) -> Domain | None:
        return _without(images, [self.exams])

    @property
    def typed(self) -> Domain | None:
        """The examples whose labels a person gave, other than those of the source."""
        if not (earlier := self.earlier):
            return self.shots
        is_typed = (earlier.labels != "") & ~earlier.is_source
        return Domain.pooled([self.shots, earlier.images.take(is_typed)])

    def target(
        self, class_names: Sequence[str], new_classes: tuple[str, ...], none: np.ndarray
    ) -> Target:
        """`none` is an array of no inputs."""
        shots = self.shots.labeled_by(class_names) if self.shots else (none, np.zeros(0, int))
        target = dataclasses.replace(Target.unlabeled(none), new_classes=new_classes)
        if given := self.unlabeled or self.shots:
            target = Target.of(given.images, *shots, new_classes)
        rejects = self.rejects.images[distinct(self.rejects.images)[0]] if self.rejects else None
        stored = None
        if (earlier := self.earlier) and earlier.images:
            domains = np.unique(earlier.domains.astype(str), return_inverse=True)[1]
            stored = Stored(*earlier.images.labeled_by(class_names), domains, self.unstored or 0)
        return dataclasses.replace(target, rejects=rejects, stored=stored)


def _among(images: Domain, others: Sequence[Domain | None]) -> np.ndarray:
    found = np.zeros(len(images), bool)
    for other in filter(None, others if images else ()):
        found |= is_among(images.images, other.images)
    return found


def _without(images: Domain | None, others: Sequence[Domain | None]) -> Domain | None:
    return images and (images.take(~_among(images, others)) or None)
