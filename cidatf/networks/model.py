"""What a run leaves behind for the next one."""

import dataclasses

from cidatf.networks.classifier import Classifier
from cidatf.networks.prototypes import Prototypes
from cidatf.networks.sketches import Sketches


@dataclasses.dataclass(frozen=True)
class Model:
    """A classifier, and the statistics that let it be upgraded without its training data."""

    classifier: Classifier
    prototypes: Prototypes
    sketches: Sketches
