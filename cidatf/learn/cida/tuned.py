"""The default learner, of `cida` and `f2l` alike.

A specialist labels the new domain. The generalist is then fitted to those labels and to the past.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation
from cidatf.errors import some
from cidatf.features.forward import apply
from cidatf.learn.adaptation.evidence import Observer, familiar_to
from cidatf.learn.adaptation.past import Past
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.upgrade import Upgrade, Upgraded
from cidatf.learn.labeling.evidence import ABSTAINS, PseudoLabels, label_weights, trusted
from cidatf.learn.labeling.labelers import left_out_labels, pseudo_label
from cidatf.learn.labeling.self_training import own_labels
from cidatf.learn.labeling.splits import former_class, is_split, shared_out
from cidatf.learn.training import sampling
from cidatf.learn.training.least_squares import Weighted, is_solvable, solve
from cidatf.learn.training.losses import cross_entropy
from cidatf.learn.training.round_robin import Batch, Losses, Update
from cidatf.learn.training.stages import Session, Stage
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.model.networks.encoders import reestimate_batch_norm
from cidatf.recipes import (
    CALIBRATION,
    FEW_PSEUDO_LABELS,
    LEAST_SQUARES,
    REHEARSAL,
    SPLITS,
    TENTATIVE_SHARE,
    Labeler,
    NearestGuideLabeler,
    Recipe,
    SelfTraining,
    Training,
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
        self.recipe, self.splits = recipe, set[str]()
        self.rehearsed = Past.of(target.stored if replays else None, self.gaussians, former)
        self.past_now = self.rehearsed
        self.was_gated = parent.classifier.architecture.levels[-1].gated

    def classify(self, batch: Batch) -> Losses:
        images = [batch[name] for name in ("confident", "replayed") if name in batch]
        labels = tf.concat([batch[n] for n in ("labels", "replayed_labels") if n in batch], 0)
        features = self.encoder(tf.concat(images, 0), training=True)
        return {"L_c": cross_entropy(self.head(features), labels, self.recipe.training.smoothing)}

    def examples(self, rows: np.ndarray, labels: np.ndarray, worth: float, alike: bool) -> Weighted:
        """A class's pseudo-labels weigh `worth` shots or, if they weigh `alike`, do so on average.

        Examples of no class are given the unknown logit.
        """
        images, rejects = self.target.images[rows], self.target.rejects
        is_shot = np.isin(rows, self.target.shot_rows)
        weights = np.where(is_shot, 1.0, min(1, worth * self.num_classes / max(len(rows), 1)))
        if len(rows) and not alike:
            weights = label_weights(labels, np.flatnonzero(is_shot), worth)
        if rejects is None:
            return images, labels, weights
        return (
            np.concatenate([images, rejects]),
            np.append(labels, [self.num_classes] * len(rejects)).astype(np.int32),
            np.append(weights, [worth / (len(rejects) + FEW_PSEUDO_LABELS)] * len(rejects)),
        )

    def split_past(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Where a new class was a part of an old one, that part must not be replayed as the old."""
        self.past, rng = self.parent.memory.replay, self.session.rng("split")
        stored, stored_labels, _ = self.rehearsed.examples
        stored_labels, self.splits = stored_labels.copy(), set()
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
                self.splits.add(self.parent.class_names[old])
                if (is_old := stored_labels == old).any():
                    whole = self.classifier.embed(stored[is_old])
                    stored_labels[is_old] = np.append(classes, old)[shared_out(whole, members)]
        self.past_now = self.rehearsed.relabeled(stored_labels, self.gaussians)

    def solve(self, examples: Weighted, shift: np.ndarray | None, trust: float) -> None:
        parts = [examples, *self.past_now.points(trust)]
        if shift is not None:
            past, labels, weights = self.past.points()
            guessed = self.trusted(trust) / trust
            parts.append((past + shift, labels, LEAST_SQUARES.moved_worth * guessed * weights))
        # Evened out, a class that is rare in the source would take over the later domains.
        least = LEAST_SQUARES.past_worth if self.past_now.domains else None
        solve(self.classifier, parts, self.parent.classifier, least)

    def facing(self, classifier: Classifier) -> Classifier:
        """Fog or blur changes the statistics of early layers, which alone can ruin the labels."""
        return self._restandardised(classifier) if self._has_own_statistics else classifier

    def _restandardised(self, classifier: Classifier) -> Classifier:
        images, copy = self.target.images, classifier.copy()
        rows = self.session.rng("statistics").permutation(len(images))
        reestimate_batch_norm(copy.encoder, images[rows[: self.recipe.batch_norm_images]], True)
        return copy

    @functools.cached_property
    def _has_own_statistics(self) -> bool:
        """Those of a target that is nearly all of one class make the parent less sure, not more."""
        if not self.recipe.batch_norm_images:
            return False
        networks = self._restandardised(self.parent.classifier), self.parent.classifier
        new, old = (each.probabilities(self.target.images).max(axis=1).mean() for each in networks)
        return bool(new > old)

    def trusted(self, trust: float) -> float:
        """In what is guessed of the known classes, beside the target's shots of them."""
        shots = int(np.sum(self.target.shot_labels < self.num_known))
        return trusted(trust, shots, self.num_known)

    def surest(self, pseudo: PseudoLabels, share: float) -> np.ndarray:
        return np.union1d(pseudo.most_confident(share), self.target.shot_rows)

    def stage(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        pseudo_worth: float = 1,
        name: str = "upgrade",
        shift: np.ndarray | None = None,
        trust: float = 1,
    ) -> Stage:
        """Fits the generalist to these rows of the target, and to the past."""
        self.split_past(rows, labels)
        examples = inputs, labels, weights = self.examples(rows, labels, pseudo_worth, False)
        training = self.recipe.training
        if self.solves:
            self.solve(examples, shift, trust)
            training = LEAST_SQUARES.refining
        elif self.num_classes == self.num_known and not self.was_gated:
            # Only a network that goes on as it was can afford to learn slowly.
            misread = self.parent.classifier.labels(inputs) != labels
            training = training.paced(float(np.average(misread, weights=weights)))
        return self.generalist_stage(name, training, examples, shift)

    def generalist_stage(
        self, name: str, training: Training, examples: Weighted, shift: np.ndarray | None = None
    ) -> Stage:
        """The new domain weighs as one among the stored ones."""
        replayed = self.recipe.replay_batch_size
        if (past := self.past_now).domains:
            whole = training.batch_size + replayed
            share = max(1 / (1 + past.domains + past.unstored), REHEARSAL.least_new_share)
            replayed = round((1 - share) * whole)
            training = dataclasses.replace(training, batch_size=whole - replayed)
        return self.mixed_stage(
            name, training, len(examples[1]), lambda _: examples, replayed, shift
        )

    def mixed_stage(
        self,
        name: str,
        training: Training,
        size: int,
        examples_at: Callable[[float], Weighted],
        replayed: int,
        shift: np.ndarray | None = None,
    ) -> Stage:
        """Each batch has the past, and the target's examples as of so far into the stage."""
        session, past, recipe = self.session, self.past_now, self.recipe
        schedule, rehearses = session.schedule(training, size), len(past.classes) > 0
        # Proxies reach only the heads, and add nothing for a class that is rehearsed.
        needs_proxies = not np.isin(range(self.num_known), past.classes).all()

        def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
            examples, labels, weights = examples_at(epoch / schedule.epochs)
            count = schedule.rounds * training.batch_size
            drawn = sampling.weighted(labels, weights, recipe.balancing, count, rng)
            data = {"confident": examples[drawn], "labels": labels[drawn]}
            if rehearses:
                images, classes = past.sample(schedule.rounds * replayed, rng, shift)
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
        augmentation = dataclasses.replace(Augmentation.named(session.augment), centred=True)
        names = ["confident", "replayed"] if rehearses else ["confident"]
        return Stage(name, schedule, prepare, updates, dict.fromkeys(names, augmentation))


