"""From features to logits. Every head's last logit stands for "unknown"."""

import dataclasses

import keras
import numpy as np

from cidatf.networks.layers import dense


@dataclasses.dataclass(frozen=True)
class Level:
    """The classes that source training, or one upgrade, added; `hidden` = 0 is a linear head."""

    classes: int
    hidden: int = 0


def build_head(levels: tuple[Level, ...], width: int, rng: np.random.Generator) -> keras.Model:
    """The source head (g_s), wrapped once for each upgrade: [parent(f_d(v)) ‖ g_t(v)]."""
    depth = len(levels) - 1
    features = keras.Input((width,))
    logits = _own_logits(levels[-1], width, f"level{depth}", rng)(features)
    if depth:
        parent = build_head(levels[:-1], width, rng)
        inherited = parent(projection(width, f"level{depth}_to_parent", rng)(features))
        logits = keras.ops.concatenate([inherited[:, :-1], logits], axis=1)
    return keras.Model(features, logits, name=f"head{depth}")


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
