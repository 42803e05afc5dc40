"""What a run leaves behind for the next one."""

import dataclasses

import numpy as np

from cidatf.networks.classifier import Classifier
from cidatf.networks.novelty import Novelty
from cidatf.networks.prototypes import Prototypes
from cidatf.networks.sketches import Sketches


@dataclasses.dataclass(frozen=True)
class Model:
    """A classifier, and the statistics that let it be upgraded without its training data."""

    classifier: Classifier
    prototypes: Prototypes
    sketches: Sketches

    @property
    def stand_ins(self) -> Sketches:
        """The sketches that the encoder can take. A finetuned one takes photos, so it has none."""
        finetuned = self.classifier.architecture.finetuned
        return self.sketches.only([]) if finetuned else self.sketches

    def novelty(self, classifier: Classifier, known: np.ndarray | Novelty) -> Novelty:
        """For its classifier or a specialist. The threshold is set on images, or handed on."""
        pretrained = classifier.architecture.backbone is not None
        anchors = self.sketches.means if pretrained else self.prototypes.means
        if isinstance(known, Novelty):
            return Novelty.around(anchors, float(known.threshold))
        beliefs, features = classifier.describe(known[:: -(-len(known) // 2000)])
        labels = beliefs.argmax(axis=1) if pretrained else None
        return Novelty.around(anchors).calibrated(features, labels)
