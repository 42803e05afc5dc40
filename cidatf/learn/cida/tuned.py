"""The default upgrade: confident pseudo-labels, mixed with replayed inputs of earlier domains."""

import dataclasses

import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation
from cidatf.errors import some
from cidatf.learn.adaptation.evidence import Observer, familiar_to
from cidatf.learn.adaptation.inversion import face_domain
from cidatf.learn.adaptation.restyling import facing_style
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.upgrade import Upgrade, Upgraded
from cidatf.learn.labeling.evidence import ABSTAINS, PseudoLabels, label_weights
from cidatf.learn.labeling.labelers import left_out_labels, pseudo_label
from cidatf.learn.labeling.splits import former_class, is_split, shared_out
from cidatf.learn.training import sampling
from cidatf.learn.training.least_squares import Weighted, is_solvable, solve
from cidatf.learn.training.losses import cross_entropy
from cidatf.learn.training.round_robin import Batch, Losses, Update
from cidatf.learn.training.stages import Session, Stage
from cidatf.model.model import Model
from cidatf.recipes import (
    CALIBRATION,
    FEW_PSEUDO_LABELS,
    LEAST_SQUARES,
    SPLITS,
    TENTATIVE_SHARE,
    NearestGuideLabeler,
    Recipe,
    TunedUpgradeRecipe,
)