def upgrade(
    parent: Model, whole: Target, recipe: Recipe[TunedUpgradeRecipe], session: Session
) -> Upgraded:
    target = _bounded(whole, len(parent.class_names), recipe.adapt, session)
    job = TunedUpgrade(parent, target, recipe.adapt, session)
    if target.only_shots:
        result = _on_shots_alone(job, recipe.labeler)
    elif recipe.adapt.self_training and not target.new_classes:
        result = _by_self_training(job, recipe.adapt.self_training, recipe.labeler)
    else:
        result = _by_labeler(job, recipe.labeler)
    return dataclasses.replace(result, splits=tuple(sorted(job.splits)))


def _on_shots_alone(job: TunedUpgrade, labeler: Labeler) -> Upgraded:
    parent, target, left_out = job.parent, job.target, None
    rows, labels = target.shot_rows, target.shot_labels
    if not len(rows) and target.rejects is None:
        return Upgraded(parent)
    trust = 1.0
    if job.solves and len(rows) > 1:
        plain = Observer(parent.classifier, parent, Augmentation(()), job.session)
        evidence = plain.evidence(labeler, target)
        trust = pseudo_label(labeler, evidence).trust
        if len(rows) >= CALIBRATION.fewest_images:
            left_out = left_out_labels(labeler, evidence)
    job.session.run(job.stage(rows, labels, trust=trust))
    return Upgraded(job.result(rows, labels, None), left_out=left_out)


