"""The default upgrade: graph pseudo-labels, and sketches that reach the encoder."""

import numpy as np
import tensorflow as tf

from cidatf.cida.upgrade import Target, Upgrade
from cidatf.data.augmentation import Augmentation
from cidatf.errors import some
from cidatf.networks.classifier import Classifier
from cidatf.networks.model import Model
from cidatf.training import sampling
from cidatf.training.feature_labels import Scene, refine_labels
from cidatf.training.graph import Graph, neighbour_count
from cidatf.training.graph_labels import Evidence, spread_labels
from cidatf.training.inversion import learn_inversion
from cidatf.training.losses import cross_entropy
from cidatf.training.round_robin import Batch, Losses, Update
from cidatf.training.scout import scout
from cidatf.training.stages import PseudoLabels, Session, Stage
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
        self.smoothing = _SMOOTHING * session.uses("smoothing")

    def pseudo_label(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the target's confident rows (B_t) and their labels.

        They are made once: relabelling with the trained network lets rare classes creep.
        """
        target = self.target
        if target.only_shots:
            return target.shot_rows, target.shot_labels
        on_backbone = self.classifier.architecture.backbone is not None
        scores = self._by_class_means() if on_backbone else self._by_clusters()
        labels = scores.argmax(axis=1).astype(np.int32)
        self.session.pseudo_labels = PseudoLabels(target.images, labels, scores.max(axis=1))
        if absent := [n for c, n in enumerate(self.classifier.class_names) if c not in labels]:
            self.session.monitor.say(
                f"The target seems to lack {some(absent)}; the model keeps what it knew."
            )
        share = self.session.confident_share or _CONFIDENT_SHARE
        rows = sampling.most_confident(labels, scores.max(axis=1), share)
        rows = np.union1d(rows, target.shot_rows)
        return rows, labels[rows]

    def _by_class_means(self) -> np.ndarray:
        target, without = self.target, self.session.without
        features = self.parent.classifier.raw(target.images)
        scene = Scene.of(features, self.parent.sketches, self.num_classes, without)
        return refine_labels(scene, target.shot_rows, target.shot_labels, self.num_classes, without)

    def _by_clusters(self) -> np.ndarray:
        target, judge = self.target, self.parent.classifier.copy()
        self.augmentation = learn_inversion(
            "learn inversion", judge, self.parent.sketches, target.images, self.session
        )
        neighbours = neighbour_count(len(target.images), self.num_classes)
        points = scout(
            "explore target", judge, target.images, neighbours, self.augmentation, self.session
        )
        evidence = Evidence(
            judge.probabilities(target.images),
            target.shot_rows,
            target.shot_labels,
            self.num_classes,
            self._guess_new_classes(judge),
        )
        return spread_labels(Graph(points, neighbours), evidence, self.session.without)

    def _guess_new_classes(self, judge: Classifier) -> np.ndarray | None:
        """Asks a throwaway network, trained briefly on the shots and the sketches."""
        target, sketches, session = self.target, self.parent.sketches, self.session
        if not target.new_classes or not len(sketches) or not session.uses("guesses"):
            return None
        rng = session.rng("guesser")
        guesser = judge.extended(target.new_classes, 0, rng)
        images, labels = sketches.sample(5000, rng)
        schedule = session.schedule(15 * self.num_classes, 100, 1000, epochs=1)
        session.run(
            supervised_stage(
                "learn shots",
                guesser,
                np.concatenate([images, target.images[target.shot_rows]]),
                np.concatenate([labels, target.shot_labels]),
                schedule,
                session.adam(_RATE, schedule),
                self.augmentation,
                batch_size=96,
            )
        )
        return guesser.probabilities(target.images)[:, self.num_known :]

    def classify(self, batch: Batch) -> Losses:
        images = [batch[name] for name in ("confident", "sketches") if name in batch]
        labels = tf.concat([batch[n] for n in ("labels", "sketch_labels") if n in batch], 0)
        features = self.encoder(tf.concat(images, 0), training=True)
        return {"L_c": cross_entropy(self.head(features), labels, self.smoothing)}

    def stage(self, rows: np.ndarray, labels: np.ndarray) -> Stage:
        session, sketches = self.session, self.sketches
        schedule = session.schedule(12 * len(rows) / _TARGET_BATCH, 200, 1200, epochs=3)
        # Proxies reach only the heads, and add nothing for a class that has a sketch.
        replays = len(np.unique(sketches.labels)) < self.num_known

        def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
            drawn = sampling.balanced(labels, schedule.rounds * _TARGET_BATCH, rng)
            data = {"confident": self.target.images[rows[drawn]], "labels": labels[drawn]}
            if len(sketches):
                images, classes = sketches.sample(schedule.rounds * _SKETCH_BATCH, rng)
                data |= {"sketches": images, "sketch_labels": classes}
            return data | (self.proxies(schedule.rounds * _PROXY_BATCH, rng) if replays else {})

        def replay(batch: Batch) -> Losses:
            return self.replay(batch, self.smoothing) | self.reconstruct(batch)

        heads = [self.to_source_space, self.new_head]
        updates = [Update(self.classify, [self.encoder, *heads], session.adam(_RATE, schedule))]
        if replays:
            optimizer, weights = (
                session.adam(_RATE / 10, schedule),
                {"L_r2": 1 / self.classifier.width},
            )
            updates.append(Update(replay, [self.to_target_space, *heads], optimizer, weights))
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
