"""Features from several depths of a backbone, and the weights that the data gives them."""

import keras
import numpy as np
import pytest
from keras import layers

import cidatf
from cidatf.features import backbones
from cidatf.features.depths import DepthWeights, earlier_share
from tests.support import QUICK, model_of, python


def forgetful():
    """Its last layer sees only a mean colour."""
    edges = keras.initializers.GlorotUniform(0)
    stages = [layers.Conv2D(16, 3, activation="relu", kernel_initializer=edges)]
    stages += [
        layers.AveragePooling2D(2),
        layers.Conv2D(16, 1, 15, kernel_initializer="zeros", bias_initializer="ones"),
    ]
    return keras.Sequential([keras.Input((32, 32, 3)), layers.Rescaling(1 / 50, -2.5), *stages])


def grains(each, seed):
    """Grey plates that differ in how rough they are."""
    labels = np.arange(2).repeat(each)
    noise = np.random.default_rng(seed).normal(size=(len(labels), 32, 32, 3))
    return (128 + noise * 4.0 ** (1 + labels[:, None, None, None])).clip(0, 255).astype(
        "u1"
    ), labels


def test_the_last_layer_comes_first_and_then_each_stages_mean_and_deviation():
    (network := forgetful()).save("own.keras")
    pixels = grains(1, 0)[0].astype("f4")
    plain, deep = (backbones.wrapped("own.keras", None, None, None, None, d) for d in (False, True))
    stages = [keras.Model(network.inputs[0], layer.output)(pixels) for layer in network.layers[1:3]]
    pooled = [reduce(stage, axis=(1, 2)) for stage in stages for reduce in (np.mean, np.std)]
    np.testing.assert_allclose(deep(pixels), np.hstack([plain(pixels), *pooled]), atol=1e-4)
    assert backbones.blocks_of(deep) == [16, 16, 16, 16, 16]


def test_texture_that_the_last_layer_forgets_is_learnt_stored_and_served():
    forgetful().save("own.keras")
    images, labels = grains(10, seed=1)
    runs = {
        name: cidatf.train(grains(12, 0), name, backbone="own.keras", without=without, **QUICK)
        for name, without in (("deep", []), ("last", ["depths"]))
    }
    deep, last = (cidatf.predict(run, images, force=True) for run in runs.values())
    assert deep.labels == [*map(str, labels)] and len(set(last.labels)) == 1
    assert model_of(runs["last"]).classifier.architecture.depths is None
    served = cidatf.load(runs["deep"]).predict(images)
    np.testing.assert_allclose(served.probabilities, deep.probabilities, atol=5e-3)


def test_the_depths_that_tell_the_classes_apart_get_the_weight():
    rng, labels = np.random.default_rng(0), np.arange(120) % 4
    noise, telling = rng.normal(size=(2, 120, 40)).astype("f4")
    telling = (telling + 3 * np.eye(4, 40, dtype="f4")[labels]) * 0.9
    assert earlier_share(noise, telling, labels) > 0.75
    assert earlier_share(telling, noise, labels) < 0.25
    assert earlier_share(noise[:4], telling[:4], labels[:4]) == 0.5


def test_weighing_undoes_each_depths_scale_and_leaves_the_last_layer_for_the_names():
    features = np.random.default_rng(0).normal(3, 1, (200, 24)).astype("f4")
    scaled = features * np.repeat([1, 1000, 0.01], 8).astype("f4")
    plain, same = (
        DepthWeights.fit([8] * 3, f, f[:0], np.zeros(0, int))(f) for f in (features, scaled)
    )
    np.testing.assert_allclose(same, plain, atol=1e-3)
    np.testing.assert_array_equal(plain[:, :8], features[:, :8])


@pytest.mark.slow
def test_mobilenet_loads_in_silence_and_tells_textures_apart():
    np.savez("plates.npz", **dict(zip(("x_train", "y_train"), grains(8, 0), strict=True)))
    flags = ["--source=plates.npz@train", "--backbone=mobilenet", "--quiet", "--noexport"]
    done = python("-m", "apps.cida", *flags, "--output_dir=run")
    assert len((done.stdout + done.stderr).splitlines()) < 5
    images, labels = grains(4, seed=1)
    assert cidatf.predict("run", images).labels == [*map(str, labels)]
    assert len(model_of("run").classifier.architecture.backbone.revision) == 40
