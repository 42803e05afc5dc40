"""The Python API, as a program would call it."""

import dataclasses
import inspect
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

import apps.cida
import cidatf
from cidatf import config
from tests.support import FORMAT1, QUICK, same_arrays, weights
from tests.textures import textures, write_textures

CONFIGS = {
    cidatf.train: config.CidaConfig,
    cidatf.upgrade: config.CidaConfig,
    cidatf.follow: config.FollowConfig,
    cidatf.tune: config.TuneConfig,
    cidatf.predict: config.PredictConfig,
    cidatf.evaluate: config.EvaluateConfig,
    cidatf.discover: config.DiscoverConfig,
    cidatf.review: config.ReviewConfig,
    cidatf.drift: config.DriftConfig,
    cidatf.adopt: config.AdoptConfig,
    cidatf.edit: config.EditConfig,
    cidatf.inspect: config.InspectConfig,
    cidatf.export: config.ExportConfig,
    cidatf.benchmark: config.BenchmarkConfig,
}
FROZEN, IMAGES = FORMAT1 / "frozen", f"{FORMAT1}/images.npz"


@pytest.mark.parametrize("function", [*CONFIGS, cidatf.load], ids=lambda f: f.__name__)
def test_each_function_names_types_and_documents_its_options(function):
    parameters = inspect.signature(function).parameters
    assert all(p.annotation is not p.empty and p.kind != p.VAR_KEYWORD for p in parameters.values())
    sharing = dict.fromkeys((cidatf.train, cidatf.adopt, cidatf.edit), cidatf.upgrade)
    shared = (sharing | {cidatf.tune: cidatf.follow}).get(function, function)
    assert "Args:" in function.__doc__ and ">>> " in function.__doc__
    assert [n for n in parameters if f" {n}: " not in function.__doc__ + shared.__doc__] == []
    with pytest.raises(TypeError, match=f"Did you mean '{[*parameters][-1]}'"):
        function(**{[*parameters][-1][:-1]: 1})


@pytest.mark.parametrize("function", CONFIGS, ids=lambda f: f.__name__)
def test_the_options_are_the_flags_with_their_defaults(function):
    parameters = inspect.signature(function).parameters
    fields = {field.name: field.default for field in dataclasses.fields(CONFIGS[function])}
    assert parameters.keys() == fields.keys()
    unsaid = (None, ..., inspect.Parameter.empty)
    stated = {name: p.default for name, p in parameters.items() if p.default not in unsaid}
    assert stated == {name: fields[name] for name in stated}


def test_a_run_is_a_model_and_a_flags_syntax_is_its_value():
    data = {"target": f"{IMAGES}@far", **QUICK}
    plain = {"new_classes": ["two", "3"], "aliases": ["2=two"], "seed": 3, "augment": ["none"]}
    first = cidatf.upgrade(FROZEN, output_dir="first", **plain, **data)
    as_flags = {"new_classes": "two,3", "aliases": "2=two", "seed": "3", "augment": "none"}
    assert cidatf.upgrade(FROZEN, output_dir="first", **as_flags, **data) == first
    assert cidatf.load(first).class_names == ("0", "1", "3", "two")
    cidatf.follow(first, targets=f"{IMAGES}@near", output_dir="second", **QUICK)
    assert "--model=first\n" in Path("second/flags.cfg").read_text()
    with pytest.raises(cidatf.InputError, match="--seed=three"):
        cidatf.upgrade(first, output_dir="third", seed="three", **data)


@pytest.mark.parametrize("name", ["twice", "frozen", "finetuned"])
def test_a_loaded_model_takes_every_form_of_image_and_agrees_with_predict(name):
    paths = write_textures("images", *textures(range(3), 1))
    expected, model = cidatf.predict(FORMAT1 / name, "images"), cidatf.load(FORMAT1 / name)
    pictures = [Image.open(path) for path in paths]
    arrays = np.stack(pictures)
    assert model.predict(paths).paths == expected.paths
    for many in ("images", paths, map(str, paths), pictures, arrays):
        answer = model.predict(many)
        np.testing.assert_allclose(answer.probabilities, expected.probabilities, atol=1e-3)
        np.testing.assert_allclose(answer.unknown, expected.unknown, atol=1e-3)
    for one in (paths[1], pictures[1], arrays[1]):
        np.testing.assert_allclose(model.predict(one).confidences, expected.confidences[1:2], 1e-3)
    outputs = model.inference_model()(model.space.preprocessing.load(arrays).astype("f4"))
    np.testing.assert_allclose(outputs["probabilities"], expected.probabilities, atol=1e-3)
    np.testing.assert_allclose(outputs["unknown"], expected.unknown, atol=1e-3)


def test_paths_and_pictures_take_labels_and_bad_lists_are_named():
    images, labels = textures([0, 1], 2)
    paths = write_textures("images", images, labels)
    for data in (paths, list(map(Image.open, paths))):
        assert cidatf.evaluate(FROZEN, (data, labels), quiet=True)["images"] == 4
    for data, message in (([*paths, "no.png"], "'no.png' is not a file"), (7, "got int")):
        with pytest.raises(cidatf.InputError, match=message):
            cidatf.predict(FROZEN, data)


def test_callbacks_see_each_stage_as_one_fit_and_change_nothing():
    events = []
    watch = keras.callbacks.LambdaCallback(
        on_train_begin=lambda logs: events.append("begin"),
        on_epoch_end=lambda epoch, logs: events.append((epoch, logs["L_c"])),
        on_train_end=lambda logs: events.append("end"),
    )
    stock = [keras.callbacks.CSVLogger("log.csv"), keras.callbacks.TensorBoard("board")]
    options = {"target": f"{IMAGES}@near", **QUICK | {"effort": 0.15}}
    run = cidatf.upgrade(FROZEN, output_dir="watched", callbacks=[watch, *stock], **options)
    losses = [epoch["L_c"] for epoch in run.metrics["losses"]["upgrade"]]
    assert events == ["begin", *enumerate(losses), "end"] and len(losses) == 3
    assert len(Path("log.csv").read_text().splitlines()) == 4
    assert apps.cida.main(["--flagfile=watched/flags.cfg", "--output_dir=again"]) == 0
    assert same_arrays(weights("watched"), weights("again"))
    impatient = keras.callbacks.EarlyStopping("L_c", 1e9, mode="min", restore_best_weights=True)
    run = cidatf.upgrade(FROZEN, output_dir="stopped", callbacks=[impatient], **options)
    assert len(run.metrics["losses"]["upgrade"]) == 2


def test_help_puts_the_everyday_flags_first(capsys):
    assert apps.cida.main(["--help"]) == 0
    everyday, *groups = capsys.readouterr().out.split("Flags:\n")[1].split("\n\n")
    names = [line.split()[0] for line in everyday.splitlines()]
    assert names[:4] == ["--source", "--model", "--target", "--shots"] and len(names) < 10
    assert sum(len(group.splitlines()) - 1 for group in groups) + len(names) > len(apps.cida.FLAGS)
