import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import cidatf
from tests.support import QUICK, digits, same_arrays, slanted, weights, write_folder

LEARN = QUICK | {"effort": 0.4}


def accuracy(run, data):
    return np.mean(np.array(cidatf.predict(run, data[0]).labels) == data[1])


@pytest.mark.slow
def test_upgrades_chain_without_the_source_and_keep_earlier_classes():
    write_folder("source", digits("012"))
    cidatf.train("source", "first", **LEARN)
    shutil.rmtree("source")
    second = cidatf.upgrade(
        "first",
        target=slanted(digits("01267"))[0],
        shots=slanted(digits("76", each=1)),
        test=slanted(digits("01267", "test")),
        output_dir="second",
        **LEARN,
    ).metrics
    assert second["test"]["before"]["private"] == 0
    assert second["test"]["after"]["private"] > 0.9
    assert second["test"]["after"]["all"] > 0.9
    shutil.rmtree("first")
    third = cidatf.upgrade(
        "second",
        target=digits("124")[0],
        shots=digits("4", each=1),
        output_dir="third",
        **LEARN,
    )
    assert third.metrics["classes"] == ["0", "1", "2", "6", "7", "4"]
    assert accuracy("third", digits("0124", "test")) > 0.9
    assert accuracy("third", slanted(digits("067", "test"))) > 0.85


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.slow
def test_target_labels_change_no_weight(base, recipe):
    images, labels = digits("0123", "test", each=8)
    shuffled = np.random.default_rng(0).permutation(labels)
    runs = {
        "true": (write_folder("a", (images, labels)), (images, labels)),
        "shuffled": (write_folder("b", (images, shuffled)), (images, shuffled)),
        "removed": (images, None),
        "fewer": (images[1:], None),
    }
    for name, (target, test) in runs.items():
        shots = digits("3", each=1)
        options = {"target": target, "shots": shots, "test": test, "recipe": recipe}
        cidatf.upgrade(base, output_dir=name, **options, **QUICK)
    assert same_arrays(weights("true"), weights("shuffled"))
    assert same_arrays(weights("true"), weights("removed"))
    assert not same_arrays(weights("true"), weights("fewer"))


@pytest.mark.slow
def test_the_paper_recipe_learns_a_new_class():
    metrics = cidatf.upgrade(
        source=digits("01"),
        target=digits("014"),
        new_classes=["4"],
        recipe="paper",
        image_size=16,
        output_dir="run",
        **(QUICK | {"effort": 0.6}),
    ).metrics
    scores = metrics["test"]
    # The source's images are in the target too, and only its held-out ones are evidence.
    assert scores["images"] == len(digits("4")[1]) - 1 + metrics["source"]["held_out_images"]
    assert scores["after"]["private"] > 0.6
    assert scores["after"]["all"] > 0.75


def test_two_classes_of_which_one_has_one_image():
    images, labels = digits("01", each=30)
    run = cidatf.train((images[:31], labels[:31]), "run", **(QUICK | {"effort": 0.2}))
    assert run.metrics["source"]["held_out_images"] == 3
    assert accuracy("run", (images[:31], labels[:31])) > 0.95


@pytest.mark.slow
def test_a_target_of_thirty_images_and_its_repeats(base):
    images, _ = digits("01267", each=6)
    options = {"shots": digits("67", "test", each=1), **LEARN}
    cidatf.upgrade(base, target=images, output_dir="once", **options)
    repeated = tf.data.Dataset.from_tensor_slices(images).repeat(10).batch(32)
    cidatf.upgrade(base, target=repeated, output_dir="tenfold", **options)
    assert accuracy("once", digits("01267", "test")) > 0.85
    assert same_arrays(weights("once"), weights("tenfold"))


def test_a_target_of_one_image(base):
    run = cidatf.upgrade(base, target=digits("1", each=1)[0], output_dir="run", **QUICK)
    assert run.metrics["classes"] == ["0", "1", "2"]
    assert accuracy("run", digits("012", "test")) > 0.8


@pytest.mark.slow
def test_shots_with_no_target_and_shots_of_known_classes(base):
    run = cidatf.upgrade(base, shots=digits("16", each=3), output_dir="run", **LEARN)
    assert run.metrics["new_classes"] == ["6"]
    assert accuracy("run", digits("012", "test")) > 0.9
    assert accuracy("run", digits("6", "test")) > 0.8


def test_a_first_model_reads_digits_that_swap_light_and_dark(base):
    images, labels = digits("012", "test")
    assert accuracy(base, (255 - images, labels)) > 0.9


def test_a_first_model_reads_dull_and_noisy_digits(base):
    images, labels = digits("012", "test")
    noise = np.random.default_rng(0).normal(0, 20, images.shape)
    dull = (150 + 0.25 * images + noise).clip(0, 255).astype("u1")
    assert accuracy(base, (dull, labels)) > 0.85


def test_classes_are_matched_by_name():
    images, labels = digits("012")
    names = np.array(["zero", "one", "two"])
    test_images, test_labels = digits("21", "test")
    np.savez("test.npz", x=test_images, y=2 - test_labels.astype(int), class_names=names[::-1])
    run = cidatf.train((images, names[labels.astype(int)]), "run", test="test.npz", **LEARN)
    assert run.metrics["classes"] == ["one", "two", "zero"]
    assert run.metrics["test"]["after"]["all"] > 0.9


def test_a_non_finite_loss_saves_no_model():
    with pytest.raises(cidatf.TrainingError, match="no model was saved"):
        cidatf.train(digits("01", each=10), "run", learning_rate=1e30, **QUICK)
    assert not Path("run/model").exists()
    assert not Path("run/metrics.json").exists()


def test_predictions_do_not_depend_on_order_or_company(base):
    images, _ = digits("012", "test", each=4)
    together = cidatf.predict(base, images).probabilities
    np.testing.assert_allclose(
        cidatf.predict(base, images[::-1]).probabilities[::-1], together, 1e-4
    )
    np.testing.assert_allclose(cidatf.predict(base, images[:1]).probabilities, together[:1], 1e-4)
    np.testing.assert_allclose(together.sum(axis=1), 1, 1e-5)
