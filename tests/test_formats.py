"""Exports for Keras, LiteRT and ONNX Runtime, each called as its own README says."""

import json
import re
from pathlib import Path

import keras
import numpy as np
import onnx
import pytest

import apps.export
import cidatf
from cidatf.service.formats import portable, quantization
from cidatf.service.formats.runtimes import FILES, runner
from tests import classifiers
from tests.support import FORMAT1, QUICK, digits, python, write_folder
from tests.textures import textures, write_textures

FORMATS = ["keras", "litert", "onnx"]
_RUN = """
import os, sys
sys.modules.update(dict.fromkeys({blocked}))
os.chdir({folder!r})
{code}
print(json.dumps({{name: np.asarray(values).tolist() for name, values in outputs.items()}}))
"""


def called_as_told(export, paths):
    """In a process that can import no cidatf, and no TensorFlow unless the format is Keras."""
    (code,) = re.findall(r"```python\n(.*?)```", (export / "README.md").read_text(), re.DOTALL)
    files = [str(path.resolve()) for path in paths]
    code = code.replace('[prepare("photo.jpg")]', f"[prepare(file) for file in {files}]")
    blocked = ["cidatf", *([] if "keras" in code else ["tensorflow", "keras"])]
    said = python("-c", _RUN.format(blocked=blocked, folder=str(export), code=code)).stdout
    return json.loads(said.splitlines()[-1])


def assert_agrees(run, kind, tolerance=0.01, force=False):
    paths = write_textures("images", *textures(range(3), 2))
    export, expected = cidatf.export(run, format=kind, force=force)[0], cidatf.predict(run, paths)
    outputs = called_as_told(export, paths)
    assert outputs.keys() == {"probabilities", "unknown"}
    np.testing.assert_allclose(outputs["probabilities"], expected.probabilities, atol=tolerance)
    np.testing.assert_allclose(outputs["unknown"], expected.unknown, atol=tolerance)
    assert json.loads((export / "class_names.json").read_bytes()) == [*expected.class_names]
    assert cidatf.inspect(export, quiet=True)["export"]["format"] == kind


@pytest.fixture(scope="module")
def intricate(tmp_path_factory):
    """With local contrast, examples of no class, a second level of head and merged classes."""
    folder, junk = tmp_path_factory.mktemp("runs"), textures([7], 3)[0]
    data = {
        "target": textures(range(4), 8, 1),
        "new_classes": "3",
        "reject": junk,
        **QUICK | {"effort": 0.2},
    }
    run = cidatf.train(textures(range(3), 10), folder / "first", contrast="local", **data)
    return cidatf.edit(run, folder / "edited", rename="1=0", export=False, quiet=True)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_small_network_runs_without_cidatf(intricate, kind):
    assert_agrees(intricate, kind)


@pytest.mark.slow
@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("name", ["twice", "frozen", "finetuned", "nested", "from_keras_hub"])
def test_released_and_adopted_models_run_without_cidatf(name, kind):
    run = FORMAT1 / name
    if hasattr(classifiers, name):
        keras.utils.set_random_seed(0)
        getattr(classifiers, name)().save("theirs.keras")
        run = cidatf.adopt("theirs.keras", "run", **QUICK)
    assert_agrees(run, kind, force=name == "twice")  # That one was stored with a failed verdict.


def test_each_format_has_its_own_numbers_and_names_its_extra(base, capsys, monkeypatch):
    flags = [f"--model={base}", "--export_dir=out"]
    for kind in ("keras", "savedmodel", "Keras"):
        assert apps.export.main([*flags, f"--format={kind}"]) == 0
    assert capsys.readouterr().out.split() == ["out/keras/1", "out/1", "out/keras/2"]
    assert apps.export.main([*flags, "--format=coreml"]) == 2
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert apps.export.main([*flags, "--format=onnx"]) == 2
    assert "pip install 'cidatf[onnx]'" in capsys.readouterr().err


def test_a_conversion_that_answers_otherwise_is_not_published(base, monkeypatch):
    wrong = {"probabilities": np.zeros((3, 3)), "unknown": np.zeros(3)}
    monkeypatch.setattr(portable, "runner", lambda *_: lambda pixels: wrong)
    with pytest.raises(OSError, match="other values for 'probabilities'"):
        cidatf.export(base, export_dir="out", format="keras")
    assert not Path("out/keras").exists()


@pytest.mark.parametrize("kind", ["litert", "onnx"])
def test_eight_bits_are_smaller_and_answer_alike(base, kind):
    images = np.concatenate([digits("012", split)[0] for split in ("train", "test")])
    (export,) = cidatf.export(base, format=kind, int8=True, images=images, quiet=True)
    found = cidatf.inspect(export, quiet=True)["export"]["int8"]
    assert found["layers"] == "5 of 5 convolutions" and found["most_loss"] <= 0.03
    if kind == "onnx":
        # The sums of signed weights overflow on an x86 processor without VNNI.
        tensors = onnx.load(export / FILES[kind]).graph.initializer
        kinds = {tensor.data_type for tensor in tensors if len(tensor.dims) == 4}
        assert onnx.TensorProto.UINT8 in kinds and onnx.TensorProto.INT8 not in kinds
    model = cidatf.load(base)
    given = runner(kind, export)(model.space.preprocessing.load(images))["probabilities"]
    exact = model.predict(images).probabilities
    assert np.mean(given.argmax(axis=1) == exact.argmax(axis=1)) > 0.98
    assert 1e-4 < np.abs(given - exact).max() < 0.2, "rounded, but not by much"


def test_eight_bits_that_lose_too_much_are_refused_after_every_attempt(base, monkeypatch, capsys):
    seen = []

    def wrong(cls, exact, rounded, threshold, stops):
        seen.append(rounded["probabilities"].tobytes())
        return cls(100, 0.9, 0.16, False, 0)

    monkeypatch.setattr(quantization.Comparison, "of", classmethod(wrong))
    write_folder("digits", digits("012", each=45))
    flags = [f"--model={base}", "--export_dir=out", "--format=onnx"]
    assert apps.export.main([*flags, "--int8", "--images=digits"]) == 3
    assert "lose 16.0 points" in capsys.readouterr().err and not Path("out/onnx").exists()
    assert len(set(seen)) == 4, "three with ever more layers in floats, and the weights alone"
    for more in (["--int8"], ["--images=digits"], ["--int8", "--images=digits/0"]):
        assert apps.export.main([*flags, *more]) == 2


@pytest.mark.parametrize(("images", "changed", "will_do"), [(38, 0, 0), (99, 0, 1), (500, 12, 0)])
def test_every_changed_answer_may_be_a_loss(images, changed, will_do):
    exact = {"probabilities": np.tile([0.51, 0.49], (images, 1)), "unknown": np.zeros(images)}
    rounded = exact | {"probabilities": np.eye(2)[(np.arange(images) < changed).astype(int)]}
    found = quantization.Comparison.of(exact, rounded, threshold=0.5)
    assert found.will_do == will_do and found.most_loss > changed / images


@pytest.mark.parametrize("kind", ["litert", "onnx"])
def test_the_last_attempt_rounds_only_the_weights(base, kind, monkeypatch):
    monkeypatch.setattr(quantization, "_firsts", lambda count: [])
    (export,) = cidatf.export(base, format=kind, int8=True, images=digits("012")[0], quiet=True)
    found = cidatf.inspect(export, quiet=True)["export"]["int8"]
    assert found["layers"] == "weights" and found["agreement"] > 0.99
    in_floats = 4 * cidatf.load(base).inference_model().count_params()
    assert (export / FILES[kind]).stat().st_size < in_floats / 2
