"""Copes with a domain whose images swap light and dark."""

import numpy as np

from cidatf.data.augmentation import Augmentation, polarity_differs
from cidatf.learn.adaptation.evidence import Observer
from cidatf.learn.training.stages import Session
from cidatf.learn.training.supervised import supervised_stage
from cidatf.model.classifier import Classifier
from cidatf.model.model import Model
from cidatf.recipes import ADOPTED_WARM_UP, INVERSION, INVERSION_BACKGROUNDS, INVERSION_IMAGES


def face_domain(
    name: str, classifier: Classifier, past: Model, target: np.ndarray, session: Session
) -> Observer:
    """Chooses the target's augmentation. If that is `invert`, a copy of the encoder learns it.

    Inverting always would cost accuracy, and would merge classes that brightness tells apart.
    A copy of an adopted network first learns augmented images and smoothed labels, as cidatf's own
    have: pseudo-labelling relies on a parent that is unsure of what it has not seen.
    """
    if not len(past.memory.replay) or classifier.space.pretrained:
        return Observer(classifier, past, Augmentation.named(session.augment), session)
    images, labels = past.memory.replay.sample(INVERSION_IMAGES, session.rng(f"{name} sketches"))
    differs = polarity_differs(images, target)
    augmentation = Augmentation.named(session.augment, invert=differs)
    if classifier.is_as_adopted:
        classifier, stage = classifier.copy(), (ADOPTED_WARM_UP, augmentation, session)
        session.run(
            supervised_stage(
                f"{name} warm-up", classifier, (images, labels), *stage, train_head=False
            )
        )
    if differs and "invert" in augmentation.names:
        session.monitor.say("The target swaps light and dark: augmenting with invert.")
        images, labels = (np.concatenate([a] * INVERSION_BACKGROUNDS) for a in (images, labels))
        labeled = _on_backgrounds(images, target, session.rng(f"{name} grounds")), labels
        classifier = classifier.copy()
        session.run(
            supervised_stage(
                name, classifier, labeled, INVERSION, augmentation, session, train_head=False
            )
        )
    return Observer(classifier, past, augmentation, session)


def _on_backgrounds(images: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Inverts replayed images, and pastes them on background patches from the target."""
    side = target.shape[1]
    # A target image's strip along one edge, mirrored out to a square, holds little of its subject.
    strips = np.rot90(target[rng.integers(len(target), size=len(images))], axes=(1, 2))
    patches = np.pad(
        strips[:, : side // 4], [(0, 0), (0, side - side // 4), (0, 0), (0, 0)], "reflect"
    )
    patches[::2] = patches[::2].transpose(0, 2, 1, 3).copy()
    backgrounds = np.median(images, axis=(1, 2), keepdims=True).astype(np.float32)
    coverage = np.abs(images - backgrounds) / 255
    return (patches + coverage * (255 - 2 * patches.astype(np.float32))).astype(np.uint8)
