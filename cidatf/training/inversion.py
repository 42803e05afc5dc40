"""Copes with a domain whose images swap light and dark."""

import numpy as np

from cidatf.data.augmentation import Augmentation, polarity_differs
from cidatf.networks.classifier import Classifier
from cidatf.networks.sketches import Sketches
from cidatf.training.stages import Session
from cidatf.training.supervised import supervised_stage


def learn_inversion(
    name: str, classifier: Classifier, sketches: Sketches, target: np.ndarray, session: Session
) -> Augmentation:
    """Returns the target's augmentation. If it needs `invert`, first trains the encoder on it.

    Inverting always would cost accuracy, and would merge classes that brightness tells apart.
    """
    if not len(sketches):
        return Augmentation.named(session.augment)
    images, labels = sketches.sample(5000, session.rng(f"{name} sketches"))
    differs = polarity_differs(images, target)
    augmentation = Augmentation.named(session.augment, invert=differs)
    if differs and "invert" in augmentation.names:
        session.monitor.say("The target swaps light and dark: augmenting with invert.")
        schedule = session.schedule(800, 800, 800, epochs=2)
        optimizer = session.adam(3e-3, schedule)
        session.run(
            supervised_stage(
                name,
                classifier,
                images,
                labels,
                schedule,
                optimizer,
                augmentation,
                train_head=False,
            )
        )
    return augmentation
