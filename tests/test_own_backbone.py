"""A user's own backbone, and their own settings of Keras."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

import cidatf
from cidatf import InputError
from cidatf.features import backbones
from cidatf.model.folder import ModelFolder
from tests.support import FORMAT1, QUICK, python, same_arrays, weights
from tests.textures import textures

DATA = textures([0, 1], 6)
PIXELS = DATA[0][:2, :16, :16].astype("f4")


@pytest.fixture
def classifier():
    """As Keras's guide to transfer learning builds one: augmentation, a frozen base, logits."""
    base = keras.Sequential([layers.Rescaling(1 / 255), layers.Conv2D(8, 3, 2)], name="base")
    pixels = keras.Input((16, 16, 3))
    features = layers.Flatten(name="flat")(base(layers.RandomRotation(0.4)(pixels)))
    base.trainable = False
    keras.Model(pixels, layers.Dense(1)(features)).save("own.keras")
    return base


def test_logits_are_not_features_and_augmentation_stays_off(classifier):
    with pytest.raises(InputError, match=r"logits .* give a --feature_layer"):
        cidatf.train(DATA, "run", backbone="own.keras", **QUICK)
    run = cidatf.train(DATA, "run", backbone="own.keras", feature_layer="flat", force=True, **QUICK)
    model = cidatf.load(run)
    answers = [cidatf.predict(run, DATA[0], cache_dir=name) for name in "ab"]
    for answer in (answers[1], model.predict(DATA[0]), model.predict(DATA[0])):
        np.testing.assert_allclose(answer.unknown, answers[0].unknown, atol=1e-3)


def test_a_backbone_that_was_saved_frozen_is_finetuned(classifier):
    cidatf.train(DATA, "run", backbone="own.keras", feature_layer="flat", finetune=True, **QUICK)
    assert 0 < np.abs(weights("run")["backbone.0"] - classifier.weights[0]).max() < 1e-3


def normalised(features):
    return features / np.sqrt(np.mean(features**2, axis=1, keepdims=True))


def test_stated_pooling_and_caffes_scaling():
    keras.Sequential([keras.Input((16, 16, 3)), layers.Reshape((256, 3))]).save("tokens.keras")
    tokens = np.reshape(keras.applications.vgg16.preprocess_input(PIXELS.copy()), (2, 256, 3))
    pooled = {"mean": tokens.mean(1), "max": tokens.max(1), "flatten": tokens.reshape(2, -1)}
    for pooling, expected in (pooled | {"first": tokens[:, 0]}).items():
        network = backbones.wrapped("tokens.keras", None, None, "caffe", pooling)
        np.testing.assert_allclose(network(PIXELS), normalised(expected), atol=1e-3)
    keras.Sequential([keras.Input((16, 16, 1)), layers.Flatten()]).save("grey.keras")
    for options, message in (({"scaling": "imagenet"}, "grey"), ({"pooling": "max"}, "not suit")):
        with pytest.raises(InputError, match=message):
            cidatf.train(DATA, "run", backbone="grey.keras", **options, **QUICK)


def test_a_hub_model_gets_the_scaling_that_it_states():
    stated = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    Path("vit").mkdir()
    Path("vit/preprocessor_config.json").write_text(json.dumps(stated))
    np.testing.assert_allclose(backbones._stated_scaling("vit"), [[2 / 255] * 3, [-1] * 3])


@pytest.mark.slow
def test_being_offline_at_a_backbones_first_use(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", "empty")
    flags = [f"--source={FORMAT1}/images.npz@source", "--backbone=dinov2", "--output_dir=run"]
    done = python("-m", "apps.cida", *flags, check=False)
    assert done.returncode == 2 and "seems to be offline" in done.stderr


def test_the_callers_settings_of_keras_change_nothing_and_are_kept():
    options = QUICK | {"image_size": 16}
    cidatf.train(DATA, "plain", **options)
    keras.config.set_image_data_format("channels_first")
    keras.config.set_dtype_policy("mixed_float16")
    try:
        assert (
            len(
                cidatf.load(cidatf.train(DATA, "set", **options), force=True)
                .predict(DATA[0])
                .labels
            )
            == 12
        )
        assert keras.config.image_data_format() == "channels_first"
        assert keras.config.dtype_policy().name == "mixed_float16"
    finally:
        keras.config.set_image_data_format("channels_last")
        keras.config.set_dtype_policy("float32")
    assert same_arrays(weights("plain"), weights("set"))


def test_an_upgrade_inherits_the_augmentation():
    base = cidatf.train(DATA, "base", augment="shift", image_size=16, **QUICK)
    for name, given in (("inherited", None), ("anew", "auto")):
        cidatf.upgrade(
            base, shots=textures([2], 1), augment=given, output_dir=name, force=True, **QUICK
        )
        assert ModelFolder(name).lineage.runs[-1]["settings"]["augment"] == [given or "shift"]
    assert not same_arrays(weights("inherited"), weights("anew"))
