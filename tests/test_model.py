"""A model's classes can be regrouped."""

from pathlib import Path

import numpy as np

import cidatf
from cidatf.data.readers import read
from cidatf.model.folder import ModelFolder
from cidatf.model.prototypes import Prototypes
from cidatf.model.saving import save_model
from tests.support import FORMAT1, QUICK, model_of

PROBE = f"{FORMAT1}/images.npz@probe"


def save(model, name):
    save_model(Path(name), model, ModelFolder(FORMAT1 / "frozen").lineage)


def test_renaming_changes_no_number():
    model = model_of(FORMAT1 / "twice")
    save(model.regrouped({"1": "one"}), "renamed")
    answer = cidatf.predict("renamed", PROBE)
    assert answer.class_names == ("0", "one", "2", "3")
    np.testing.assert_allclose(
        answer.probabilities, model.predictor.predict(PROBE).probabilities, atol=1e-5
    )


def test_merged_classes_add_up_and_a_retired_one_leaves_its_share():
    model = model_of(FORMAT1 / "twice")
    before = model.predictor.predict(PROBE).probabilities
    save(model.regrouped({"1": None}).regrouped({"3": "0"}), "edited")
    expected = np.stack([before[:, 0] + before[:, 3], before[:, 2]], axis=1)
    answer = cidatf.predict("edited", PROBE)
    assert answer.class_names == ("0", "2")
    np.testing.assert_allclose(answer.probabilities, expected / expected.sum(1)[:, None], atol=1e-4)
    shots = read("shots", f"{PROBE}[12:]", labeled=True)
    data = {"shots": (shots.images, shots.labels), **QUICK | {"effort": 0.4}}
    cidatf.upgrade("edited", output_dir="run", **data)
    merged = cidatf.evaluate("run", f"{FORMAT1}/images.npz@far", aliases="3=0", quiet=True)
    assert merged["images"] == 36
    assert merged["model"]["accuracy"] >= merged["parent"]["accuracy"] > 0.6
    assert cidatf.predict("run", shots.images).labels == list("444")


def test_merged_prototypes_have_the_moments_of_both_classes():
    features = np.random.default_rng(0).normal(size=(4000, 3)) + 3 * (np.arange(4000) % 2)[:, None]
    merged = Prototypes.estimate([(features, np.arange(4000) % 2)], 2, 3).regrouped(
        np.zeros(2, int)
    )
    np.testing.assert_allclose(merged.means[0], features.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(merged.covariances[0], np.cov(features.T), atol=0.03)
