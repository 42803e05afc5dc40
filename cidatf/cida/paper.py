"""The upgrade as published (Algorithms 3 and 4). docs/cida.md lists the repairs."""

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
from cidatf.training.losses import cross_entropy, squared_distance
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
        confident = sampling.most_confident(labels, nearness, _CONFIDENT_SHARE)
        return features, labels, np.union1d(confident, self.target.shot_rows)

    def features(self, batch: Batch) -> tf.Tensor:
        # The statistics stay those of the whole target, which confident samples would skew.
        return self.encoder(batch["confident"], training=False)

    def classify(self, batch: Batch) -> Losses:
        return {"L_c": cross_entropy(self.head(self.features(batch)), batch["labels"])}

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
            negatives, accepted = prototypes.negatives(count, 3.0, rng)
            rows = confident[sampling.balanced(labels[confident], count, rng)]
            return {
                **self.proxies(count, rng),
                "confident": self.target.images[rows],
                "labels": labels[rows],
                "negatives": negatives,
                "negatives_accepted": accepted,
            }

        f_t, g_t = self.encoder, self.new_head
        f_e, f_d = self.to_target_space, self.to_source_space
        updates = [
            Update(self.replay, [f_e, f_d, g_t], session.adam(_RATE)),
            Update(self.reconstruct, [f_e, f_d], session.adam(_RATE)),
            Update(lambda b: self.classify(b) | self.reject(b), [f_t, g_t], session.adam(_RATE)),
            Update(self.separate, [f_t], session.adam(_RATE)),
            Update(self.attract, [f_e, f_t], session.adam(_RATE)),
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
