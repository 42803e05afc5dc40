"""A user's own classifier comes in as it is, and any other model through its answers."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax
from sklearn.linear_model import Ridge

import apps.adopt
import cidatf
from cidatf import recipes
from cidatf.data.answers import read_class_names, with_answers
from cidatf.data.readers import read
from cidatf.learn.labeling.graph import unit
from cidatf.learn.labeling.noisy import left_out_scores, mended
from cidatf.model.prototypes import Prototypes
from tests import classifiers
from tests.support import QUICK, digits, slanted
from tests.textures import backbone, textures, write_textures


@pytest.fixture(scope="module")
def digit_files(tmp_path_factory):
    """Of the digits 0 to 2, trained on pixels in 0..1, without BatchNorm and with it."""
    keras.utils.set_random_seed(0)
    folder, (images, labels) = tmp_path_factory.mktemp("theirs"), digits("012")
    for name, norm in (("plain.keras", False), ("norm.h5", True)):
        model = classifiers.trained(classifiers.convnet(norm=norm), images / 255, labels)
        model.save(folder / name)
    return folder


def as_loaded(images, shape):
    """As `image_dataset_from_directory` gives them."""
    return np.round(tf.image.resize(images, shape[:2]).numpy())


@pytest.mark.parametrize(
    ("build", "options", "ending", "width"),
    [
        (classifiers.nested, {}, "logits", 32),
        (classifiers.flat_with_a_sigmoid, {"scaling": "-1..1"}, "one sigmoid", 16),
        (classifiers.convolutional_to_the_end, {"scaling": "0..1"}, "softmax", 8),
        (classifiers.without_channels, {"scaling": "0..1", "finetune": False}, "softmax", 784),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_it_answers_exactly_as_the_original(build, options, ending, width):
    keras.utils.set_random_seed(1)
    (model := build()).save("theirs.keras")
    is_grey = len(model.inputs[0].shape) < 4
    images = digits("012", each=4)[0] if is_grey else textures(range(3), 4)[0]
    run = cidatf.adopt("theirs.keras", "run", images=images, **QUICK | options)
    Path("theirs.keras").unlink()
    ours = cidatf.load(run)
    pixels = as_loaded(images, ours.space.preprocessing.shape)
    scaled = {"0..1": pixels / 255, "-1..1": pixels / 127.5 - 1}.get(options.get("scaling"), pixels)
    shape = model.inputs[0].shape[1:] if is_grey else pixels.shape[1:]
    theirs = model(scaled.reshape(-1, *shape), training=False).numpy()
    expected = {"logits": softmax(theirs, 1), "one sigmoid": np.hstack([1 - theirs, theirs])}
    for answer in (cidatf.predict(run, images), ours.predict(images)):
        np.testing.assert_allclose(answer.probabilities, expected.get(ending, theirs), atol=2e-6)
    assert (run.metrics["found"]["ending"], run.metrics["found"]["features"]) == (ending, width)


@pytest.mark.parametrize("place", ["theirs.keras", "preset"])
def test_a_keras_hub_classifier_keeps_its_own_crop_and_scaling(place):
    model, images = classifiers.from_keras_hub(), textures(range(3), 2)[0]
    model.save(place) if "." in place else model.save_to_preset(place)
    run = cidatf.adopt(place, "run", class_names="a,b,c", **QUICK)
    expected = softmax(model.predict(images.astype("f4"), verbose=0), axis=1)
    np.testing.assert_allclose(cidatf.predict(run, images).probabilities, expected, atol=5e-4)
    assert cidatf.load(run).space.preprocessing.crops


@pytest.mark.parametrize("file", ["plain.keras", "norm.h5"])
def test_the_scaling_is_found_and_a_wrong_one_is_doubted(digit_files, file, capsys):
    images = digits("012", "test", 20)[0]
    run = cidatf.adopt(digit_files / file, "found", images=images, **QUICK)
    assert run.metrics["found"]["scaling"] == "0..1 (guessed)" and run.verdict == "ok"
    assert "give --scaling" in capsys.readouterr().err
    expected = keras.saving.load_model(digit_files / file)(images / 255)
    np.testing.assert_allclose(cidatf.predict(run, images).probabilities, expected, atol=1e-5)
    run = cidatf.adopt(digit_files / file, "wrong", images=images, scaling="0..255", **QUICK)
    assert run.verdict == "doubtful" and "Try --scaling=0..1" in capsys.readouterr().err


@pytest.mark.slow
def test_every_command_works_on_a_small_network(digit_files, capsys):
    np.savez("own.npz", images=digits("012")[0])
    flags = [f"--classifier={digit_files}/plain.keras", "--class_names=0,1,2", "--images=own.npz"]
    assert apps.adopt.main([*flags, "--output_dir=base"]) == 0
    assert "from the layer 'flatten" in capsys.readouterr().out
    assert Path("base/report.html").is_file() and Path("savedmodels/base/1").is_dir()
    target = slanted(digits("0123", each=60))
    assert cidatf.drift("base", target[0], quiet=True)["needs_action"]
    assert not cidatf.drift("base", digits("012")[0][::4], quiet=True)["needs_action"]
    data = {"target": target, "new_classes": "3", "source_test": digits("012", "test")}
    run = cidatf.upgrade("base", output_dir="next", **data, **QUICK | {"effort": 0.5})
    assert run.metrics["test"]["after"]["all"] > 0.9 < run.metrics["source_test"]["after"]
    assert cidatf.review(run, target[0], "sheet", budget=5, effort=0.02, quiet=True).is_file()
    # The few points that it loses on the source may fail it.
    followed = cidatf.follow(run, targets=[target[0]], output_dir="last", force=True, **QUICK)
    assert cidatf.evaluate(followed, target, quiet=True)["model"]["accuracy"] > 0.85


@pytest.mark.parametrize("with_images", [True, False])
def test_a_frozen_classifier_is_upgraded_and_followed(with_images, capsys):
    keras.utils.set_random_seed(0)
    images, labels = textures(range(3), 20)
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, activation="softmax")]
    model = keras.Sequential([keras.Input((32, 32, 3)), backbone(), *head])
    classifiers.trained(model, as_loaded(images, (32, 32)), labels, epochs=15).save("theirs.keras")
    own = {"images": images if with_images else None, "finetune": False}
    base = cidatf.adopt("theirs.keras", "base", **own, **QUICK)
    assert ("head's weights alone" in capsys.readouterr().err) != with_images
    if not with_images:
        with pytest.raises(cidatf.InputError, match="too few images to describe its domain"):
            cidatf.drift(base, images)
    data = {"target": textures(range(4), 20, 2), "source_test": textures(range(3), 9, seed=1)}
    run = cidatf.upgrade(base, output_dir="next", new_classes="3", **data, **QUICK | {"effort": 1})
    assert run.metrics["test"]["after"]["all"] > 0.95 < run.metrics["source_test"]["after"]
    far = textures(range(3), 20, 3)
    followed = cidatf.follow(base, targets=[far[0]], output_dir="last", **QUICK | {"effort": 1})
    assert cidatf.evaluate(followed, far, quiet=True)["model"]["accuracy"] > 0.95


def test_what_cannot_be_adopted_is_refused_before_anything_is_written(capsys):
    def saved(name, *last):
        keras.Sequential([keras.Input((8, 8, 1)), keras.layers.Flatten(), *last]).save(name)
        return f"--classifier={name}"

    code = keras.layers.Lambda(lambda x: x), keras.layers.Dense(2)
    Path("model.pt").write_bytes(b"PK")
    for flags, cause in {
        (saved("code.keras", *code),): "safe mode",
        (saved("code.h5", *code),): "safe mode",
        (saved("tags.keras", keras.layers.Dense(3, activation="sigmoid")),): "3 sigmoids",
        (good := saved("good.keras", keras.layers.Dense(3)), "--class_names=a,b"): "needs 3",
        (good, "--class_names=a,b,a"): "twice",
        (good, "--class_names=names.txt"): "names.txt",
        (good, "--feature_layer=none"): "no --feature_layer",
        (good, "--backbone=dinov2"): "goes with --predictions",
        ("--classifier=model.pt",): "with --predictions",
        ("--classifier=none.keras",): "does not exist",
    }.items():
        assert apps.adopt.main([*flags, "--output_dir=run"]) == 2
        assert cause in capsys.readouterr().err and not Path("run").exists()


@pytest.mark.parametrize(
    "text",
    [
        "cup\ntea pot\nmug\n",
        '\ufeffClass\r\n\r\ncup \r\n"tea pot"\r\nmug',
        "cup, tea pot, mug",
        "index;name\n2;mug\n0;cup\n1;tea pot",
        "1 cup\n2 tea pot\n3 mug",
        json.dumps({"mug": 2, "cup": 0, "tea pot": 1}),
        json.dumps({"0": ["n1", "cup"], "1": ["n2", "tea pot"], "2": ["n3", "mug"]}),
    ],
)
def test_class_names_from_a_file(text):
    Path("names").write_text(text, encoding="utf-8")
    assert read_class_names(["names"], None) == ("cup", "tea pot", "mug")


def answers(text, names=()):
    if not Path("images").exists():
        write_textures("images", *textures([0, 1], 1))
    Path("answers.csv").write_text(text, encoding="utf-8")
    images = read("images", "images", labeled=False)
    _, found, classes = with_answers(images, "answers.csv", names, {}, None, None)
    return [dict(zip(classes, found[name].round(2).tolist(), strict=True)) for name in images.ids]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("path,cup,mug\nimages/0/000.jpg,0.75,0.25\nimages/1/001.jpg,0,1", ()),
        ("Our model\nFile;p_mug;p_cup\n001.jpg;1;0\n\n000.jpg;0,25;0,75", ("cup", "mug")),
        ("label,path,0,1\ncup,/srv/0/000.jpg,75%,25%\nmug,C:\\1\\001.jpg,0%,100%", ("cup", "mug")),
        ("image,cup,mug\n000.jpg,0,-1.0986\n001.jpg,-9,9", ()),
        ("image,score\n000.jpg,0.25\n001.jpg,1", ("cup", "mug")),
    ],
)
def test_probabilities_as_programs_write_them(text, names):
    assert answers(text, names) == [{"cup": 0.75, "mug": 0.25}, {"cup": 0, "mug": 1}]


@pytest.mark.parametrize(
    "text",
    [
        "path,label,confidence,unknown,is_unknown\n000.jpg,cup,0.6,0.4,0\n001.jpg,mug,0.9,0.1,0",
        "filename\tprediction\n000.jpg\t0\n001.jpg\t1",
        "000.jpg cup\n001.jpg mug",
    ],
)
def test_labels_as_programs_write_them(text):
    assert answers(text, ("cup", "mug")) == [{"cup": 1, "mug": 0}, {"cup": 0, "mug": 1}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\nother.jpg,cup", "is none of --images"),
        ("path,label\n000.jpg,cup\n0/000.jpg,mug", "several rows"),
        ("path,label\n000.jpg,jug", "lacks 'jug'"),
        ("path,cup,mug\n000.jpg,0.5,0.5\n001.jpg,1,?", "line 3: 'mug' is no number"),
        ("path,a,b,c\n000.jpg,1,0,0", "3 columns"),
        ("cup\nmug", "expected rows"),
    ],
)
def test_unclear_predictions_are_refused(text, cause):
    with pytest.raises(cidatf.InputError, match=cause):
        answers(text, ("cup", "mug"))


def test_left_out_scores_are_those_of_refitting():
    rng = np.random.default_rng(0)
    features, wanted = rng.normal(size=(30, 6)), rng.dirichlet([1, 1, 1], 30)
    points, mean = unit(features - features.mean(axis=0)), wanted.mean(axis=0)
    ridge = Ridge(recipes.ADOPTION.ridge_penalty, fit_intercept=False)
    expected = mean + ridge.fit(points[1:], wanted[1:] - mean).predict(points[:1])
    np.testing.assert_allclose(left_out_scores(features, wanted)[:1], expected)


def test_wrong_labels_are_mended_and_a_rare_class_stays():
    rng = np.random.default_rng(0)
    truth = np.append(np.arange(300) % 3, [3, 3])
    features = 4 * np.eye(10)[truth % 3] + rng.normal(size=(302, 10))
    given = np.where(np.arange(302) % 7 == 3, (truth + 1) % 3, truth)
    assert np.mean(mended(features, np.eye(4)[given]).labels == truth) > 0.98
    assert (mended(features, np.eye(4)[given]).labels[-2:] == 3).all()


def test_a_student_is_right_where_its_teacher_errs():
    images, labels = textures(range(3), 30)
    paths = write_textures("images", images, labels)
    wrong = np.where(np.arange(90) % 6, labels, (labels + 1) % 3)
    Path("answers.csv").write_text("".join(map("{},{}\n".format, paths, wrong)))
    backbone().save("own.keras")
    data = {"predictions": "answers.csv", "images": "images", "class_names": "c,b,a"}
    run = cidatf.adopt(output_dir="run", backbone="own.keras", **data, **QUICK | {"effort": 0.5})
    assert cidatf.predict(run, images).labels == ["cba"[label] for label in labels]
    assert cidatf.load(run).class_names == ("c", "b", "a") and run.metrics["found"]["corrected"] > 9
    images, labels = digits("012", each=40)
    run = cidatf.adopt(None, "small", predictions=labels, images=images, **QUICK | {"effort": 0.3})
    assert cidatf.evaluate(run, digits("012", "test"), quiet=True)["model"]["accuracy"] > 0.9


def test_very_many_classes_share_one_covariance(monkeypatch):
    monkeypatch.setattr(
        "cidatf.model.prototypes.PROTOTYPES", recipes.PrototypeShape(0, most_covariances=9)
    )
    rng, labels = np.random.default_rng(0), np.arange(3000) % 3
    noise = rng.normal(size=(3000, 2)) @ [[1, 0.5], [0, 1]]
    prototypes = Prototypes.estimate([(noise + 9 * labels[:, None], labels)], 3, 2)
    np.testing.assert_allclose(prototypes.covariances, [np.cov(noise.T)], atol=0.01)
    features, classes = prototypes.regrouped(np.array([-1, 0, 1])).sample(400, rng)
    np.testing.assert_allclose(features[classes == 1].mean(axis=0), [18, 18], atol=0.3)
