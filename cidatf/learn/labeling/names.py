"""What the names of classes say about images, where a backbone embeds both in one space."""

import numpy as np
from scipy.special import softmax

from cidatf.learn.labeling.evidence import Evidence
from cidatf.learn.labeling.graph import unit
from cidatf.recipes import NAMES

# The shares of good names that are weighed, closer near 0 and 1: most lists are all of a kind.
_SHARES = np.sin(np.linspace(0.02, 0.98, 25) * np.pi / 2) ** 2


def text_likeness(features: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """(N, classes) cosines, in the last layer: the features that come first."""
    return unit(features[:, : texts.shape[1]].astype(np.float32)) @ texts.T


def name_logits(
    features: np.ndarray, texts: np.ndarray, centring: float = NAMES.centring
) -> np.ndarray:
    """(N, classes), less a share of what each name gets from any image of the domain."""
    logits = NAMES.scale * text_likeness(features, texts)
    return logits - centring * logits.mean(axis=0)


def name_weights(evidence: Evidence) -> np.ndarray:
    """(classes,) from 0, where earlier domains and the shots make a name as likely bad as good.

    Names tend to be all good or all bad, though the new classes' may differ from the known ones'.
    """
    assert evidence.texts is not None
    odds, num_known = _odds(evidence), len(evidence.earlier_points)
    likelihoods = _SHARES[:, None] * odds + 1 - _SHARES[:, None]
    known, new = (part.sum(axis=1) for part in np.split(np.log(likelihoods), [num_known], axis=1))
    are_alike = np.eye(len(_SHARES)) * NAMES.alike + (1 - NAMES.alike) / len(_SHARES)
    joint = softmax(known[:, None] + new + np.log(are_alike))
    is_good = _SHARES[:, None] * odds / likelihoods
    trust = np.append(
        joint.sum(axis=1) @ is_good[:, :num_known], joint.sum(axis=0) @ is_good[:, num_known:]
    )
    trust[evidence.described] = 1
    return np.maximum(2 * trust - 1, 0) * evidence.texts.any(axis=1)


def _odds(evidence: Evidence) -> np.ndarray:
    """(classes,) how much likelier a good name makes the class's labels than a meaningless one."""
    assert evidence.texts is not None
    texts, points = evidence.texts, evidence.earlier_points
    count, num_known = evidence.num_classes, len(points)
    # The new names are rivals too, since one of them may be a known class's true name.
    earlier = softmax(name_logits(points.reshape(-1, points.shape[2]), texts, 1), axis=1)
    right = earlier.reshape(num_known, -1, count).mean(axis=1).diagonal()
    odds = np.ones(count)
    odds[:num_known] = NAMES.class_misread + (1 - NAMES.class_misread) * count * right
    guesses = softmax(name_logits(evidence.features, texts, 1), axis=1)[evidence.shot_rows]
    for label in np.setdiff1d(evidence.shot_labels, evidence.described):
        own = guesses[evidence.shot_labels == label, label]
        misread = max(NAMES.shot_misread ** len(own), NAMES.class_misread)
        odds[label] *= misread + (1 - misread) * count * own.mean()
    return odds


def imagined_steps(texts: np.ndarray, features: np.ndarray) -> np.ndarray:
    """(classes, D) features that stand for classes: a step along each text from the middle."""
    width = texts.shape[1]
    step = NAMES.step * np.sqrt(features[:, :width].var(axis=0, dtype=np.float32).sum())
    steps = np.tile(features.mean(axis=0, dtype=np.float32), (len(texts), 1))
    steps[:, :width] += step * unit(texts - texts.mean(axis=0))
    return steps.astype(np.float16)


def imagined_shots(texts: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The same, from the images that each text fits best, as far as there are any."""
    logits = name_logits(features, texts)
    weights = softmax(logits, axis=1) * np.exp((logits - logits.max(axis=0)) / NAMES.best_within)
    sums = weights.T @ features + NAMES.step_worth * imagined_steps(texts, features)
    return (sums / (weights.sum(axis=0)[:, None] + NAMES.step_worth)).astype(np.float16)
