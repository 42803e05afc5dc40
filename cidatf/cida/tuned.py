"""The default upgrade: confident pseudo-labels, mixed with replayed inputs of earlier domains."""

import dataclasses

import numpy as np
import tensorflow as tf

from cidatf.adaptation.inversion import face_domain
from cidatf.adaptation.target import Target
from cidatf.cida.upgrade import Upgrade, Upgraded
from cidatf.data.augmentation import Augmentation
from cidatf.errors import some
from cidatf.labeling.labelers import pseudo_label
from cidatf.model.model import Model
from cidatf.recipes import Recipe, TunedUpgradeRecipe
from cidatf.training import sampling
from cidatf.training.losses import cross_entropy
from cidatf.training.round_robin import Batch, Losses, Update
from cidatf.training.stages import Session, Stage


class TunedUpgrade(Upgrade):
    def __init__(
        self, parent: Model, target: Target, recipe: TunedUpgradeRecipe, session: Session
    ) -> None:
        super().__init__(parent, target, session, replays_inputs=recipe.replay_batch_size > 0)
        self.recipe = recipe

    def classify(self, batch: Batch) -> Losses:
        images = [batch[name] for name in ("confident", "replayed") if name in batch]
        labels = tf.concat([batch[n] for n in ("labels", "replayed_labels") if n in batch], 0)
        features = self.encoder(tf.concat(images, 0), training=True)
        return {"L_c": cross_entropy(self.head(features), labels, self.recipe.training.smoothing)}

    def stage(self, rows: np.ndarray, labels: np.ndarray, augmentation: Augmentation) -> Stage:
        session, gaussians, recipe = self.session, self.gaussians, self.recipe
        training = recipe.training
        schedule = session.schedule(training, len(rows))
        # Proxies reach only the heads, and add nothing for a class that has a replay Gaussian.
        needs_proxies = len(np.unique(gaussians.labels)) < self.num_known

        def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
            drawn = sampling.balanced(labels, schedule.rounds * training.batch_size, rng)
            data = {"confident": self.target.images[rows[drawn]], "labels": labels[drawn]}
            if len(gaussians):
                images, classes = gaussians.sample(schedule.rounds * recipe.replay_batch_size, rng)
                data |= {"replayed": images, "replayed_labels": classes}
            if needs_proxies:
                data |= self.proxies(schedule.rounds * recipe.proxy_batch_size, rng)
            return data

        def replay(batch: Batch) -> Losses:
            return self.replay(batch, training.smoothing) | self.reconstruct(batch)

        heads = [self.to_source_space, self.new_head]
        updates = [Update(self.classify, [self.encoder, *heads], session.adam(training, schedule))]
        if needs_proxies:
            slower = dataclasses.replace(training, learning_rate=recipe.proxy_rate)
            optimizer, weights = session.adam(slower, schedule), {"L_r2": 1 / self.classifier.width}
            updates.append(Update(replay, [self.to_target_space, *heads], optimizer, weights))
        augment = {"confident": augmentation.mild()}
        if len(gaussians):
            augment["replayed"] = augmentation
        return Stage("upgrade", schedule, prepare, updates, augment)


def upgrade(
    parent: Model, whole: Target, recipe: Recipe[TunedUpgradeRecipe], session: Session
) -> Upgraded:
    target = _bounded(whole, len(parent.class_names), recipe.adapt, session)
    job = TunedUpgrade(parent, target, recipe.adapt, session)
    if target.only_shots:
        rows, labels = target.shot_rows, target.shot_labels
        session.run(job.stage(rows, labels, Augmentation.named(session.augment)))
        return Upgraded(job.result(rows, labels, whole))
    # The labels are made once: relabelling with the trained network lets rare classes creep.
    observer = face_domain(
        "learn inversion", parent.classifier, parent.replay, target.images, session
    )
    pseudo = pseudo_label(recipe.labeler, observer.evidence(recipe.labeler, target))
    if absent := [n for c, n in enumerate(job.classifier.class_names) if c not in pseudo.labels]:
        session.monitor.say(
            f"The target seems to lack {some(absent)}; the model keeps what it knew."
        )
    rows = np.union1d(pseudo.most_confident(recipe.labeler.confident_share), target.shot_rows)
    session.run(job.stage(rows, pseudo.labels[rows], observer.augmentation))
    return Upgraded(job.result(rows, pseudo.labels[rows], whole), (target.images, pseudo))


def _bounded(target: Target, known: int, recipe: TunedUpgradeRecipe, session: Session) -> Target:
    most = max(recipe.most_images, recipe.most_images_a_class * (known + len(target.new_classes)))
    most = int(most * max(1, session.effort))
    if len(target.images) <= most:
        return target
    session.monitor.say(f"Adapting to {most:,} of them; a higher --effort takes more.")
    return target.sample(most, session.rng("target sample"))
