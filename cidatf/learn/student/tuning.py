"""Tunes the last stages of a student's backbone on its teacher's answers and features.

The loss is the cross-entropy with the answer, plus 1 less the cosine to the teacher's features.
Those say far more about an image than its class does, which counts where images are few.
"""

import dataclasses
import hashlib
import math

import keras
import numpy as np
import tensorflow as tf
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from cidatf.config.shared import ReadingConfig
from cidatf.features.backbones import Backbone
from cidatf.features.cache import kept_backbone
from cidatf.features.cluster import plainly
from cidatf.features.extraction import extract
from cidatf.features.mobilenet import stage_of
from cidatf.learn.student.views import Views, boxes
from cidatf.learn.training.losses import batch_mean
from cidatf.learn.training.round_robin import Batch, Losses, Update
from cidatf.learn.training.stages import Session, Stage
from cidatf.model.architecture import Architecture
from cidatf.recipes import STUDENT

# An epoch's pixels are in memory at once, and each epoch ends in a checkpoint.
_ROUNDS_AN_EPOCH = 20
_READOUT_IMAGES = 2000


def tuned_backbone(
    architecture: Architecture, views: Views, config: ReadingConfig, session: Session
) -> Backbone:
    backbone, preprocessing = architecture.backbone, architecture.preprocessing
    assert backbone is not None
    count = len(architecture.class_names)
    axes = PCA(min(STUDENT.feature_axes, *views.features.shape), random_state=0)
    wanted = normalize(axes.fit_transform(views.features)).astype(np.float32)
    first = np.sort(session.rng("readout").permutation(len(views))[:_READOUT_IMAGES])
    parts = (views.pixels(rows) for rows in np.array_split(first, -(-len(first) // 256)))
    own = np.concatenate([f for pixels in parts for f in extract(backbone, preprocessing, pixels)])
    goals = np.hstack([views.probabilities, wanted])[first]
    network, head = backbone.load(), _readout(own[:, : backbone.last_width], goals)
    for layer in network._flatten_layers():
        if isinstance(layer, keras.layers.Conv2D | keras.layers.DepthwiseConv2D):
            layer.trainable = stage_of(layer) >= STUDENT.first_tuned_stage
    training = STUDENT.tuning
    for variable in (*network.trainable_variables, *head.trainable_variables):
        # With BatchNorm folded in, the layers' weights differ in scale a hundredfold.
        scale = float(np.sqrt(np.mean(np.square(variable.numpy()))))
        variable.pretrained, variable.most_rate = True, training.learning_rate * scale
    # The effort has made more views already.
    size = math.ceil(len(views) / max(session.effort, 1))
    epochs = math.ceil(session.schedule(training, size).total / _ROUNDS_AN_EPOCH)
    schedule = session.schedule(dataclasses.replace(training, epochs=epochs), size)

    def losses(batch: Batch) -> Losses:
        rows, sides = tf.range(tf.shape(batch["boxes"])[0]), preprocessing.shape[:2]
        crops = tf.image.crop_and_resize(batch["pixels"], batch["boxes"], rows, sides)
        outputs = head(network(crops)[:, : backbone.last_width])
        logits, features = STUDENT.logit_scale * outputs[:, :count], outputs[:, count:]
        cosines = tf.reduce_sum(tf.math.l2_normalize(features, 1) * batch["features"], 1)
        return {
            "answers": batch_mean(
                tf.nn.softmax_cross_entropy_with_logits(batch["answers"], logits)
            ),
            "features": batch_mean(1 - cosines),
        }

    answers = (1 - training.smoothing) * views.probabilities + training.smoothing / count

    def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        rows = views.drawn(schedule.rounds * training.batch_size, rng)
        crops = boxes(len(rows), STUDENT.least_area, rng)
        # The others are seen just as the teacher saw them.
        crops[rows >= views.originals] = 0, 0, 1, 1
        shown = {"pixels": views.pixels(rows), "boxes": crops}
        return shown | {"answers": answers[rows], "features": wanted[rows]}

    weights = {"features": STUDENT.feature_weight}
    update = Update(losses, [network, head], session.adam(training, schedule), weights)
    session.run(Stage("tune the student", schedule, prepare, [update]))
    weights_of_network = network.get_weights()
    return plainly(lambda: _kept(backbone, weights_of_network, config))


def _readout(features: np.ndarray, wanted: np.ndarray) -> keras.Model:
    """It starts as a ridge regression, since a random one would undo what the backbone knows."""
    features = features.astype(np.float32)
    mean, spread = features.mean(axis=0), float(features.var(axis=0).sum()) ** 0.5 + 1e-6
    ridge = Ridge().fit((features - mean) / spread, wanted)
    inputs, dense = keras.Input(features.shape[1:]), keras.layers.Dense(wanted.shape[1])
    head = keras.Model(inputs, dense((inputs - mean) / spread))
    dense.set_weights([ridge.coef_.T, ridge.intercept_])
    return head


def _kept(pretrained: Backbone, weights: list[np.ndarray], config: ReadingConfig) -> Backbone:
    """In the cache, as any backbone is until a model's folder takes it."""

    def build() -> keras.Model:
        network = pretrained.load()
        network.set_weights(weights)
        return network

    digest = hashlib.sha256(b"".join(array.tobytes() for array in weights)).hexdigest()
    kept, _ = kept_backbone(pretrained.name, [pretrained.origin, digest], config.cache_dir, build)
    return dataclasses.replace(kept, revision=pretrained.revision)