def _by_self_training(job: TunedUpgrade, recipe: SelfTraining, labeler: Labeler) -> Upgraded:
    """Each round of the specialist learns more of the labels that the last one gives."""
    target, session = job.target, job.session
    before = job.parent.classifier.probabilities(target.images)
    misread = before[target.shot_rows].argmax(axis=1) != target.shot_labels
    unsure = before.max(axis=1) < recipe.unsure
    error = float(max(unsure.mean(), misread.sum() / max(len(misread), 1)))

    def labeled(network: Classifier, share: float) -> tuple[PseudoLabels, np.ndarray, Weighted]:
        logits = network.head(apply(network.encoder, target.images)).numpy()
        pseudo = own_labels(logits, recipe.balancing, target.rejects is not None)
        pseudo.labels[target.shot_rows] = target.shot_labels
        rows = job.surest(pseudo, share)
        # Evened out, the few errors in a class that the domain lacks would be taught as a class.
        return pseudo, rows, job.examples(rows, pseudo.labels[rows], recipe.pseudo_worth, True)

    def examples_at(progress: float) -> Weighted:
        share = recipe.shares[int(progress * len(recipe.shares))]
        return labeled(job.facing(job.classifier), share)[2]

    training, size = recipe.specialist.paced(error), len(target.images)
    session.run(
        job.mixed_stage("specialist", training, size, examples_at, job.recipe.replay_batch_size)
    )
    specialist = job.facing(job.classifier.copy())
    pseudo, rows, examples = labeled(specialist, labeler.confident_share)
    session.run(job.generalist_stage("upgrade", recipe.generalist.paced(error), examples))
    return dataclasses.replace(_upgraded(job, pseudo, rows), specialist=specialist)


def _by_labeler(job: TunedUpgrade, labeler: Labeler) -> Upgraded:
    assert not isinstance(labeler, NearestGuideLabeler)

    def train(name: str, pseudo: PseudoLabels, share: float) -> np.ndarray:
        rows, worth = job.surest(pseudo, share), labeler.pseudo_worth * job.trusted(pseudo.trust)
        stage = job.stage(rows, pseudo.labels[rows], worth, name, pseudo.shift, pseudo.trust)
        job.session.run(stage)
        return rows

    observer = Observer.of("warm-up", job.facing(job.parent.classifier), job.parent, job.session)
    evidence = observer.evidence(labeler, job.target)
    pseudo = pseudo_label(labeler, evidence)
    # Other labels are made once: relabelling with the trained network lets rare classes creep.
    if pseudo.is_tentative:
        train("first upgrade", pseudo, TENTATIVE_SHARE * labeler.confident_share)
        probabilities = job.classifier.probabilities(job.target.images)
        pseudo = pseudo_label(labeler, evidence.judged_by(probabilities))
    result = _upgraded(job, pseudo, train("upgrade", pseudo, labeler.confident_share))
    return dataclasses.replace(result, left_out=left_out_labels(labeler, evidence))


def _upgraded(job: TunedUpgrade, pseudo: PseudoLabels, rows: np.ndarray) -> Upgraded:
    say, images = job.session.monitor.say, job.target.images
    if outliers := int(np.sum(pseudo.labels == ABSTAINS)):
        say(f"{outliers:,} target images seem to be of no class, and are left out.")
    absent = tuple(n for c, n in enumerate(job.classifier.class_names) if c not in pseudo.labels)
    if absent:
        say(f"The target seems to lack {some(absent)}; the model keeps what it knew.")
    model = job.result(rows, pseudo.labels[rows], images[pseudo.labels != ABSTAINS])
    return Upgraded(model, (images, pseudo), absent)


def _bounded(target: Target, known: int, recipe: TunedUpgradeRecipe, session: Session) -> Target:
    most = max(recipe.most_images, recipe.most_images_a_class * (known + len(target.new_classes)))
    most = int(most * max(1, session.effort))
    if len(target.images) <= most:
        return target
    session.monitor.say(f"Adapting to {most:,} of them; a higher --effort takes more.")
    return target.sample(most, session.rng("target sample"))
