"""Classifiers that Keras 2 saved, and exports that can only be asked."""

import json
import shutil
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras import layers

import cidatf
import cidatf.commands.adopt
from cidatf.service.formats import portable
from tests import classifiers
from tests.support import QUICK, digits
from tests.textures import textures

pytestmark = pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")
SHAPE = (32, 32, 3)
UNSHIPPED = QUICK | {"force": True, "class_names": "a,b,c"}


def base():
    pixels = tf_keras.Input(SHAPE)
    maps = layers.BatchNormalization()(
        layers.Conv2D(8, 3, 2)(layers.ZeroPadding2D(((0, 1), (0, 1)))(pixels))
    )
    maps = layers.ReLU(6)(maps)
    return tf_keras.Model(pixels, maps + layers.DepthwiseConv2D(3, padding="same")(maps))


def head():
    return [
        layers.Dense(9, activation="swish"),
        layers.Dropout(0.5),
        layers.Dense(3, activation="softmax"),
    ]


def teachable():
    body = tf_keras.Sequential([base(), layers.GlobalAveragePooling2D()])
    return tf_keras.Sequential([body, tf_keras.Sequential([tf_keras.Input(8), *head()])])


def preprocessed(application):
    pixels = tf_keras.Input(SHAPE)
    maps = base()(application.preprocess_input(layers.RandomFlip()(pixels)) / 9, training=False)
    scores = tf_keras.Sequential(head())(layers.GlobalAveragePooling2D()(maps))
    return tf_keras.Model(pixels, scores)


def changed_since():
    """Keras 3 refuses this name, renames this slope, and defines this activation otherwise."""
    body = [layers.Conv2D(8, 3, name="conv1/conv"), layers.LeakyReLU(alpha=0.1)]
    body += [layers.Conv2D(8, 1, activation="hard_sigmoid"), layers.GlobalAveragePooling2D()]
    return tf_keras.Sequential([tf_keras.Input(SHAPE), *body, layers.Dense(3, "softmax")])


@pytest.mark.parametrize(
    ("make", "file", "scaling"),
    [
        (changed_since, "model.h5", "-1..1"),
        (teachable, "model.h5", "-1..1"),
        (teachable, "model.keras", "-1..1"),
        (lambda: preprocessed(tf_keras.applications.mobilenet_v2), "model.h5", None),
        (lambda: preprocessed(tf_keras.applications.resnet50), "model.h5", None),
    ],
)
def test_it_answers_as_keras_2_does(make, file, scaling):
    tf_keras.utils.set_random_seed(0)
    model, rng = make(), np.random.default_rng(0)
    model.set_weights([w + rng.uniform(0, 0.1, w.shape) for w in model.get_weights()])
    model.save(file)
    images = textures(range(3), 5)[0][:, :32, :32]
    run = cidatf.adopt(file, "run", images=images, scaling=scaling, **UNSHIPPED)
    expected = model.predict(images / 127.5 - 1 if scaling else images.astype("f4"), verbose=0)
    assert np.ptp(expected, axis=0).max() > 1e-3 and run.metrics["found"]["features"] == 8
    np.testing.assert_allclose(cidatf.predict(run, images).probabilities, expected, atol=2e-5)


def test_a_layer_that_differs_is_named_though_the_softmax_hides_it(monkeypatch):
    monkeypatch.setattr("cidatf.features.keras2._RENAMED", {})
    (model := changed_since()).layers[-1].bias.assign([50, 0, 0])
    model.save("model.h5")
    with pytest.raises(cidatf.InputError, match=f"its layer '{model.layers[1].name}' otherwise"):
        cidatf.adopt("model.h5", "run", scaling="-1..1", **UNSHIPPED)


def test_code_in_a_file_is_named_in_one_sentence_and_never_run():
    def marking(x):
        open("ran", "w").close()  # noqa: PTH123
        return x

    tf_keras.Sequential([tf_keras.Input(SHAPE), layers.Lambda(marking)]).save("lambda.h5")
    Path("ran").unlink()
    preprocessed(tf_keras.applications.mobilenet_v2).save("writes.h5")
    with h5py.File("writes.h5", "r+") as file:
        config = file.attrs["model_config"].replace('"math.truediv"', '"io.write_file"')
        file.attrs["model_config"] = json.dumps(json.loads(config))
    pixels = keras.Input(SHAPE)
    keras.Model(pixels, keras.layers.Dense(3)(keras.layers.Flatten()(pixels / 255))).save("3.h5")
    teachable().save_weights("weights.h5")
    # An archive at its end must not be checked in place of the file that is loaded.
    with zipfile.ZipFile(shutil.copy("lambda.h5", "both.h5"), "a") as archive:
        archive.writestr("metadata.json", '{"keras_version": "2.15.0"}')
        archive.writestr("config.json", '{"class_name": "Sequential"}')
    for name, cause in {
        "both.h5": "Lambda layer",
        "lambda.h5": "Lambda layer",
        "writes.h5": "'io.write_file'",
        "3.h5": "save the model as .keras",
        "weights.h5": "weights alone",
    }.items():
        with pytest.raises(cidatf.InputError, match=cause) as error:
            cidatf.adopt(name, "run", **UNSHIPPED)
        assert "{" not in str(error.value) and len(str(error.value)) < 250
    assert not Path("ran").exists()


def test_a_classifier_whose_app_crops_the_middle():
    keras.utils.set_random_seed(0)
    (model := classifiers.convnet()).save("model.keras")
    images = digits("012", each=5)[0]
    wide = np.pad(images, [(0, 0), (0, 0), (11, 11), (0, 0)], constant_values=200)
    run = cidatf.adopt("model.keras", "run", resize="crop", scaling="0..1", **UNSHIPPED)
    np.testing.assert_allclose(
        cidatf.predict(run, wide).probabilities, model(images / 255), atol=1e-5
    )


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    keras.utils.set_random_seed(0)
    images, labels = digits("012")
    model = classifiers.trained(classifiers.convnet(), images / 255, labels)
    model = keras.Model(model.inputs[0], model.outputs[0])
    model.export(folder / "saved", verbose=False)
    portable._onnx(model, folder / "model.onnx"), portable._litert(model, folder / "model.tflite")
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved"))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x[None] / np.float32(255)] for x in images[::9])
    converter.inference_input_type = converter.inference_output_type = tf.int8
    (folder / "int8.tflite").write_bytes(converter.convert())
    return folder, model


@pytest.mark.parametrize("name", ["saved", "model.onnx", "model.tflite", "int8.tflite"])
def test_an_export_is_asked_and_its_answers_are_learnt(exports, name, monkeypatch):
    (folder, model), images, asked = exports, digits("012", each=40)[0], []
    with_answers = cidatf.commands.adopt.with_answers
    monkeypatch.setattr(
        "cidatf.commands.adopt.with_answers", lambda *a: asked.append(a[1]) or with_answers(*a)
    )
    run = cidatf.adopt(folder / name, "run", images=images, scaling="0..1", **UNSHIPPED)
    np.testing.assert_allclose(asked[0], model(images / 255), atol=0.06 if "8" in name else 1e-4)
    assert run.metrics["classes"] == ["a", "b", "c"] and "corrections" in run.metrics


def test_an_export_needs_images_and_its_scaling(exports):
    for message, more in {
        "give --images": {},
        "give --scaling": {"images": digits("0")[0]},
    }.items():
        with pytest.raises(cidatf.InputError, match=message):
            cidatf.adopt(exports[0] / "model.onnx", "run", **more)
