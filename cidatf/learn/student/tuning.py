"""Tunes the last stages of a student's backbone on its teacher's answers and features.

The loss is the cross-entropy with the answer, plus 1 less the cosine to the teacher's features.
Those say far more about an image than its class does, which counts where images are few.
"""

import dataclasses
import hashlib
import math
import tempfile
from typing import IO

import keras
import numpy as np
import tensorflow as tf
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from cidatf.config.shared import ReadingConfig
from cidatf.data.preprocessing import Preprocessing
from cidatf.features.backbones import Backbone
from cidatf.features.cache import cache_folder, kept_backbone
from cidatf.features.cluster import plainly
from cidatf.features.mobilenet import stage_of
from cidatf.features.preparation import Preparer
from cidatf.learn.student.lessons import Lessons
from cidatf.learn.training import sampling
from cidatf.learn.training.losses import batch_mean, cross_entropy
from cidatf.learn.training.round_robin import Batch, Losses, Update
from cidatf.learn.training.stages import Session, Stage
from cidatf.model.architecture import Architecture
from cidatf.recipes import STUDENT

# An epoch's pixels are in memory at once, and each epoch ends in a checkpoint.
_ROUNDS_AN_EPOCH = 20


def tuned_backbone(
    architecture: Architecture, lessons: Lessons, config: ReadingConfig, session: Session
) -> Backbone:
    backbone, preprocessing = architecture.backbone, architecture.preprocessing
    assert backbone is not None
    taught = lessons.images.take(lessons.is_taught)
    labels, count = taught.positions(architecture.class_names), len(architecture.class_names)
    described = lessons.features[lessons.is_taught]
    axes = PCA(min(STUDENT.feature_axes, *described.shape), random_state=0)
    wanted = normalize(axes.fit_transform(described)).astype(np.float32)
    own = Preparer(architecture.space, config).features(taught.images)[:, : backbone.last_width]
    network, head = backbone.load(), _readout(own, np.hstack([np.eye(count)[labels], wanted]))
    for layer in network._flatten_layers():
        if isinstance(layer, keras.layers.Conv2D | keras.layers.DepthwiseConv2D):
            layer.trainable = stage_of(layer) >= STUDENT.first_tuned_stage
    training = STUDENT.tuning
    for variable in (*network.trainable_variables, *head.trainable_variables):
        # With BatchNorm folded in, the layers' weights differ in scale a hundredfold.
        scale = float(np.sqrt(np.mean(np.square(variable.numpy()))))
        variable.pretrained, variable.most_rate = True, training.learning_rate * scale
    epochs = math.ceil(session.schedule(training, len(taught)).total / _ROUNDS_AN_EPOCH)
    schedule = session.schedule(dataclasses.replace(training, epochs=epochs), len(taught))

    def losses(batch: Batch) -> Losses:
        rows, sides = tf.range(tf.shape(batch["boxes"])[0]), preprocessing.shape[:2]
        views = tf.image.crop_and_resize(batch["pixels"], batch["boxes"], rows, sides)
        outputs = head(network(views)[:, : backbone.last_width])
        logits, features = STUDENT.logit_scale * outputs[:, :count], outputs[:, count:]
        cosines = tf.reduce_sum(tf.math.l2_normalize(features, 1) * batch["features"], 1)
        return {
            "answers": cross_entropy(logits, batch["labels"], training.smoothing),
            "features": batch_mean(1 - cosines),
        }

    with tempfile.TemporaryFile(dir=cache_folder(config.cache_dir)) as spill:
        for row in range(len(taught)):
            spill.write(preprocessing.load(taught.images[row : row + 1]).tobytes())
        worths = np.where(lessons.is_shot[lessons.is_taught], 1, STUDENT.answer_worth)

        def prepare(epoch: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
            size = schedule.rounds * training.batch_size
            rows = sampling.weighted(labels, worths, STUDENT.balancing, size, rng)
            views = {"pixels": _read(spill, rows, preprocessing), "boxes": _boxes(size, rng)}
            return views | {"labels": labels[rows], "features": wanted[rows]}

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


def _read(spill: IO[bytes], rows: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    pixels = np.empty((len(rows), *preprocessing.shape), np.uint8)
    for image, row in zip(pixels, rows, strict=True):
        spill.seek(int(row) * image.size)
        image[:] = np.frombuffer(spill.read(image.size), np.uint8).reshape(image.shape)
    return pixels


def _boxes(count: int, rng: np.random.Generator) -> np.ndarray:
    """(top, left, bottom, right) of random crops. Half of them are mirrored."""
    sides = rng.uniform(STUDENT.least_area, 1, (count, 1)) ** 0.5
    sides = np.minimum(sides * np.exp(rng.uniform(-1, 1, (count, 2)) * STUDENT.stretch), 1)
    corners = rng.random((count, 2)) * (1 - sides)
    boxes = np.hstack([corners, corners + sides]).astype(np.float32)
    return np.where(rng.random((count, 1)) < 0.5, boxes[:, [0, 3, 2, 1]], boxes)


def _kept(pretrained: Backbone, weights: list[np.ndarray], config: ReadingConfig) -> Backbone:
    """In the cache, as any backbone is until a model's folder takes it."""

    def build() -> keras.Model:
        network = pretrained.load()
        network.set_weights(weights)
        return network

    digest = hashlib.sha256(b"".join(array.tobytes() for array in weights)).hexdigest()
    kept, _ = kept_backbone(pretrained.name, [pretrained.origin, digest], config.cache_dir, build)
    return dataclasses.replace(kept, revision=pretrained.revision)