class TunedUpgrade(Upgrade):
    def __init__(
        self, parent: Model, target: Target, recipe: TunedUpgradeRecipe, session: Session
    ) -> None:
        former, replays = parent.classifier, recipe.replay_batch_size > 0
        remembers_all = replays and len(set(parent.replayable.labels)) == len(parent.class_names)
        self.solves = recipe.solves and remembers_all and is_solvable(former)
        grow = former.with_fresh_head if self.solves else former.grown
        super().__init__(parent, target, session, replays_inputs=replays, grow=grow)
        self.recipe = recipe
        self.was_gated = parent.classifier.architecture.levels[-1].gated

    def classify(self, batch: Batch) -> Losses:
        images = [batch[name] for name in ("confident", "replayed") if name in batch]
        labels = tf.concat([batch[n] for n in ("labels", "replayed_labels") if n in batch], 0)
        features = self.encoder(tf.concat(images, 0), training=True)
        return {"L_c": cross_entropy(self.head(features), labels, self.recipe.training.smoothing)}

    def examples(
        self, rows: np.ndarray, labels: np.ndarray, pseudo_worth: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Inputs, labels and weights. Examples of no class are given the unknown logit."""
        images, rejects = self.target.images[rows], self.target.rejects
        given = np.flatnonzero(np.isin(rows, self.target.shot_rows))
        weights = label_weights(labels, given, pseudo_worth) if len(rows) else np.zeros(0)
        if rejects is None:
            return images, labels, weights
        return (
            np.concatenate([images, rejects]),
            np.append(labels, [self.num_classes] * len(rejects)).astype(np.int32),
            np.append(weights, [pseudo_worth / (len(rejects) + FEW_PSEUDO_LABELS)] * len(rejects)),
        )

    def split_past(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Where a new class was a part of an old one, that part must not be replayed as the old."""
        self.past, rng = self.parent.memory.replay, self.session.rng("split")
        new = np.setdiff1d(labels[labels >= self.num_known], self.target.described)
        familiar = familiar_to(self.parent, self.target)[rows] if len(new) else labels
        formers = {int(label): former_class(familiar[labels == label]) for label in new}
        for old in np.intersect1d([o for o in formers.values() if o is not None], self.past.labels):
            parts = [label for label in formers if formers[label] == old]
            classes = np.intersect1d([old, *parts], labels)
            members = [
                self.classifier.embed(self.target.images[rows[labels == c]]) for c in classes
            ]
            samples, _ = self.past.only([old]).sample(SPLITS.replayed, rng)
            given = np.append(classes, old)[shared_out(samples, members)]
            if is_split(given != old):
                self.past = self.past.refitted(old, samples, given, rng)

    def solve(self, examples: Weighted, shift: np.ndarray | None) -> None:
        past, labels, weights = self.past.points()
        parts = [examples, (past, labels, LEAST_SQUARES.past_worth * weights)]
        if shift is not None:
            parts.append((past + shift, labels, LEAST_SQUARES.moved_worth * weights))
        solve(self.classifier, parts, self.parent.classifier)

    def stage(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        augmentation: Augmentation,
        pseudo_worth: float = 1,
        name: str = "upgrade",
        shift: np.ndarray | None = None,
    ) -> Stage:
        self.split_past(rows, labels)
        session, gaussians, recipe = self.session, self.gaussians.also_moved(shift), self.recipe
        examples, labels, weights = self.examples(rows, labels, pseudo_worth)
        # Proxies reach only the heads, and add nothing for a class that has a replay Gaussian.
        needs_proxies = not np.isin(range(self.num_known), gaussians.labels).all()
        training, augmentation = recipe.training, dataclasses.replace(augmentation, centred=True)
        if self.solves:
            self.solve((examples, labels, weights), shift)
            training = LEAST_SQUARES.refining
        elif self.num_classes == self.num_known and not self.was_gated:
            # Only a network that goes on as it was can afford to learn slowly.
            misread = self.parent.classifier.labels(examples) != labels
            training = training.paced(float(np.average(misread, weights=weights)))
        schedule = session.schedule(training, len(labels))

        def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
            count = schedule.rounds * training.batch_size
            drawn = sampling.weighted(labels, weights, recipe.balancing, count, rng)
            data = {"confident": examples[drawn], "labels": labels[drawn]}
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
            optimizer, scales = session.adam(slower, schedule), {"L_r2": 1 / self.classifier.width}
            updates.append(Update(replay, [self.to_target_space, *heads], optimizer, scales))
        augment = {"confident": augmentation.mild()}
        if len(gaussians):
            augment["replayed"] = augmentation
        return Stage(name, schedule, prepare, updates, augment)


def upgrade(
    parent: Model, whole: Target, recipe: Recipe[TunedUpgradeRecipe], session: Session
) -> Upgraded:
    target = _bounded(whole, len(parent.class_names), recipe.adapt, session)
    job = TunedUpgrade(parent, target, recipe.adapt, session)
    labeler = recipe.labeler
    assert not isinstance(labeler, NearestGuideLabeler)
    if target.only_shots:
        rows, labels = target.shot_rows, target.shot_labels
        if not len(rows) and target.rejects is None:
            return Upgraded(parent)
        session.run(job.stage(rows, labels, Augmentation.named(session.augment)))
        left_out = None
        if job.solves and len(rows) >= CALIBRATION.fewest_images:
            plain = Observer(parent.classifier, parent, Augmentation(()), session)
            left_out = left_out_labels(labeler, plain.evidence(labeler, target))
        return Upgraded(job.result(rows, labels, None), left_out=left_out)
    observer = face_domain("learn inversion", parent.classifier, parent, target.images, session)
    observer = facing_style(observer, target.images)

    def train(name: str, pseudo: PseudoLabels, share: float) -> np.ndarray:
        rows = np.union1d(pseudo.most_confident(share), target.shot_rows)
        labels, augmentation = pseudo.labels[rows], observer.augmentation
        worth = labeler.pseudo_worth * pseudo.trust
        session.run(job.stage(rows, labels, augmentation, worth, name, pseudo.shift))
        return rows

    evidence = observer.evidence(labeler, target)
    pseudo = pseudo_label(labeler, evidence)
    # Other labels are made once: relabelling with the trained network lets rare classes creep.
    if pseudo.is_tentative:
        train("first upgrade", pseudo, TENTATIVE_SHARE * labeler.confident_share)
        pseudo = pseudo_label(
            labeler, evidence.judged_by(job.classifier.probabilities(target.images))
        )
    rows = train("upgrade", pseudo, labeler.confident_share)
    if outliers := int(np.sum(pseudo.labels == ABSTAINS)):
        session.monitor.say(f"{outliers:,} target images seem to be of no class, and are left out.")
    absent = tuple(n for c, n in enumerate(job.classifier.class_names) if c not in pseudo.labels)
    if absent:
        session.monitor.say(
            f"The target seems to lack {some(absent)}; the model keeps what it knew."
        )
    model = job.result(rows, pseudo.labels[rows], target.images[pseudo.labels != ABSTAINS])
    return Upgraded(model, (target.images, pseudo), absent, left_out_labels(labeler, evidence))


def _bounded(target: Target, known: int, recipe: TunedUpgradeRecipe, session: Session) -> Target:
    most = max(recipe.most_images, recipe.most_images_a_class * (known + len(target.new_classes)))
    most = int(most * max(1, session.effort))
    if len(target.images) <= most:
        return target
    session.monitor.say(f"Adapting to {most:,} of them; a higher --effort takes more.")
    return target.sample(most, session.rng("target sample"))
