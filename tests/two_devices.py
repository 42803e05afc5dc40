"""Takes one step of every stage on one device, then on two logical CPUs, and prints the gaps.

It is a program of its own, because devices are fixed when TensorFlow starts.
"""

import dataclasses
import json
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from cidatf import recipes
from cidatf.config.learning import FollowConfig
from cidatf.data.augmentation import Augmentation
from cidatf.data.preprocessing import Preprocessing
from cidatf.features.extraction import extract
from cidatf.learn.adaptation.target import Target
from cidatf.learn.cida import paper, tuned
from cidatf.learn.f2l.follow import Follower
from cidatf.learn.first_model import train_source
from cidatf.learn.inputs.recipe import follow_recipe
from cidatf.learn.training.round_robin import Update
from cidatf.learn.training.stages import Schedule, Session, Stage
from cidatf.model.architecture import Architecture
from cidatf.model.classifier import Classifier
from cidatf.model.networks.heads import Level
from cidatf.research.methods import alignment_of
from tests.textures import backbone, textures

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
ARCHITECTURE = Architecture(("0", "1"), Preprocessing(16, 1), "small", (Level(2),))
# On a flat background a rounding error flips whole regions across a ReLU's corner.
IMAGES = np.random.default_rng(0).integers(256, size=(48, 16, 16, 1), dtype=np.uint8)
LABELS = np.arange(48, dtype=np.int32) % 2
records, gaps = [], {}


class OneStep(Session):
    """Uses SGD, since Adam would blow a rounding error up to a whole step."""

    def schedule(self, *_, **__):
        return Schedule(1, 1)

    def adam(self, *_, **__):
        return keras.optimizers.SGD(0.01)

    def run(self, stage):
        data = stage.prepare(0, self.rng(stage.name))
        # Every batch gets an odd size.
        data = {n: v[: 63 if len(v) > 63 else 31] for n, v in data.items() if np.ndim(v)}
        before = [variable.numpy() for variable in stage.state]
        if tf.distribute.has_strategy():
            data, before, expected = records.pop(0)
            assign(stage, before)
        super().run(dataclasses.replace(stage, schedule=Schedule(1, 1), prepare=lambda *_: data))
        after = [variable.numpy() for variable in stage.state]
        if tf.distribute.has_strategy():
            gap = distance(stage, after, expected) / distance(stage, before, expected)
            gaps[f"{len(gaps)} {stage.name}"] = gap
            assign(stage, expected)
        else:
            records.append((data, before, after))


def assign(stage, values):
    for variable, value in zip(stage.state, values, strict=True):
        variable.assign(value)


def distance(stage, first, second):
    trained = {id(variable) for update in stage.updates for variable in update.variables}
    pairs = zip(stage.state, first, second, strict=True)
    return float(np.sqrt(sum(np.sum((a - b) ** 2) for v, a, b in pairs if id(v) in trained)))


def every_stage():
    session = OneStep(augment=["none"])
    for recipe in (recipes.paper(False).source, recipes.TUNED_SOURCE):
        model = train_source(Classifier(ARCHITECTURE), (IMAGES, LABELS), IMAGES, recipe, session)
    target = Target.of(IMAGES, IMAGES[:1], np.array([2], np.int32), ("2",))
    for method, recipe in ((tuned, recipes.tuned(pretrained=False)), (paper, recipes.paper(False))):
        method.upgrade(model, target, recipe, session)
    unlabeled = Target.unlabeled(IMAGES)
    tuned.upgrade(model, unlabeled, recipes.tuned(pretrained=False), session.within("alone "))
    aligned = {"alignment": "mutual_information"}
    for options in (aligned, {"method": "bobu", "alignment": "adda"}, {"method": "grcl"}):
        config = FollowConfig(source="given", output_dir="unused", **options)
        recipe = follow_recipe(config, pretrained=False)
        follower = Follower(recipe, alignment_of(recipe.adapt, (IMAGES, LABELS)), session)
        follower.step(follower.from_model(model), unlabeled)
    return model


def replicas_see_different_draws(model):
    """One image, repeated, and proxies of its class: no row may reach both replicas."""
    network, seen = model.classifier.head, {"images": [], "proxies": []}

    def note(batch):
        for name, rows in seen.items():
            tf.numpy_function(lambda part, rows=rows: rows.append(part.copy()), [batch[name]], [])
        return {"loss": tf.reduce_sum(network(batch["proxies"]))}

    def prepare(epoch, rng):
        return {"images": IMAGES[[0] * 8], "proxies": model.memory.prototypes.sample(8, rng)[0]}

    update = Update(note, [network], keras.optimizers.SGD(0.01))
    augment = {"images": Augmentation.named(["auto"])}
    Session().run(Stage("draws", Schedule(1, 1), prepare, [update], augment))
    return {n: [len(parts), len(np.unique(np.vstack(parts), axis=0))] for n, parts in seen.items()}


def devices_that_extract():
    copies = []
    stand_in = mock.Mock(reads_text=False, load=lambda: copies.append(backbone()) or copies[-1])
    images, preprocessing = textures([0], 5)[0], Preprocessing(32, 3)
    features = np.concatenate(list(extract(stand_in, preprocessing, images)))
    expected = backbone()(tf.cast(preprocessing(images), tf.float32))
    np.testing.assert_allclose(features, expected, atol=1e-4)
    return [copy.weights[0].value.device[-5:] for copy in copies]


every_stage()
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    draws = replicas_see_different_draws(every_stage())
print(json.dumps({"gaps": gaps, "draws": draws, "extracting": devices_that_extract()}))
