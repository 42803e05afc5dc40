"""Pretrained backbones, with small ones made here, so that nothing is downloaded."""

import json
import shutil
from pathlib import Path

import keras
import keras_hub
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import apps.cida
import cidatf
from cidatf import recipes
from cidatf.config.learning import CidaConfig
from cidatf.config.values import PRETRAINED
from cidatf.features import backbones, preparation
from cidatf.features.cache import fetch_backbone
from tests.support import QUICK, ROOT, python, same_arrays, weights
from tests.textures import backbone, textures, write_textures

VISDA = "aeroplane bicycle bus car horse knife motorcycle person plant skateboard train truck"


@pytest.fixture
def extracted(monkeypatch):
    """How many images each pass of a backbone was given."""
    counts, extract = [], preparation.extract

    def counted(backbone, preprocessing, images, *precision):
        counts.append(len(images))
        return extract(backbone, preprocessing, images, *precision)

    monkeypatch.setattr(preparation, "extract", counted)
    return counts


def tiny_preset(folder):
    """A keras-hub preset, which states that it takes 24 pixels in -1..1."""
    keras.utils.set_random_seed(0)
    network = keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[3],
        stackwise_num_filters=[64],
        stackwise_num_blocks=[1],
        stackwise_num_strides=[1],
        block_type="basic_block",
    )
    network.save_to_preset(folder)
    converter = keras_hub.layers.ResNetImageConverter((24, 24), scale=2 / 255, offset=-1)
    converter.save_to_preset(folder)
    return network


@pytest.mark.slow
def test_the_visda_flagfile_on_a_stand_in_tree(monkeypatch, capsys):
    flags = ["--flagfile", str(ROOT / "configs" / "visda.cfg")]
    assert apps.cida.main(flags) == 2
    advice = capsys.readouterr().err
    assert "taskcv-2017-public" in advice and "data/visda/train" in advice
    assert len(advice.splitlines()) < 7
    for split, style in (("train", 0), ("validation", 1)):
        images, labels = textures(range(12), 8, style)
        paths = write_textures(f"data/visda/{split}", images, np.array(VISDA.split())[labels])
        lines = (
            f"{path.parent.name}/{path.name} {n}" for path, n in zip(paths, labels, strict=True)
        )
        Path(f"data/visda/{split}/image_list.txt").write_text("\n".join(lines))
    tiny_preset("preset")
    monkeypatch.setitem(PRETRAINED, "resnet50", "preset")
    monkeypatch.setattr(preparation, "_SECONDS_BETWEEN_SAVES", 0)
    assert apps.cida.main([*flags, "--effort=0.3", "--noreport"]) == 0
    printed = capsys.readouterr()
    assert "144 images are new to resnet50, which will take about" in printed.err
    assert "ALL, mean over classes" in printed.out
    metrics = json.loads(Path("runs/visda/metrics.json").read_text())
    assert metrics["classes"][:6] == ["bicycle", "bus", "car", "motorcycle", "train", "truck"]
    assert metrics["test"]["images"] == 90
    assert metrics["test"]["after"]["all_class_mean"] > 0.7

    shutil.rmtree("preset")
    expected = cidatf.predict("runs/visda", "data/visda/validation/car", cache_dir="elsewhere")
    served = python(ROOT / "tests" / "serving_client.py", "savedmodels/visda/1", *expected.paths)
    answer = json.loads(served.stdout)
    np.testing.assert_allclose(answer["probabilities"], expected.probabilities, atol=5e-3)
    np.testing.assert_allclose(answer["unknown"], expected.unknown, atol=1e-3)


