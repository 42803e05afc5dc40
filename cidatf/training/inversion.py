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
    if not len(sketches) or classifier.architecture.backbone:
        return Augmentation.named(session.augment)
    images, labels = sketches.sample(5000, session.rng(f"{name} sketches"))
    differs = polarity_differs(images, target)
    augmentation = Augmentation.named(session.augment, invert=differs)
    if differs and "invert" in augmentation.names:
        session.monitor.say("The target swaps light and dark: augmenting with invert.")
        images = _on_grounds(np.concatenate([images] * 4), target, session.rng(f"{name} grounds"))
        labels = np.concatenate([labels] * 4)
        schedule = session.schedule(1000, 1000, 1000, epochs=2)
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


def _on_grounds(sketches: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Redraws sketches in a contrasting ink, on grounds cut from the target's own images."""
    side = target.shape[1]
    # A target image's strip along one edge, mirrored out to a square, holds little of its subject.
    strips = np.rot90(target[rng.integers(len(target), size=len(sketches))], axes=(1, 2))
    grounds = np.pad(
        strips[:, : side // 4], [(0, 0), (0, side - side // 4), (0, 0), (0, 0)], "reflect"
    )
    grounds[::2] = grounds[::2].transpose(0, 2, 1, 3).copy()
    backgrounds = np.median(sketches, axis=(1, 2), keepdims=True).astype(np.float32)
    coverage = np.abs(sketches - backgrounds) / 255
    return (grounds + coverage * (255 - 2 * grounds.astype(np.float32))).astype(np.uint8)
