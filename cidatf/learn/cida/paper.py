"""The upgrade as published (Algorithms 3 and 4). docs/cida.md lists the repairs."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from cidatf.data.augmentation import Augmentation
from cidatf.data.photos import loaded
from cidatf.features.forward import apply, never_alone
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida.upgrade import Upgrade, Upgraded
from cidatf.learn.labeling.evidence import Evidence, PseudoLabels
from cidatf.learn.labeling.labelers import pseudo_label
from cidatf.learn.training import sampling
from cidatf.learn.training.losses import cross_entropy, squared_distance, unknown_cross_entropy
from cidatf.learn.training.round_robin import Batch, Losses, Update
from cidatf.learn.training.stages import Epoch, Session, Stage
from cidatf.model.model import Model
from cidatf.model.networks.encoders import reestimate_batch_norm
from cidatf.model.prototypes import Prototypes, PrototypeScores
from cidatf.recipes import NETWORKS, PaperUpgradeRecipe, Recipe

# Each loss draws its own.
_TARGET_BATCHES = ("confident", "separated", "attracted")


class PaperUpgrade(Upgrade):
    """Pulls the target's most confident samples towards one guide for each class."""

    def __init__(
        self, parent: Model, target: Target, recipe: Recipe[PaperUpgradeRecipe], session: Session
    ) -> None:
        hidden = NETWORKS["cida", "paper"].hidden[parent.space.pretrained]
        super().__init__(parent, target, session, hidden=hidden, replays_inputs=False)
        self.labeler, self.recipe = recipe.labeler, recipe.adapt
        self.batch_size = self.recipe.training.batch_size
        self.shots = loaded(target.images[target.shot_rows])
        self.scores = PrototypeScores(self.num_classes, self.classifier.width)

    def guides(self) -> tf.Tensor:
        """(classes, D): f_e of a known class's mean, and the mean f_t of a new class's shots."""
        known = self.to_target_space(tf.constant(self.parent.memory.prototypes.means))
        is_new = self.target.shot_labels >= self.num_known
        if not is_new.any():
            return known
        shots = never_alone(self.encoder, tf.cast(self.shots[is_new], tf.float32))
        classes = self.target.shot_labels[is_new] - self.num_known
        new = tf.math.unsorted_segment_mean(shots, classes, len(self.target.new_classes))
        return tf.concat([known, new], axis=0)

    def pseudo_label(self, progress: float = 0) -> tuple[np.ndarray, PseudoLabels, np.ndarray]:
        """Returns each image's features, its nearest guide, and the confident rows (B_t).

        `progress` is the share of training that is done.
        """
        target, guides = self.target, self.guides().numpy()
        features = apply(self.encoder, target.images, self.batch_size)
        shots = target.shot_rows, target.shot_labels
        evidence = Evidence(features, self.num_classes, *shots, class_means=guides)
        pseudo, share = pseudo_label(self.labeler, evidence), self.labeler.confident_share
        if growth := self.recipe.growth:
            share += min(progress / growth, 1) * (1 - share)
        return features, pseudo, np.union1d(pseudo.most_confident(share), target.shot_rows)

    def proxies(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if self.recipe.uses_proxies:
            return super().proxies(count, rng)
        # Ours-d: the source's own features take their place.
        assert self.target.source is not None
        images, labels = self.target.source
        rows = sampling.balanced(labels, count, rng)
        drawn, places = np.unique(rows, return_inverse=True)
        features = apply(self.parent.classifier.encoder, images[drawn], self.batch_size)
        return {"proxies": features[places], "proxy_labels": labels[rows]}

    def features(self, images: tf.Tensor) -> tf.Tensor:
        # The statistics stay those of the whole target, which confident samples would skew.
        return self.encoder(images, training=False)

    def classify(self, batch: Batch) -> Losses:
        logits = self.head(self.features(batch["confident"]))
        losses = {"L_c": cross_entropy(logits, batch["confident_labels"])}
        if "negatives" in batch:
            losses["L_n"] = unknown_cross_entropy(self.head(batch["negatives"]))
        return losses

    def separate(self, batch: Batch) -> Losses:
        scores = self.scores(self.features(batch["separated"]))
        return {"L_a1": cross_entropy(scores, batch["separated_labels"])}

    def attract(self, batch: Batch) -> Losses:
        guides = tf.one_hot(batch["attracted_labels"], self.num_classes) @ self.guides()
        return {"L_a2": squared_distance(self.features(batch["attracted"]), guides)}

    def stage(self) -> Stage:
        session, recipe, images = self.session, self.recipe, self.target.images
        schedule = session.schedule(recipe.training, len(images))
        count = schedule.rounds * self.batch_size

        def prepare(epoch: int, rng: np.random.Generator) -> Epoch:
            features, pseudo, confident = self.pseudo_label(epoch / schedule.epochs)
            labels, classes = pseudo.labels, np.arange(self.num_classes)
            # Its guide stands for a class that has no image.
            members = [(features, labels), (self.guides().numpy(), classes)]
            prototypes = Prototypes.estimate(members, self.num_classes, self.classifier.width)
            self.scores.follow(prototypes, features)
            data: Epoch = {**self.proxies(count, rng)}
            for name in _TARGET_BATCHES:
                rows = confident[sampling.balanced(labels[confident], count, rng)]
                data |= {name: images[rows], f"{name}_labels": labels[rows]}
            if radius := recipe.negative_radius:
                drawn, accepted = prototypes.negatives(count, radius, rng)
                data |= {"negatives": drawn, "negatives_accepted": accepted}
            return data

        f_t, g_t, f_d = self.encoder, self.new_head, self.to_source_space
        # Ours-a: f_e stays the identity, so the known classes' guides stay where they were.
        f_e = [self.to_target_space] if recipe.moving_guides else []
        trained: list[tuple[bool, Callable[[Batch], Losses], list[keras.Model]]] = [
            (recipe.replays, self.replay, [*f_e, f_d, g_t]),
            (recipe.replays, self.reconstruct, [*f_e, f_d]),
            (True, self.classify, [f_t, g_t]),
            (True, self.separate, [f_t]),
            (recipe.attracts, self.attract, [*f_e, f_t]),
        ]
        updates = [
            Update(losses, networks, session.adam(recipe.training, schedule, quick=[g_t]))
            for is_on, losses, networks in trained
            if is_on
        ]
        changes = dataclasses.replace(Augmentation.named(session.augment).mild(), centred=True)
        augment = dict.fromkeys(_TARGET_BATCHES, changes)
        return Stage("upgrade", schedule, prepare, updates, augment)


def upgrade(
    parent: Model, target: Target, recipe: Recipe[PaperUpgradeRecipe], session: Session
) -> Upgraded:
    job = PaperUpgrade(parent, target, recipe, session)
    if not target.only_shots and recipe.adapt.batch_norm_images:
        shuffled = session.rng("statistics").permutation(target.images)
        reestimate_batch_norm(job.encoder, shuffled[: recipe.adapt.batch_norm_images])
    session.run(job.stage())
    _, pseudo, confident = job.pseudo_label(1)
    model = job.result(confident, pseudo.labels[confident], target.unlabeled_images)
    return Upgraded(model, (target.images, pseudo))