def test_each_backbone_gets_its_own_scaling():
    pixels = textures([0, 1], 1)[0][:, :24, :24].astype(np.float32)
    network = tiny_preset("preset")
    pooled = np.sqrt(np.mean(network(pixels / 127.5 - 1), axis=(1, 2)))
    expected = pooled / np.sqrt(np.mean(pooled**2, axis=1, keepdims=True))
    np.testing.assert_allclose(
        backbones.wrapped("preset", None, None, None)(pixels), expected, atol=0.02
    )
    inputs = keras.Input((None, None, 3))
    inner = keras.Sequential([keras.layers.GlobalMaxPooling2D()], name="brightest")
    keras.Model(inputs, keras.layers.Dense(2, "softmax")(inner(inputs))).save("own.keras")
    with pytest.raises(cidatf.InputError, match="give a --feature_layer"):
        backbones.wrapped("own.keras", None, 24, None)
    peaks = (pixels.max(axis=(1, 2)) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    features = backbones.wrapped("own.keras", "brightest", 24, "imagenet")(pixels)
    np.testing.assert_allclose(features, peaks / np.sqrt(np.mean(peaks**2, 1))[:, None], 1e-4)


def test_a_backbone_that_holds_code_is_refused():
    inputs = keras.Input((24, 24, 3))
    keras.Model(inputs, keras.layers.Lambda(lambda x: x[:, 0, 0])(inputs)).save("code.keras")
    with pytest.raises(cidatf.InputError, match=r"--backbone=code\.keras: .* safe mode"):
        cidatf.train(textures([0, 1], 3), "run", backbone="code.keras", **QUICK)


def test_the_cache_goes_by_content_weights_and_preprocessing(photo_base, extracted):
    paths = write_textures("photos", *textures([0, 1], 3, style=2))
    first = cidatf.predict(photo_base, "photos").probabilities
    Path("photos").rename("moved")
    np.testing.assert_array_equal(cidatf.predict(photo_base, "moved").probabilities, first)
    Image.new("RGB", (50, 30), "red").save(Path("moved", *paths[0].parts[1:]))
    Image.new("RGB", (50, 30), "blue").save("moved/grown.png")
    cidatf.predict(photo_base, "moved")
    assert extracted == [6, 2]
    identities = set()
    for seed, scaling in ((0, None), (0, None), (0, "0..1"), (1, None)):
        if not Path(f"{seed}.keras").exists():
            backbone(seed).save(f"{seed}.keras")
        shutil.copyfile(f"{seed}.keras", "own.keras")
        config = CidaConfig(source="moved", output_dir="run", scaling=scaling)
        identities.add(fetch_backbone("own.keras", config)[0].sha256)
    assert len(identities) == 3


def test_an_interrupted_pass_keeps_what_it_computed(photo_base, monkeypatch, extracted):
    images, counted = textures([0, 1], 5, style=3)[0], preparation.extract

    def interrupted(*arguments):
        batches = counted(*arguments)
        yield from (next(batches), next(batches))
        raise KeyboardInterrupt

    monkeypatch.setattr(preparation, "_SECONDS_BETWEEN_SAVES", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(preparation, "extract", interrupted)
        cidatf.predict(photo_base, images, quiet=True)
    cidatf.predict(photo_base, images, quiet=True)
    assert extracted == [10, 6]


@pytest.mark.slow
def test_f2l_on_features_continues_as_one_run_does(photo_base):
    targets = [textures(range(4), 10, style)[0] for style in (1, 2)]
    tests = [textures(range(4), 5, style, seed=1) for style in range(3)]
    options = QUICK | {"effort": 0.1, "keep_examples": True}
    data = {"targets": targets, "tests": tests[1:], "examples_dir": "at once"}
    whole = cidatf.follow(photo_base, output_dir="whole", **data, **options)
    cidatf.follow(photo_base, targets=targets[:1], output_dir="early", **options)
    cidatf.follow("early", targets=targets[1:], output_dir="late", **options)
    assert same_arrays(weights("whole"), weights("late"))
    assert np.mean(cidatf.predict(whole, tests[0][0]).labels == tests[0][1].astype(str)) > 0.9
    assert np.mean(whole.metrics["test"]["generalist"]["matrix"][-1][1:]) > 0.9


@pytest.mark.slow
def test_finetuning_trains_the_backbone_from_files():
    backbone().save("own.keras")
    for name, classes, style in (("source", [0, 1], 0), ("target", [0, 1, 2], 1)):
        write_textures(name, *textures(classes, 8, style))
    options = {"backbone": "own.keras", "finetune": True, "recipe": "paper", "new_classes": [2]}
    cidatf.upgrade(source="source", target="target", output_dir="cida", **options, **QUICK)
    exporting = QUICK | {"export": True, "alignment": "class_means"}
    run = cidatf.follow("cida", targets=["target"], output_dir="f2l", **exporting)
    kernels = [backbone().weights[0], *(weights(name)["backbone.0"] for name in ("cida", "f2l"))]
    assert all(
        0 < change < 1e-3 for change in np.abs(np.diff(kernels, axis=0)).max(axis=(1, 2, 3, 4))
    )
    assert weights("f2l", "memory")["images"].shape[1:] == (32, 32, 3)
    assert not list(Path("cache").rglob("*.sqlite"))
    images = textures([0, 1, 2], 1)[0]
    export = tf.saved_model.load(run.metrics["exports"][0]["generalist"])
    served = export.from_pixels(images)
    np.testing.assert_allclose(
        served["confidence"], cidatf.predict("f2l", images).confidences, 1e-3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "small", "finetune": True}, "--finetune needs a pretrained"),
        ({"backbone": "own.keras", "augment": ["flip"]}, "add --finetune"),
        ({"backbone": "own.keras", "feature_layer": "top"}, "no --feature_layer 'top'"),
        ({"backbone": "own.keras", "image_size": 64}, "takes images of 32x32x3"),
        ({"backbone": "resnet5"}, "cannot load 'resnet5' as a keras-hub preset"),
    ],
)
def test_flags_that_do_not_suit_the_backbone(options, message):
    backbone().save("own.keras")
    with pytest.raises(cidatf.InputError, match=message):
        cidatf.train(textures([0, 1], 3), "run", **options, **QUICK)


def test_a_large_domain_is_sampled_and_its_test_waits_for_the_model(monkeypatch, extracted, capsys):
    monkeypatch.setattr(recipes, "MOST_PHOTOS", 24)
    monkeypatch.setattr(recipes, "MOST_PHOTOS_A_CLASS", 1)
    backbone().save("own.keras")
    images, labels = textures(range(3), 30)
    data = {"source": (images[26:], labels[26:]), "target": textures(range(4), 20, style=1)}
    options = QUICK | {"backbone": "own.keras", "new_classes": "3", "effort": 0.2, "quiet": False}
    run = cidatf.upgrade(output_dir="run", **data, **options)
    said = capsys.readouterr()
    assert "a random 24 of the 80 images" in said.err and "Now it is scored" in said.out
    assert extracted[0] <= 49 and sum(extracted) == 24 + 80
    assert run.metrics["test"]["images"] == 79 and run.metrics["test"]["after"]["all"] > 0.9
    assert "test" in run.metrics["verdict"]["checks"]
    whole = cidatf.upgrade(output_dir="whole", all_images=True, **data, **options).metrics["source"]
    assert whole["images"] + whole["held_out_images"] == 64
