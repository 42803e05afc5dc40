"""Gives a model the profile of a domain, which `drift` later compares batches with."""

import numpy as np

from cidatf.learn.labeling.shift import unexplained
from cidatf.model.model import Model
from cidatf.model.probes import Probe
from cidatf.model.profiles import Profile, flat, relative_size, views_of
from cidatf.recipes import DRIFT


def profiled(model: Model, inputs: np.ndarray, rng: np.random.Generator) -> Model:
    """The model, with a profile of these images. One of the same domain gives way to it."""
    sample = inputs[rng.permutation(len(inputs))[: DRIFT.most_profiled]]
    points, labels, features = views_of(model.classifier, sample)
    counts = np.bincount(labels, minlength=len(model.class_names))
    seed = int(rng.integers(2**31))
    if (profile := Profile.fit(points, counts, seed, not model.space.pretrained)) is None:
        return model
    if probe := Probe.fit(features, labels):
        profile = profile.probed_by(probe)

    def is_covered(earlier: Profile) -> bool:
        gap = unexplained(flat(earlier.centres).mean(axis=0), flat(profile.centres))
        return (
            relative_size(gap, points) < DRIFT.same_domain
            and earlier.counts.sum() <= 2 * counts.sum()
        )

    kept = [earlier for earlier in model.memory.profiles if not is_covered(earlier)]
    return model.remembering(profiles=(*kept, profile)[-DRIFT.most_profiles :])
