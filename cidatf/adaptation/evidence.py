"""Runs the networks whose outputs a pseudo-labeller needs."""

import dataclasses

import numpy as np

from cidatf.adaptation.embedding import contrastive_embedding
from cidatf.adaptation.target import Target
from cidatf.data.augmentation import Augmentation
from cidatf.labeling.evidence import Evidence
from cidatf.labeling.graph import neighbour_count
from cidatf.model.classifier import Classifier
from cidatf.model.replay import ReplayGaussians
from cidatf.recipes import GraphLabeler, Labeler
from cidatf.training.stages import Session
from cidatf.training.supervised import supervised_stage


@dataclasses.dataclass(frozen=True)
class Observer:
    """A classifier that faces a domain, with its Gaussians and that domain's augmentation."""

    classifier: Classifier
    replay: ReplayGaussians
    augmentation: Augmentation
    session: Session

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
        if not isinstance(labeler, GraphLabeler):
            return Evidence(classifier.embed(images), *known, class_means=self.replay.class_means())
        neighbours = neighbour_count(len(images), num_classes)
        points = contrastive_embedding(
            name, labeler, classifier, images, neighbours, self.augmentation, self.session
        )
        return Evidence(
            points,
            *known,
            probabilities=classifier.probabilities(images),
            new_probabilities=self._new_probabilities(labeler, target),
        )

    def _new_probabilities(self, labeler: GraphLabeler, target: Target) -> np.ndarray | None:
        """Asks a throwaway network, trained briefly on the shots and on replayed images."""
        if not target.new_classes or not len(self.replay) or labeler.shot_network is None:
            return None
        rng = self.session.rng("guesser")
        network = self.classifier.extended(target.new_classes, 0, rng)
        images, labels = self.replay.sample(labeler.replayed_images, rng)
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
