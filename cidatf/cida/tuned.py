"""The default upgrade: graph pseudo-labels, and replay that reaches the encoder."""

import numpy as np
import tensorflow as tf

from cidatf.cida.graph_labels import Evidence, spread_labels
from cidatf.cida.upgrade import Target, Upgrade
from cidatf.data.augmentation import Augmentation, polarity_differs
from cidatf.errors import some
from cidatf.networks.classifier import Classifier
from cidatf.networks.layers import apply
from cidatf.networks.model import Model
from cidatf.training import sampling
from cidatf.training.graph import Graph, neighbour_count
from cidatf.training.losses import cross_entropy, squared_distance
from cidatf.training.round_robin import Batch, Losses, Update
from cidatf.training.scout import scout
from cidatf.training.stages import Session, Stage
from cidatf.training.supervised import supervised_stage

_TARGET_BATCH, _SKETCH_BATCH, _PROXY_BATCH = 96, 48, 32
_MOST_IMAGES, _MOST_IMAGES_A_CLASS = 20_000, 500
_RATE = 3e-3
_SMOOTHING = 0.1
_CONFIDENT_SHARE = 0.9


class TunedUpgrade(Upgrade):
    """Trains on the target's confident pseudo-labels, mixed with sketches of earlier domains."""

    def __init__(self, parent: Model, target: Target, session: Session) -> None:
        super().__init__(parent, target, 0, session)
        self.augmentation = Augmentation.named(session.augment)

    def pseudo_label(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the target's confident rows (B_t) and their labels.

        They are made once: relabelling with the trained network lets rare classes creep.
        """
        target = self.target
        if target.only_shots:
            return target.shot_rows, target.shot_labels
        judge = self._judge()
        neighbours = neighbour_count(len(target.images), self.num_classes)
        points = scout(
            "explore target", judge, target.images, neighbours, self.augmentation, self.session
        )
        beliefs = judge.probabilities(target.images)
        evidence = Evidence(beliefs, target.shot_rows, target.shot_labels, self.num_classes)
        scores = spread_labels(Graph(points, neighbours), evidence)
        labels = scores.argmax(axis=1).astype(np.int32)
        if absent := [n for c, n in enumerate(self.classifier.class_names) if c not in labels]:
            self.session.monitor.say(f"The target seems to lack {some(absent)}: kept by replay.")
        rows = sampling.most_confident(labels, scores.max(axis=1), _CONFIDENT_SHARE)
        rows = np.union1d(rows, target.shot_rows)
        return rows, labels[rows]

    def _judge(self) -> Classifier:
        """The parent or, if the target swaps light and dark, a copy taught to read both."""
        parent, session = self.parent, self.session
        if not len(parent.sketches):
            return parent.classifier
        images, labels = parent.sketches.sample(5000, session.rng("familiar images"))
        invert = polarity_differs(images, self.target.images)
        self.augmentation = Augmentation.named(session.augment, invert=invert)
        if not (invert and "invert" in self.augmentation.names):
            return parent.classifier
        session.monitor.say("The target swaps light and dark: augmenting with invert.")
        judge, schedule = parent.classifier.copy(), session.schedule(600, 600, 600, epochs=2)
        optimizer = session.adam(_RATE, schedule)
        session.run(
            supervised_stage(
                "learn inversion", judge, images, labels, schedule, optimizer, self.augmentation
            )
        )
        return judge

    def classify(self, batch: Batch) -> Losses:
        images = [batch[name] for name in ("confident", "sketches") if name in batch]
        labels = tf.concat([batch[n] for n in ("labels", "sketch_labels") if n in batch], 0)
        features = self.encoder(tf.concat(images, 0), training=True)
        # The guides follow the features, so that proxies land where their class now lies.
        is_known = tf.one_hot(labels, self.num_known)
        guides = is_known @ self.to_target_space(tf.constant(self.parent.prototypes.means))
        places = tf.stop_gradient(features) * tf.reduce_sum(is_known, axis=1, keepdims=True)
        return {
            "L_c": cross_entropy(self.head(features), labels, _SMOOTHING),
            "L_a2": squared_distance(guides, places),
        }

    def stage(self, rows: np.ndarray, labels: np.ndarray) -> Stage:
        session, sketches = self.session, self.parent.sketches
        schedule = session.schedule(12 * len(rows) / _TARGET_BATCH, 200, 1200, epochs=3)

        def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray | float]:
            sample = sampling.most_confident(labels, rng.random(len(rows)), 2000 / len(rows))
            features = apply(self.encoder, self.target.images[rows[sample]])
            prototypes = self.prototypes(features, labels[sample], rng)
            count = schedule.rounds * _PROXY_BATCH
            negatives, accepted = prototypes.negatives(count, prototypes.radius(0.99), rng)
            drawn = sampling.balanced(labels, schedule.rounds * _TARGET_BATCH, rng)
            data = self.proxies(count, rng)
            data |= {"confident": self.target.images[rows[drawn]], "labels": labels[drawn]}
            if len(sketches):
                images, classes = sketches.sample(schedule.rounds * _SKETCH_BATCH, rng)
                data |= {"sketches": images, "sketch_labels": classes}
            return {**data, "negatives": negatives, "negatives_accepted": accepted}

        def replay(batch: Batch) -> Losses:
            return self.replay(batch, _SMOOTHING) | self.reconstruct(batch) | self.reject(batch)

        heads = [self.to_target_space, self.to_source_space, self.new_head]
        per_feature = 1 / self.classifier.width
        updates = [
            Update(
                self.classify,
                [self.encoder, *heads],
                session.adam(_RATE, schedule),
                {"L_a2": per_feature},
            ),
            Update(
                replay, heads, session.adam(_RATE / 10, schedule), {"L_r2": per_feature, "L_n": 0.1}
            ),
        ]
        augment = {"confident": self.augmentation.mild()}
        if len(sketches):
            augment["sketches"] = self.augmentation
        return Stage("upgrade", schedule, prepare, updates, augment)


def upgrade(parent: Model, target: Target, session: Session) -> Model:
    num_classes = len(parent.classifier.class_names) + len(target.new_classes)
    most = int(max(_MOST_IMAGES, _MOST_IMAGES_A_CLASS * num_classes) * max(1, session.effort))
    if len(target.images) > most:
        session.monitor.say(f"Adapting to {most:,} of them; a higher --effort takes more.")
        target = target.sample(most, session.rng("target sample"))
    job = TunedUpgrade(parent, target, session)
    rows, labels = job.pseudo_label()
    session.run(job.stage(rows, labels))
    return job.result(rows, labels)
