"""Heat maps show what the model went by."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import cidatf
from benchmarks.heat_maps import share_faithful
from cidatf.model.heat_maps import SIDE, evidence
from tests.support import QUICK, digits, write_folder
from tests.textures import backbone, parts


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marks")
    backbone().save(folder / "own.keras")
    options = QUICK | {"backbone": folder / "own.keras", "cache_dir": folder}
    options |= {"report": True, "explain": True}
    return cidatf.train(parts(["spot", "dent", "stain"], 30)[:2], folder / "run", **options)


def test_hiding_the_hottest_tenth_lowers_the_score_most(marked, base):
    assert share_faithful(cidatf.load(marked), parts(["spot", "dent", "stain"], 15, 1)[0]) >= 0.85
    assert share_faithful(cidatf.load(base), digits("012", "test", 20)[0]) >= 0.85


def adopted(*layers):
    """A network of these layers and a linear head, and its model."""
    network = keras.Sequential([keras.Input((32, 32, 3)), *layers, keras.layers.Dense(2)])
    network.save("own.keras")
    options = {"class_names": "a,b", "scaling": "0..255", "images": parts(["ok", "dent"], 20)[0]}
    return network, cidatf.load(cidatf.adopt("own.keras", "run", **QUICK | options, force=True))


def test_for_mean_pooling_and_a_linear_head_it_is_the_class_activation_map():
    network, model = adopted(*backbone().layers, keras.layers.GlobalAveragePooling2D())
    images = parts(["spot"], 3)[0]
    maps = network.layers[1](network.layers[0](images.astype("f4"))).numpy()
    leads = maps @ np.diff(network.layers[-1].kernel.numpy())
    leads *= np.sign(np.diff(network(images.astype("f4"))))[:, None, None]
    expected = tf.image.resize(leads - leads.mean(axis=(1, 2), keepdims=True), (SIDE, SIDE))
    found = evidence(model.classifier, images)
    np.testing.assert_allclose(found * SIDE**2, expected[..., 0], atol=0.01)


def test_a_transformer_is_explained_at_the_inputs_of_its_later_blocks():
    from keras_hub.layers import TransformerEncoder

    keras.utils.set_random_seed(0)
    patches = keras.layers.Conv2D(8, 8, strides=8), keras.layers.Reshape((16, 8))
    blocks = [TransformerEncoder(8, 2) for _ in range(3)]
    network, model = adopted(*patches, *blocks, keras.layers.GlobalAveragePooling1D())
    images = parts(["spot"], 3)[0]
    with tf.GradientTape() as tape:
        steps = [tf.constant(images, tf.float32)]
        for layer in network.layers:
            steps.append(layer(steps[-1]))
        lead = tf.abs(steps[-1][:, 0] - steps[-1][:, 1])
    tokens, slopes = np.array(steps[3:5]), np.array(tape.gradient(lead, steps[3:5]))
    shares = np.einsum("bnpc,bnpc->np", tokens - tokens.mean(axis=2, keepdims=True), slopes)
    expected = tf.image.resize(shares.reshape(3, 4, 4, 1), (SIDE, SIDE))[..., 0]
    found = evidence(model.classifier, images) * SIDE**2 / 16
    np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max())


def test_the_page_shows_each_image_and_replaces_no_other_file(marked):
    write_folder("<b>new", parts(["spot"], 3, seed=2)[:2])
    for _ in range(2):
        cidatf.predict(marked, "<b>new", explain="why")
    page = Path("why/explain.html").read_text()
    assert page.count('class="heat"') == 3 and "&lt;b&gt;new" in page and "<b>new" not in page
    Path("why/explain.html").write_text("mine")
    with pytest.raises(cidatf.InputError, match=r"--explain: .* would be replaced"):
        cidatf.predict(marked, "<b>new", explain="why")
