"""Runs the networks whose outputs a pseudo-labeller needs."""

import dataclasses

import numpy as np

from cidatf.data.augmentation import Augmentation
from cidatf.learn.adaptation.embedding import contrastive_embedding
from cidatf.learn.adaptation.target import Target
from cidatf.learn.labeling.evidence import Evidence
from cidatf.learn.labeling.graph import neighbour_count
from cidatf.learn.labeling.shift import novelty
from cidatf.learn.labeling.splits import UNFAMILIAR, familiar_as
from cidatf.learn.training.stages import Session
from cidatf.learn.training.supervised import supervised_stage
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.recipes import ADOPTED_WARM_UP, ADOPTED_WARM_UP_IMAGES, SPLITS, GraphLabeler, Labeler


def familiar_to(model: Model, target: Target) -> np.ndarray:
    """Its class of each image that it finds familiar, for telling whether a class is split.

    To a network from scratch, little of a far domain is, so half of its images must do. A lone
    shot among an old class is more likely an odd one, unless clear clusters can tell: on a
    backbone they overlap, and a few images form none.
    """
    new = target.shot_labels[target.shot_labels >= len(model.class_names)]
    is_sparse = len(target.images) < SPLITS.fewest_images * len(model.class_names)
    if len(new) == len(set(new)) and (model.space.pretrained or is_sparse):
        return np.full(len(target.images), UNFAMILIAR)
    probabilities, unknown = model.predictor.judge(target.images)
    # A model that has seen no images has no threshold.
    threshold = (
        float(model.predictor.unknown.threshold) if model.predictor.unknown.threshold < 1 else 0.0
    )
    if not (target.only_shots or model.space.pretrained):
        threshold = max(threshold, float(np.median(unknown)))
    return familiar_as(probabilities, unknown, threshold)


@dataclasses.dataclass(frozen=True)
class Observer:
    """A classifier that faces a domain, with its past and that domain's augmentation."""

    classifier: Classifier
    past: Model
    augmentation: Augmentation
    session: Session

    @classmethod
    def of(cls, name: str, classifier: Classifier, past: Model, session: Session) -> "Observer":
        """Labellers rely on a network that is unsure of what it has not seen.

        So a copy of an adopted one first learns augmented images and smoothed labels.
        """
        augmentation, replay = Augmentation.named(session.augment), past.memory.replay
        if classifier.is_as_adopted and len(replay) and not classifier.space.pretrained:
            labeled = replay.sample(ADOPTED_WARM_UP_IMAGES, session.rng(f"{name} sketches"))
            classifier, stage = classifier.copy(), (ADOPTED_WARM_UP, augmentation, session)
            session.run(supervised_stage(name, classifier, labeled, *stage, train_head=False))
        return cls(classifier, past, augmentation, session)

    def evidence(
        self,
        labeler: Labeler,
        target: Target,
        unseen_classes: int = 0,
        name: str = "explore target",
    ) -> Evidence:
        """`unseen_classes` are expected beside those of the shots. `name` is that of a stage."""
        classifier, images = self.classifier, target.images
        num_classes = len(classifier.class_names) + len(target.new_classes) + unseen_classes
        known = num_classes, target.shot_rows, target.shot_labels
        probabilities = classifier.probabilities(images)
        familiar = familiar_to(self.past, target) if target.new_classes else None
        if not isinstance(labeler, GraphLabeler):
            features = classifier.embed(images)
            classes = self.past.memory.replay.by_class(features.mean(axis=0, dtype=np.float32))
            return Evidence(
                features,
                *known,
                probabilities,
                classes.means.astype(np.float32),
                classes.axes.astype(np.float32),
                classifier.logits_of_trunk(classes.means),
                self.past.rejects_with(classifier, target.rejects),
                novelty=novelty(features, self.past.memory.replay.with_spread().means),
                texts=self.past.memory.texts if target.texts is None else target.texts,
                described=target.described,
                familiar=familiar,
            )
        pool = images if target.rejects is None else np.concatenate([images, target.rejects])
        neighbours = neighbour_count(len(images), num_classes)
        points = contrastive_embedding(
            name, labeler, classifier, pool, neighbours, self.augmentation, self.session
        )
        return Evidence(
            points[: len(images)],
            *known,
            probabilities,
            rejects=None if target.rejects is None else points[len(images) :],
            new_probabilities=self._new_probabilities(labeler, target),
            familiar=familiar,
        )

    def _new_probabilities(self, labeler: GraphLabeler, target: Target) -> np.ndarray | None:
        """Asks a throwaway network, trained briefly on the shots and on replayed images."""
        if (
            not target.new_classes
            or not len(self.past.memory.replay)
            or labeler.shot_network is None
        ):
            return None
        rng = self.session.rng("guesser")
        network = self.classifier.extended(target.new_classes, 0, rng)
        images, labels = self.past.memory.replay.sample(labeler.replayed_images, rng)
        labeled = (
            np.concatenate([images, target.images[target.shot_rows]]),
            np.concatenate([labels, target.shot_labels]),
        )
        self.session.run(
            supervised_stage(
                "learn shots",
                network,
                labeled,
                labeler.shot_network,
                self.augmentation,
                self.session,
                size=len(network.class_names),
            )
        )
        return network.probabilities(target.images)[:, len(self.classifier.class_names) :]
