"""Prints how far training on two logical CPUs ends from training on one.

It is a program of its own, because devices are fixed when TensorFlow starts.
"""

import json

import keras
import numpy as np
import tensorflow as tf

import cidatf
from cidatf.data.augmentation import Augmentation
from cidatf.data.preprocessing import Preprocessing
from cidatf.networks.classifier import Architecture, Classifier
from cidatf.networks.heads import Level
from cidatf.training.losses import contrastive, cross_entropy
from cidatf.training.round_robin import Update
from cidatf.training.stages import Schedule, Session, Stage
from tests.support import QUICK, digits

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
ARCHITECTURE = Architecture(("0", "1"), Preprocessing(28, 1), "small", (Level(2),))


def trained_weights():
    """BatchNorm, a loss over the whole batch, augmentation, and batches of an odd size."""
    classifier = Classifier(ARCHITECTURE)
    # On a flat background a rounding error flips whole regions across a ReLU's corner.
    images = np.random.default_rng(0).integers(256, size=(21, 28, 28, 1), dtype=np.uint8)
    data = {"images": images, "views": images, "labels": np.arange(21, dtype=np.int32) % 2}

    def classify(batch):
        logits = classifier.logits(batch["images"], training=True)
        return {"classify": cross_entropy(logits, batch["labels"])}

    def match(batch):
        pair = (classifier.encoder(batch[name], training=True) for name in ("images", "views"))
        return {"match": contrastive(*pair, 0.5)}

    updates = [
        Update(classify, [classifier.encoder, classifier.head], keras.optimizers.SGD(0.02)),
        Update(match, [classifier.encoder], keras.optimizers.SGD(0.02)),
    ]
    augment = {"views": Augmentation.named(["auto"])}
    Session().run(Stage("test", Schedule(1, 1), lambda *_: data, updates, augment))
    return classifier.weights()


def distance(first, second):
    """Leaves out the moving variance, to which only one device applies Bessel's correction."""
    return max(float(np.abs(first[n] - second[n]).max()) for n in first if "variance" not in n)


one = trained_weights()
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    two = trained_weights()
    for recipe in ("tuned", "paper"):
        cidatf.upgrade(
            source=digits("01", each=10),
            target=digits("012", "test", each=5)[0],
            shots=digits("2", each=1),
            output_dir=recipe,
            recipe=recipe,
            image_size=16,
            **QUICK,
        )
moved = distance(one, Classifier(ARCHITECTURE).weights())
print(json.dumps({"moved": moved, "between_devices": distance(one, two)}))
