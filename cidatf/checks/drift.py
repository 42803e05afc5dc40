"""Does a batch of images still look like the domains that a model knows?"""

import dataclasses
import functools
from collections.abc import Container
from typing import Any

import numpy as np
import scipy.stats
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin

from cidatf.checks.check import Check, Finding, Unmeasured, heaviest
from cidatf.checks.two_sample import Exams, Placement
from cidatf.learn.labeling.shift import unexplained
from cidatf.model.model import Model
from cidatf.model.probes import independent_count
from cidatf.model.profiles import Profile, flat, views_of
from cidatf.recipes import DRIFT

_NO_PROFILE = Unmeasured(
    f"the model keeps no summary of a domain like this one. It has one for each of its last "
    f"{DRIFT.most_profiles} domains that had {DRIFT.fewest_profiled} images or more"
)


@dataclasses.dataclass(frozen=True)
class Batch:
    """(N, D) pixels or backbone features, their classes by a model, and its trunk's features."""

    model: Model
    points: np.ndarray
    labels: np.ndarray
    features: np.ndarray
    placement: Placement | None = None

    @classmethod
    def of(cls, model: Model, inputs: np.ndarray, exams: Exams | None = None) -> "Batch":
        points, labels, features = views_of(model.classifier, inputs)
        return cls(model, points, labels, features, exams.place(points) if exams else None)

    @functools.cached_property
    def centres(self) -> np.ndarray:
        parts = [
            self.model.memory.replay.means,
            *(profile.centres for profile in self.model.memory.profiles),
        ]
        return np.concatenate([flat(part) for part in parts if len(part)] or [self.points[:0]])

    @functools.cached_property
    def shift(self) -> np.ndarray:
        """(D,) the move of its mean that no mixture of known classes and domains explains."""
        return unexplained(self.points.mean(axis=0), self.centres)

    @functools.cached_property
    def strangeness(self) -> np.ndarray:
        """(profiles, N)."""
        return np.array(
            [profile.strangeness(self.points) for profile in self.model.memory.profiles]
        )

    @functools.cached_property
    def nearest_profile(self) -> Profile | None:
        profiles = self.model.memory.profiles
        return profiles[np.median(self.strangeness, axis=1).argmin()] if profiles else None

    @functools.cached_property
    def scenes(self) -> float:
        """How many independent images it is worth, where some are frames of one object."""
        if (profile := self.nearest_profile) is None:
            return len(self.points)
        usual, past = np.median(profile.distances), self.model.memory.replay.with_spread()
        if len(past):
            # A profile of few images has fewer centres than classes.
            usual = min(usual, np.median(np.linalg.norm(flat(past.axes), axis=1)))
        return independent_count(euclidean_distances(self.points) <= DRIFT.frame_distance * usual)

    @functools.cached_property
    def variance(self) -> float:
        """With what its objects would vary by if there were more. Frames of one hardly vary."""
        profile = self.nearest_profile
        unseen = np.mean(profile.distances**2) / self.scenes if profile else 0
        return float(self.points.var(axis=0).sum() + unseen + 1e-9)

    @functools.cached_property
    def home(self) -> Profile | None:
        """The nearest profile, unless the batch is of a known domain that has none."""
        if self.nearest_profile is None:
            return None
        own = np.concatenate([flat(profile.centres) for profile in self.model.memory.profiles])
        gap = unexplained(self.points.mean(axis=0), own)
        worse = (gap @ gap - self.shift @ self.shift) / self.variance
        return None if worse > DRIFT.unprofiled_shift else self.nearest_profile

    @property
    def excess_shift(self) -> float:
        """The size of the shift, less what chance adds to this mean and to the known ones."""
        unprofiled = np.clip(self.model.memory.replay.fewest_fitted, 1, DRIFT.assumed_images)
        known = max((p.counts.sum() for p in self.model.memory.profiles), default=unprofiled)
        # The fewer directions the images vary in, the more that varies itself.
        centred = self.points - self.points.mean(axis=0)
        products = centred @ centred.T
        spread = max(np.linalg.norm(products) / (products.trace() + 1e-9), self.scenes**-0.5)
        chance = (1 / self.scenes + 1 / known) * (1 + DRIFT.shift_deviations * 2**0.5 * spread)
        return float(self.shift @ self.shift / self.variance - chance)

    @functools.cached_property
    def has_moved_whole(self) -> bool:
        """Whether nearly all images have moved, and still differ as the known classes do.

        A new class moves the mean too. But it leaves the other images where they were or, if it
        fills the batch, has none of their differences.
        """
        nearest = self.centres[pairwise_distances_argmin(self.points - self.shift, self.centres)]
        moves = (self.points - nearest) @ self.shift
        if np.quantile(moves, DRIFT.unmoved_share) < DRIFT.least_move * moves.mean():
            return False
        # In pixels, the same differences turn up in other places.
        if not self.model.space.pretrained:
            return True
        means = self.model.memory.replay.class_means()
        means -= means.mean(axis=0)
        now, then = ((rows @ means.T).var(axis=0).sum() for rows in (self.points, means))
        return bool(now >= DRIFT.least_class_spread * then)

    @functools.cached_property
    def doubts(self) -> np.ndarray:
        """(2, N) `Probe.judge`, for each image by the probe that is surest of it."""
        judged = np.array(
            [p.probe.judge(self.features) for p in self.model.memory.profiles if p.probe]
        )
        return np.take_along_axis(judged, judged[:, :1].argmax(axis=0)[None], axis=0)[0]

    def most_changed(self, alarms: Container["Check[Batch]"]) -> np.ndarray:
        """Its rows, the most changed first."""
        moved = self.strangeness.min(axis=0) if self.home else self.points @ self.shift
        if NEW_GROUP in alarms and UNKNOWN_IMAGES not in alarms:
            moved = -self.doubts[0]
        return np.argsort(-moved, kind="stable")


