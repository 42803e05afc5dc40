"""Copes with small images whose contrast, tint or noise has changed."""

import dataclasses

import numpy as np
from scipy.ndimage import gaussian_filter

from cidatf.learn.adaptation.evidence import Observer
from cidatf.model.networks.encoders import reestimate_batch_norm
from cidatf.recipes import RESTYLING, GraphLabeler


def facing_style(observer: Observer, target: np.ndarray) -> Observer:
    """Gives a copy of the network other BatchNorm statistics, if it then reads the style better.

    The target's own statistics also follow its class shares, so they are tried on replayed images
    in its style, which have labels and hold every class.
    """
    parent, replay = observer.classifier, observer.past.memory.replay
    if parent.space.pretrained or not len(replay) or "invert" in observer.augmentation.names:
        return observer
    rng = observer.session.rng("restyling")
    sample = rng.permutation(target)[: RESTYLING.images]
    images, labels = replay.sample(GraphLabeler.replayed_images, rng)
    images = restyled(images, sample, rng)
    candidates = [parent, parent.copy(), parent.copy()]
    for copy, statistics in zip(candidates[1:], (sample, images[: RESTYLING.images]), strict=True):
        reestimate_batch_norm(copy.encoder, statistics)
    before, own, even = (float(np.mean(each.labels(images) == labels)) for each in candidates)
    if max(own, even) < before + RESTYLING.clear_gain:
        return observer
    observer.session.monitor.say("The target differs in contrast or noise: adjusting to that.")
    best = candidates[2 if even > own + RESTYLING.clear_gain else 1]
    return dataclasses.replace(observer, classifier=best, restyled=(images, labels))


def restyled(images: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With the target's mean colour and contrast, and the fine grain of its images."""
    blur, over_images = (0, RESTYLING.grain, RESTYLING.grain, 0), (0, 1, 2)
    ours, theirs = (gaussian_filter(each.astype(np.float32), blur) for each in (images, target))
    grain = (target - theirs)[rng.integers(len(target), size=len(images))]
    gain = (theirs - theirs.mean(over_images)).std() / (
        (ours - ours.mean(over_images)).std() + 1e-6
    )
    pixels = theirs.mean(over_images) + gain * (images - ours.mean(over_images)) + grain
    return pixels.clip(0, 255).astype(np.uint8)
