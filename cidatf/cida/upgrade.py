"""What both recipes of an upgrade share: its networks, proxy-source replay, and its result."""

import dataclasses

import numpy as np

from cidatf.data.domain import Labeled
from cidatf.data.photos import distinct
from cidatf.networks.heads import newest_parts, projection
from cidatf.networks.layers import apply
from cidatf.networks.model import Model
from cidatf.networks.prototypes import Prototypes
from cidatf.networks.sketches import Sketches
from cidatf.training.losses import cross_entropy, squared_distance
from cidatf.training.round_robin import Batch, Losses
from cidatf.training.stages import Session


@dataclasses.dataclass(frozen=True)
class Target:
    """The distinct images of the new domain. Only the shots among them have labels.

    Attributes:
        source: The source's images, for the baselines and ablations that see them.
        oracle: Each image's true class or -1, for the baselines that are marked `oracle`.
    """

    images: np.ndarray
    shot_rows: np.ndarray
    shot_labels: np.ndarray
    new_classes: tuple[str, ...]
    source: Labeled | None = None
    oracle: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        unlabeled: np.ndarray,
        shots: np.ndarray,
        shot_labels: np.ndarray,
        new_classes: tuple[str, ...],
        source: Labeled | None = None,
        oracle: np.ndarray | None = None,
    ) -> "Target":
        pool = np.concatenate([shots, unlabeled])
        rows, places = distinct(pool)
        shot_rows, first = np.unique(places[: len(shots)], return_index=True)
        truth = None if oracle is None else np.concatenate([shot_labels, oracle])[rows]
        return cls(pool[rows], shot_rows, shot_labels[first], new_classes, source, truth)

    def sample(self, count: int, rng: np.random.Generator) -> "Target":
        """The shots, and `count` images at random."""
        rows = np.union1d(rng.choice(len(self.images), count, replace=False), self.shot_rows)
        shot_rows = np.searchsorted(rows, self.shot_rows)
        return dataclasses.replace(self, images=self.images[rows], shot_rows=shot_rows)

    @property
    def only_shots(self) -> bool:
        return len(self.shot_rows) == len(self.images)


class Upgrade:
    """The networks of one upgrade.

    Attributes:
        encoder: f_t, which starts as the parent's encoder.
        to_target_space: f_e. It is needed in training only.
        to_source_space: f_d, through which the parent's frozen head judges known classes.
        new_head: g_t, with an unknown logit for the sake of later upgrades (section 8).
        sketches: Those that stand for earlier domains. Proxies stand for the other classes.
    """

    def __init__(
        self, parent: Model, target: Target, hidden: int, session: Session, gated: bool = False
    ) -> None:
        rng = session.rng("upgrade networks")
        self.parent, self.target, self.session = parent, target, session
        self.classifier = parent.classifier.extended(target.new_classes, hidden, rng, gated)
        self.encoder, self.head = self.classifier.encoder, self.classifier.head
        self.to_source_space, self.new_head = newest_parts(self.head)
        self.to_target_space = projection(self.classifier.width, "to_target_space", rng)
        self.num_known = len(parent.classifier.class_names)
        self.num_classes = len(self.classifier.class_names)
        self.sketches = parent.stand_ins if session.uses("sketches") else parent.sketches.only([])

    def proxies(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        features, labels = self.parent.prototypes.sample(count, rng)
        return {"proxies": features, "proxy_labels": labels}

    def replay(self, batch: Batch, smoothing: float = 0.0) -> Losses:
        logits = self.head(self.to_target_space(batch["proxies"]))
        return {"L_r1": cross_entropy(logits, batch["proxy_labels"], smoothing)}

    def reconstruct(self, batch: Batch) -> Losses:
        round_trip = self.to_source_space(self.to_target_space(batch["proxies"]))
        return {"L_r2": squared_distance(round_trip, batch["proxies"])}

    def prototypes(
        self, features: np.ndarray, labels: np.ndarray, rng: np.random.Generator
    ) -> Prototypes:
        """P_t, from pseudo-labeled features, and from stand-ins for classes the target lacks."""
        proxies, classes = self.parent.prototypes.sample(32 * self.num_known, rng)
        unsketched = ~np.isin(classes, self.sketches.labels)
        batches = [(features, labels)]
        batches.append((apply(self.to_target_space, proxies)[unsketched], classes[unsketched]))
        if len(self.sketches):
            images, classes = self.sketches.sample(32 * self.num_known, rng)
            batches.append((apply(self.encoder, images), classes))
        return Prototypes.estimate(batches, self.num_classes, self.classifier.width)

    def result_by_own_labels(self) -> Model:
        """For a method that makes no pseudo-labels."""
        labels = self.classifier.probabilities(self.target.images).argmax(axis=1)
        labels[self.target.shot_rows] = self.target.shot_labels
        return self.result(np.arange(len(labels)), labels)

    def result(self, rows: np.ndarray, labels: np.ndarray) -> Model:
        """The upgraded model, whose statistics take in these pseudo-labeled target images."""
        rng = self.session.rng("upgrade result")
        images = self.target.images[rows]
        features = apply(self.encoder, images)
        sketches = self.parent.sketches + Sketches.fit(self.classifier.raw(images), labels, rng)
        return Model(self.classifier, self.prototypes(features, labels, rng), sketches)