def _unmoved(batch: Batch) -> Finding | Unmeasured:
    if not (batch.model.memory.profiles or len(batch.model.memory.replay.with_spread().means)):
        return Unmeasured("the model has seen too few images to describe its domain")
    return Finding(1 / (1 + max(batch.excess_shift, 0)))


def _like_exams(batch: Batch) -> Finding | None:
    if batch.placement is None:
        return None
    return Finding(1 - max(batch.placement.excess(batch.scenes), 0))


def _counts(now: int, rate: float, then: float) -> Any:
    """The distribution of hits among `now` images, if their rate was measured on `then` others."""
    return scipy.stats.betabinom(now, rate * then + 0.5, (1 - rate) * then + 0.5)


def _familiar(batch: Batch) -> Finding | Unmeasured:
    if (home := batch.home) is None:
        return _NO_PROFILE
    is_far, scenes = batch.strangeness.min(axis=0) > 1, round(batch.scenes)
    usual = _counts(scenes, DRIFT.far_share, len(home.distances))
    excess = is_far.mean() - usual.isf(DRIFT.false_alarm_rate) / scenes
    return Finding(
        1 - max(float(excess), 0), heaviest(batch.model.class_names, batch.labels[is_far])
    )


def _classifiable(batch: Batch) -> Finding | None:
    """A new class that resembles the known ones is not far from them, but between them."""
    profiles = batch.model.memory.profiles
    is_probed = np.array([profile.probe is not None for profile in profiles])
    if batch.home is None or not is_probed.any():
        return None
    # A probe would doubt the images of a known domain that has none.
    is_far = batch.strangeness.min(axis=0) > 1
    rows = np.flatnonzero(is_probed[batch.strangeness.argmin(axis=0)] | is_far)
    if len(rows) < max(DRIFT.fewest_images, len(batch.points) / 2):
        return None
    margins, rates = batch.doubts[:, rows]
    is_doubted, usual = margins < 0, rates.mean()
    then = max(float(profile.probe.count) for profile in profiles if profile.probe)
    now = max(round(batch.scenes * len(rows) / len(batch.points)), 1)
    chance = float(_counts(now, usual, then).sf(round(now * is_doubted.mean()) - 1))
    return Finding(chance, heaviest(batch.model.class_names, batch.labels[rows[is_doubted]]))


