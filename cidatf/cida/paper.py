"""The upgrade as published (Algorithms 3 and 4). docs/cida.md lists the repairs."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from scipy.spatial.distance import cdist

from cidatf.cida.upgrade import Target, Upgrade
from cidatf.data.augmentation import Augmentation
from cidatf.data.photos import loaded
from cidatf.networks.encoders import reestimate_batch_norm
from cidatf.networks.layers import apply, never_alone
from cidatf.networks.model import Model
from cidatf.networks.prototypes import PrototypeScores
from cidatf.training import sampling
from cidatf.training.losses import cross_entropy, squared_distance, unknown_cross_entropy
from cidatf.training.round_robin import Batch, Losses, Update
from cidatf.training.stages import PseudoLabels, Session, Stage

_BATCH = 64
_RATE = 1e-4
_CONFIDENT_SHARE = 0.2


class PaperUpgrade(Upgrade):
    """Pulls the target's most confident samples towards one guide for each class."""

    def __init__(self, parent: Model, target: Target, session: Session) -> None:
        hidden = 64 if parent.classifier.architecture.backbone else 32
        super().__init__(parent, target, hidden, session)
        self.sketches = parent.sketches.only([])
        self.shots = loaded(target.images[target.shot_rows])
        self.scores = PrototypeScores(self.num_classes, self.classifier.width)

    def guides(self) -> tf.Tensor:
        """(classes, D): f_e of a known class's mean, and the mean f_t of a new class's shots."""
        known = self.to_target_space(tf.constant(self.parent.prototypes.means))
        is_new = self.target.shot_labels >= self.num_known
        if not is_new.any():
            return known
        shots = never_alone(self.encoder, tf.cast(self.shots[is_new], tf.float32))
        classes = self.target.shot_labels[is_new] - self.num_known
        new = tf.math.unsorted_segment_mean(shots, classes, len(self.target.new_classes))
        return tf.concat([known, new], axis=0)

    def pseudo_label(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each image's features, its nearest guide, and the confident rows (B_t)."""
        features = apply(self.encoder, self.target.images, _BATCH)
        distances = cdist(features, self.guides().numpy())
        distances[self.target.shot_rows, self.target.shot_labels] = -1
        labels = distances.argmin(axis=1).astype(np.int32)
        nearness = -distances.min(axis=1)
        self.session.pseudo_labels = PseudoLabels(self.target.images, labels, nearness)
        share = self.session.confident_share or _CONFIDENT_SHARE
        confident = sampling.most_confident(labels, nearness, share)
        return features, labels, np.union1d(confident, self.target.shot_rows)

    def proxies(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if self.session.uses("proxies"):
            return super().proxies(count, rng)
        # Ours-d: the source's own features take their place.
        assert self.target.source is not None
        images, labels = self.target.source
        rows = sampling.balanced(labels, count, rng)
        drawn, places = np.unique(rows, return_inverse=True)
        features = apply(self.parent.classifier.encoder, images[drawn], _BATCH)
        return {"proxies": features[places], "proxy_labels": labels[rows]}

    def features(self, batch: Batch) -> tf.Tensor:
        # The statistics stay those of the whole target, which confident samples would skew.
        return self.encoder(batch["confident"], training=False)

    def classify(self, batch: Batch) -> Losses:
        losses = {"L_c": cross_entropy(self.head(self.features(batch)), batch["labels"])}
        if "negatives" in batch:
            losses["L_n"] = unknown_cross_entropy(self.head(batch["negatives"]))
        return losses

    def separate(self, batch: Batch) -> Losses:
        return {"L_a1": cross_entropy(self.scores(self.features(batch)), batch["labels"])}

    def attract(self, batch: Batch) -> Losses:
        guides = tf.one_hot(batch["labels"], self.num_classes) @ self.guides()
        return {"L_a2": squared_distance(self.features(batch), guides)}

    def stage(self) -> Stage:
        session = self.session
        schedule = session.schedule(5 * len(self.target.images) / _BATCH, 100, 1500, epochs=6)
        count = schedule.rounds * _BATCH

        def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray | float]:
            features, labels, confident = self.pseudo_label()
            prototypes = self.prototypes(features, labels, rng)
            self.scores.follow(prototypes)
            negatives: dict[str, np.ndarray | float] = {}
            if session.uses("negatives"):
                drawn, accepted = prototypes.negatives(count, 3.0, rng)
                negatives = {"negatives": drawn, "negatives_accepted": accepted}
            rows = confident[sampling.balanced(labels[confident], count, rng)]
            return {
                **self.proxies(count, rng),
                "confident": self.target.images[rows],
                "labels": labels[rows],
                **negatives,
            }

        f_t, g_t, f_d = self.encoder, self.new_head, self.to_source_space
        # Ours-a: f_e stays the identity, so the known classes' guides stay where they were.
        f_e = [self.to_target_space] if session.uses("moving_guides") else []
        trained: list[tuple[str, Callable[[Batch], Losses], list[keras.Model]]] = [
            ("replay", self.replay, [*f_e, f_d, g_t]),
            ("replay", self.reconstruct, [*f_e, f_d]),
            ("L_c", self.classify, [f_t, g_t]),
            ("L_a1", self.separate, [f_t]),
            ("L_a2", self.attract, [*f_e, f_t]),
        ]
        updates = [
            Update(losses, networks, session.adam(_RATE))
            for name, losses, networks in trained
            if session.uses(name)
        ]
        augment = {"confident": Augmentation.asked_for(session.augment)}
        return Stage("upgrade", schedule, prepare, updates, augment)


def upgrade(parent: Model, target: Target, session: Session) -> Model:
    job = PaperUpgrade(parent, target, session)
    if not target.only_shots:
        reestimate_batch_norm(
            job.encoder, session.rng("statistics").permutation(target.images)[:512]
        )
    session.run(job.stage())
    _, labels, confident = job.pseudo_label()
    return job.result(confident, labels[confident])
