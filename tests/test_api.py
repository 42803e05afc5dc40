"""The Python API, as a program would call it."""

import inspect
import re
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

import apps.cida
import cidatf
from apps.launcher import COMMANDS, app
from tests.support import FORMAT1, QUICK, ROOT, python, same_arrays, weights
from tests.textures import textures, write_textures

FUNCTIONS = [getattr(cidatf, name) for name in cidatf.__all__ if name.islower()]
FROZEN, IMAGES = FORMAT1 / "frozen", f"{FORMAT1}/images.npz"


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f.__name__)
def test_each_function_names_types_and_documents_its_options(function):
    parameters = inspect.signature(function).parameters
    assert all(p.annotation is not p.empty and p.kind != p.VAR_KEYWORD for p in parameters.values())
    assert "Args:" in function.__doc__ and ">>> " in function.__doc__
    assert [name for name in parameters if f" {name}: " not in function.__doc__] == []
    with pytest.raises(TypeError, match=f"Did you mean '{[*parameters][-1]}'"):
        function(**{[*parameters][-1][:-1]: 1})


@pytest.mark.parametrize("name", [name for name in COMMANDS if name not in ("benchmark", "tune")])
def test_the_options_are_the_flags_with_their_defaults(name):
    function = getattr(cidatf, {"cida": "upgrade", "f2l": "follow"}.get(name, name))
    parameters, flags = inspect.signature(function).parameters, app(name).FLAGS
    assert parameters.keys() - {"callbacks"} == flags.keys()
    stated = {
        n: p.default for n, p in parameters.items() if n in flags and p.default is not p.empty
    }
    assert stated == {n: flags[n].default for n in stated}


def imported_by(*arguments):
    """The modules that a command loads."""
    code = "import sys; from apps.launcher import main; assert main() == 0; print(*sys.modules)"
    return python("-c", code, *arguments).stdout.splitlines()[-1].split()


@pytest.mark.slow
def test_a_command_imports_only_its_own_code():
    upgrade = ["cida", f"--model={FROZEN}", f"--target={IMAGES}@source", "--output_dir=run"]
    modules = imported_by(*upgrade, "--effort=0.05", "--noreport")
    assert [
        m for m in modules if re.match(r"(cidatf|apps)\..*(research|f2l|follow|bench)", m)
    ] == []
    modules = imported_by("predict", "--model=savedmodels/frozen", f"--images={IMAGES}@near")
    assert [m for m in modules if re.match(r"cidatf\.(learn|checks|research)", m)] == []
    cidatf.edit("savedmodels/frozen", "edited", rename="0=zero", quiet=True)
    assert "tensorflow" not in imported_by("rollback", "--model=savedmodels/frozen")


def test_an_app_run_as_a_script_hides_no_standard_module():
    assert "cidatf drift --" in python(ROOT / "apps" / "drift.py", "--help").stdout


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
