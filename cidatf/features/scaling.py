"""Which pixel values a user's classifier was trained on, as far as its behaviour shows."""

import dataclasses

import keras
import numpy as np
from scipy.special import entr, softmax

from cidatf.config.values import COLOUR_SCALINGS, SCALINGS
from cidatf.features import backbones
from cidatf.features.foreign import Dissection
from cidatf.features.graphs import ancestry, maker, sources
from cidatf.recipes import ADOPTION

_NORMS_ASKED = 3


@dataclasses.dataclass(frozen=True)
class Fit:
    """How ill a scaling suits a classifier, from 0 up, and the symptom."""

    misfit: float
    symptom: str


def synthetic_images(shape: tuple[int, int, int], count: int) -> np.ndarray:
    """Smooth random pictures, for when there are no real ones."""
    coarse = np.random.default_rng(0).uniform(0, 255, (count, 5, 5, shape[2])).astype(np.float32)
    return keras.ops.image.resize(coarse, shape[:2]).numpy().astype(np.uint8)


def fits(parts: Dissection, pixels: np.ndarray, are_real: bool) -> dict[str, Fit]:
    """Of each scaling. Synthetic images can show only what is wrong by orders of magnitude."""
    norms = [t for t in ancestry(parts.logits) if _has_statistics(maker(t))] if are_real else []
    norms = sorted(norms, key=lambda tensor: len([*ancestry(tensor)]))[:_NORMS_ASKED]
    network = parts.part([sources(tensor)[0] for tensor in norms] or [parts.logits])
    found = {}
    for name in (n for n in SCALINGS if pixels.shape[3] == 3 or n not in COLOUR_SCALINGS):
        inputs = backbones.scaled(keras.ops.cast(pixels, "float32"), name)
        outputs = [np.asarray(o, "f4") for o in keras.tree.flatten(network(inputs, training=False))]
        if norms:
            gaps = map(_gap, map(maker, norms), outputs)
            found[name] = Fit(float(np.mean([*gaps])), "its BatchNorm layers expect other values")
        else:
            found[name] = _by_answers(outputs[0], are_real)
    return found


def _has_statistics(layer: keras.Operation) -> bool:
    """One that was never trained has none."""
    is_norm = isinstance(layer, keras.layers.BatchNormalization)
    return is_norm and bool(np.any(layer.moving_mean.numpy()))


def _gap(norm: keras.Layer, inputs: np.ndarray) -> float:
    """Between the statistics that a BatchNorm layer remembers and those that it now meets."""
    values = np.moveaxis(inputs, norm.axis, -1).reshape(-1, inputs.shape[norm.axis])
    then, now = (np.sqrt(v + 1e-8) for v in (norm.moving_variance.numpy(), values.var(axis=0)))
    moved = np.abs(values.mean(axis=0) - norm.moving_mean.numpy()) / then
    return float(np.median(np.abs(np.log(now / then)) + np.log1p(moved)))


def _by_answers(logits: np.ndarray, are_real: bool) -> Fit:
    lead = float(np.median(logits.max(axis=1) - np.median(logits, axis=1)))
    if not lead <= ADOPTION.saturated_lead:
        excess = np.log(np.nan_to_num(lead, nan=1e9) / ADOPTION.saturated_lead)
        return Fit(1 + float(excess), f"its logits lead by {lead:,.0f}, far more than is usual")
    if not are_real:
        return Fit(0, "")
    # A classifier that suits its images is sure of each, and tells them apart.
    answers = softmax(logits, axis=1)
    told = entr(answers.mean(axis=0)).sum() - entr(answers).sum(axis=1).mean()
    return Fit(1 - float(told / np.log(min(answers.shape))), "it hardly tells the images apart")


def clearly_better(found: dict[str, Fit], than: str) -> str | None:
    """The usual scalings come first among those that fit about as well as the best."""
    best = min(fit.misfit for fit in found.values())
    if found[than].misfit <= best + ADOPTION.clear_misfit:
        return None
    usual_first = sorted(found, key=lambda name: name != "0..1")
    return next(n for n in usual_first if found[n].misfit <= best + ADOPTION.equal_misfit)


def rivals(parts: Dissection, pixels: np.ndarray, found: dict[str, Fit], chosen: str) -> list[str]:
    """The scalings that suit the classifier as well as the chosen one, and give other answers."""
    network, floats = parts.part([parts.logits]), keras.ops.cast(pixels, "float32")

    def answers(name: str) -> np.ndarray:
        outputs = network(backbones.scaled(floats, name), training=False)
        return np.asarray(keras.tree.flatten(outputs)[0]).argmax(axis=1)

    own, most = answers(chosen), found[chosen].misfit + ADOPTION.equal_misfit
    close = (name for name in found if name != chosen and found[name].misfit <= most)
    return [name for name in close if np.mean(answers(name) != own) > ADOPTION.other_answers]