def _shares(batch: Batch) -> Finding | Unmeasured:
    if batch.home is None:
        return _NO_PROFILE
    names = batch.model.class_names
    now, rng = np.bincount(batch.labels, minlength=len(names)), np.random.default_rng(0)

    def compared(profile: Profile) -> Finding:
        then = profile.counts_of(len(names))
        change, pooled = now / now.sum() - then / then.sum(), (now + then) / (now + then).sum()
        sizes = round(batch.scenes), int(then.sum())
        first, second = (rng.multinomial(n, pooled, DRIFT.chance_draws) / n for n in sizes)
        chance = np.quantile(np.abs(first - second).sum(axis=1), 1 - DRIFT.false_alarm_rate)
        excess = max(float(np.abs(change).sum() - chance) / 2, 0)
        return Finding(1 - excess, heaviest(names, np.arange(len(names)), np.abs(change)))

    return max(map(compared, batch.model.memory.profiles), key=lambda finding: finding.value)


SHIFTED = Check(
    "shifted",
    "Likeness of the batch as a whole to the known domains",
    _unmoved,
    1 / (1 + DRIFT.least_shift),
    None,
    "The images have changed as a whole",
    "cidatf cida --model={model} --target={images} --output_dir=NEW_RUN",
)
UNKNOWN_IMAGES = Check(
    "unknown_images",
    "Share of the images that are like known ones, allowing for chance",
    _familiar,
    1 - DRIFT.least_far,
    None,
    "Some images are of no known class, or come from somewhere new",
    "cidatf review --model={model} --images={images} --output_dir=SHEET",
)
NEW_GROUP = dataclasses.replace(
    UNKNOWN_IMAGES,
    name="new_group",
    title="Chance that a known domain gives this many ambiguous images",
    measure=_classifiable,
    doubtful=DRIFT.group_alarm_rate,
)
UNLIKE_EXAMS = dataclasses.replace(
    UNKNOWN_IMAGES,
    name="unlike_exams",
    title="How near the batch lies to the stored images, compared with their exams",
    measure=_like_exams,
    doubtful=1 - DRIFT.least_rank,
)
CLASS_SHARES = Check(
    "class_shares",
    "Overlap with the class shares of a known domain, allowing for chance",
    _shares,
    1 - DRIFT.least_shares,
    None,
    "The images look as before, but the classes come in other shares",
    "cidatf review --audit --model={model} --images={images} --output_dir=SHEET",
)
DRIFT_CHECKS = (SHIFTED, UNKNOWN_IMAGES, NEW_GROUP, UNLIKE_EXAMS, CLASS_SHARES)
Measured = dict[Check[Batch], Finding | Unmeasured | None]


def alarms_of(measured: Measured) -> list[Check[Batch]]:
    return [c for c, found in measured.items() if isinstance(found, Finding) and c.rank(found)]


def examine(batch: Batch) -> tuple[Check[Batch] | None, Measured]:
    """The one check that best explains what changed, if anything did, and all measurements."""
    measured = {check: check.measure(batch) for check in DRIFT_CHECKS}
    alarms = alarms_of(measured)
    if SHIFTED in alarms and (not batch.model.memory.profiles or batch.has_moved_whole):
        return SHIFTED, measured
    # Only labels can teach a new class, so it has the benefit of the doubt.
    if {SHIFTED, UNKNOWN_IMAGES, NEW_GROUP, UNLIKE_EXAMS}.intersection(alarms):
        return UNKNOWN_IMAGES, measured
    return next(iter(alarms), None), measured


def remedy(cause: Check[Batch], batch: Batch) -> str:
    """Training without labels is advised only for what is clearly a shift."""
    if cause is not SHIFTED:
        return cause.remedy
    is_clear = batch.has_moved_whole and not batch.model.classifier.architecture.knows_good_parts
    return (cause if is_clear else UNKNOWN_IMAGES).remedy
