"""What both recipes of an upgrade share: its networks, proxy-source replay, and its result."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from cidatf.features.forward import apply
from cidatf.learn.adaptation.target import Target
from cidatf.learn.labeling.evidence import PseudoLabels
from cidatf.learn.training.losses import cross_entropy, squared_distance
from cidatf.learn.training.round_robin import Batch, Losses
from cidatf.learn.training.stages import Session
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.model.networks.heads import newest_parts, projection
from cidatf.model.prototypes import Prototypes
from cidatf.model.replay import ReplayGaussians
from cidatf.recipes import PROTOTYPES


@dataclasses.dataclass(frozen=True)
class Upgraded:
    """An upgrade's model and, for the report, the inputs with their pseudo-labels.

    Attributes:
        absent: The known classes that the target was taken to lack.
        left_out: The positions of some shots, and the class that each got without its label.
        told: The inputs that an oracle labelled, which are not to be scored.
        specialist: The network that labelled the target, if one was trained for that.
        splits: The known classes of which a part now belongs to a new one.
    """

    model: Model
    pseudo_labeled: tuple[np.ndarray, PseudoLabels] | None = None
    absent: tuple[str, ...] = ()
    left_out: tuple[np.ndarray, np.ndarray] | None = None
    told: np.ndarray | None = None
    specialist: Classifier | None = None
    splits: tuple[str, ...] = ()

    @property
    def doubt(self) -> float:
        return self.pseudo_labeled[1].doubt if self.pseudo_labeled else 0.0


class Upgrade:
    """The networks of one upgrade.

    Attributes:
        encoder: f_t, which starts as the parent's encoder.
        to_target_space: f_e. It is needed in training only.
        to_source_space: f_d, through which the parent's frozen head judges known classes.
        new_head: g_t, with an unknown logit for the sake of later upgrades (section 8).
        past: The Gaussians of earlier domains.
    """

    def __init__(
        self,
        parent: Model,
        target: Target,
        session: Session,
        *,
        hidden: int = 0,
        gated: bool = False,
        replays_inputs: bool = True,
        grow: Callable[[Sequence[str], np.random.Generator], Classifier] | None = None,
    ) -> None:
        rng = session.rng("upgrade networks")
        self.parent, self.target, self.session = parent, target, session
        former, names = parent.classifier, target.new_classes
        self.classifier = grow(names, rng) if grow else former.extended(names, hidden, rng, gated)
        self.encoder, self.head = self.classifier.encoder, self.classifier.head
        self.to_source_space, self.new_head = newest_parts(self.head)
        self.to_target_space = projection(self.classifier.width, "to_target_space", rng)
        self.num_known = len(parent.classifier.class_names)
        self.num_classes = len(self.classifier.class_names)
        self.past, self._replays = parent.memory.replay, replays_inputs and parent.space.replayable

    @property
    def gaussians(self) -> ReplayGaussians:
        """Those that are replayed. Proxies stand for the other classes."""
        return self.past if self._replays else self.past.only([])

    def proxies(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        features, labels = self.parent.memory.prototypes.sample(count, rng)
        return {"proxies": features, "proxy_labels": labels}

    def replay(self, batch: Batch, smoothing: float = 0.0) -> Losses:
        logits = self.head(self.to_target_space(batch["proxies"]))
        return {"L_r1": cross_entropy(logits, batch["proxy_labels"], smoothing)}

    def reconstruct(self, batch: Batch) -> Losses:
        round_trip = self.to_source_space(self.to_target_space(batch["proxies"]))
        origin, former = batch["proxies"], self.parent.classifier.head
        if former.name == self.head.name:
            # A head that has grown goes on with its parent's f_d.
            origin = newest_parts(former)[0](origin)
        return {"L_r2": squared_distance(round_trip, origin)}

    def prototypes(
        self, features: np.ndarray, labels: np.ndarray, rng: np.random.Generator
    ) -> Prototypes:
        """P_t, from pseudo-labeled features, and from samples of earlier domains."""
        count = PROTOTYPES.stand_ins_a_class * self.num_known
        proxies, classes = self.parent.memory.prototypes.sample(count, rng)
        unreplayed = ~np.isin(classes, self.gaussians.labels)
        batches = [(features, labels)]
        batches.append((apply(self.to_target_space, proxies)[unreplayed], classes[unreplayed]))
        if len(self.gaussians):
            images, classes = self.gaussians.sample(count, rng)
            batches.append((apply(self.encoder, images), classes))
        return Prototypes.estimate(batches, self.num_classes, self.classifier.width)

    def result_by_own_labels(self) -> Upgraded:
        """For a method that makes no pseudo-labels."""
        labels = self.classifier.labels(self.target.images)
        labels[self.target.shot_rows] = self.target.shot_labels
        return Upgraded(self.result(np.arange(len(labels)), labels, self.target.unlabeled_images))

    def result(self, rows: np.ndarray, labels: np.ndarray, typical: np.ndarray | None) -> Model:
        """The upgraded model, whose statistics take in these shots and pseudo-labeled images.

        Its unknown threshold is set on `typical` images, or else is the parent's.
        """
        rng, classifier = self.session.rng("upgrade result"), self.classifier
        images, replay = self.target.images[rows], self.past
        if len(rows):
            plain, is_shot = classifier.embed(images), np.isin(rows, self.target.shot_rows)
            replay = replay.updated(ReplayGaussians.of_domain(plain, labels, is_shot, rng))
        features = apply(self.encoder, images) if len(rows) else np.zeros((0, classifier.width))
        prototypes = self.prototypes(features, labels, rng)
        return Model.calibrated(
            classifier,
            prototypes,
            replay,
            self.parent.predictor.unknown if typical is None or not len(typical) else typical,
            self.parent.rejects_with(classifier, self.target.rejects),
        )
