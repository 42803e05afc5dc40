"""From features to logits. Every head's last logit stands for "unknown"."""

import dataclasses
import math
from typing import Any

import keras
import numpy as np

from cidatf.model.networks.discriminator import discriminator
from cidatf.model.networks.layers import dense

CLUES = ("entropy", "confidence", "unknown_margin", "familiarity")
_SHUT = 1000.0


@dataclasses.dataclass(frozen=True)
class Level:
    """The classes that source training, or one upgrade, added.

    Attributes:
        hidden: The width of a hidden layer, or 0 for none.
        gated: Whether a gate first decides between old and new classes, as baselines do.
        columns: Where classes were merged or retired: the class that each of the level's
            outputs, inherited ones first, now counts for, or -1.
    """

    classes: int
    hidden: int = 0
    gated: bool = False
    columns: tuple[int, ...] = ()


def build_head(levels: tuple[Level, ...], width: int, rng: np.random.Generator) -> keras.Model:
    """The source head (g_s), wrapped once for each upgrade: [parent(f_d(v)) ‖ g_t(v)]."""
    depth = len(levels) - 1
    features = keras.Input((width,))
    logits = _own_logits(levels[-1], width, f"level{depth}", rng)(features)
    if depth:
        parent = build_head(levels[:-1], width, rng)
        inherited = parent(projection(width, f"level{depth}_to_parent", rng)(features))
        if levels[-1].gated:
            is_new = _gate(features, inherited, f"level{depth}", rng)
            inherited, logits = inherited - _SHUT * is_new, logits - _SHUT * (1 - is_new)
        logits = keras.ops.concatenate([inherited[:, :-1], logits], axis=1)
    if levels[-1].columns:
        logits = _regrouped(logits, np.array(levels[-1].columns))
    return keras.Model(features, logits, name=f"head{depth}")


def _regrouped(logits: Any, columns: np.ndarray) -> Any:
    """Merged classes add up their probabilities, and a retired one leaves its share to the rest."""
    members = [np.flatnonzero(columns == column) for column in range(columns.max() + 1)]
    # A short group is filled up with an output that counts for nothing.
    places = np.full((len(members), max(map(len, members))), len(columns))
    for row, group in zip(places, members, strict=True):
        row[: len(group)] = group
    padded = keras.ops.pad(logits[:, :-1], [(0, 0), (0, 1)], constant_values=-100 * _SHUT)
    merged = keras.ops.logsumexp(keras.ops.take(padded, places.tolist(), axis=1), axis=2)
    return keras.ops.concatenate([merged, logits[:, -1:]], axis=1)


def clues(logits: Any, familiarity: Any) -> Any:
    """(N, 4) signs that an image is unknown, as `CLUES` names them.

    `logits` (N, known + 1) are the parent's, and `familiarity` (N, 1) is a discriminator's logit.
    """
    known, ops = logits[:, :-1], keras.ops
    entropy = -ops.sum(ops.softmax(known) * ops.log_softmax(known), axis=1)
    columns = (
        entropy / math.log(known.shape[1]),
        ops.max(ops.softmax(known), axis=1),
        logits[:, -1] - ops.max(known, axis=1),
        ops.sigmoid(familiarity[:, 0]),
    )
    return ops.stack(columns, axis=1)


def _gate(features: Any, inherited: Any, name: str, rng: np.random.Generator) -> Any:
    """(N, 1), and 1 where a weighted sum of the clues is positive. It starts as all 0."""
    judge = discriminator(features.shape[1], f"{name}_judge", rng)
    weigh = dense(1, f"{name}_gate", rng, kernel_initializer="zeros")
    return keras.ops.cast(weigh(clues(inherited, judge(features))) > 0, "float32")


def gated_parts(head: keras.Model) -> tuple[keras.Model, keras.Model, keras.Layer]:
    """Returns the parent's head, the gate's discriminator, and its weighing layer."""
    depth = int(head.name.removeprefix("head"))
    names = f"head{depth - 1}", f"level{depth}_judge", f"level{depth}_gate"
    parent, judge, gate = map(head.get_layer, names)
    return parent, judge, gate


def newest_parts(head: keras.Model) -> tuple[keras.Model, keras.Model]:
    """Returns f_d and g_t of the last upgrade."""
    level = head.name.replace("head", "level")
    return head.get_layer(f"{level}_to_parent"), head.get_layer(level)


def projection(width: int, name: str, rng: np.random.Generator) -> keras.Model:
    """f_e or f_d. A residual whose last layer starts at zero, so it starts as the identity."""
    inputs = keras.Input((width,))
    hidden = dense(width, f"{name}_hidden", rng, activation="leaky_relu")(inputs)
    change = dense(width, f"{name}_out", rng, kernel_initializer="zeros")(hidden)
    return keras.Model(inputs, inputs + change, name=name)


def _own_logits(level: Level, width: int, name: str, rng: np.random.Generator) -> keras.Model:
    inputs = x = keras.Input((width,))
    if level.hidden:
        x = dense(level.hidden, f"{name}_hidden", rng, activation="leaky_relu")(x)
    return keras.Model(inputs, dense(level.classes + 1, f"{name}_out", rng)(x), name=name)
