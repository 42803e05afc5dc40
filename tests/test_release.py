"""What commit 119dd42 stored and offered still works. See fixtures/write_format1.py."""

import inspect
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import cidatf
from apps.launcher import app
from tests.support import FORMAT1, QUICK

RELEASED = json.loads((FORMAT1 / "interface.json").read_text())
SOURCE, NEAR, FAR, PROBE = (f"{FORMAT1}/images.npz@{s}" for s in ("source", "near", "far", "probe"))
MODELS = ["twice", "f2l", "frozen", "finetuned", "gated"]


def assert_keywords_and_flags_remain(interface):
    for name, released in interface["functions"].items():
        signature = inspect.signature(getattr(cidatf, name))
        assert list(signature.parameters)[: len(released["positional"])] == released["positional"]
        signature.bind(**dict.fromkeys(released["keywords"]))
        signature.bind_partial(*released["positional"])
    for name, flags in interface["flags"].items():
        assert set(flags) <= set(app(name).FLAGS)


def assert_predicts_as_stored(model, name, tolerance=1e-3):
    answer = cidatf.predict(model, PROBE, specialist=name == "specialist")
    with np.load(model.parent / "predictions.npz") as stored:
        assert answer.class_names == tuple(stored[f"{name}.class_names"])
        assert answer.unknown_threshold == pytest.approx(stored[f"{name}.threshold"], abs=tolerance)
        for part in ("probabilities", "unknown"):
            expected = stored[f"{name}.{part}"]
            np.testing.assert_allclose(getattr(answer, part), expected, atol=tolerance)


# The changelog names what takes their place.
DELETED_CHECKS = [
    f"verdict.checks.{name}" for name in ("swollen", "neighbours", "split", "views", "recognised")
]


def lacking(path_lists, value):
    def has(path):
        found = value
        for key in path.split("."):
            if key not in found:
                return False
            found = found[key]
        return True

    return [path for path in path_lists if not has(path) and path not in DELETED_CHECKS]


@pytest.mark.parametrize("name", [*MODELS, "specialist"])
def test_a_released_model_predicts_what_it_did(name):
    assert_predicts_as_stored(FORMAT1 / name.replace("specialist", "f2l"), name)


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_can_be_upgraded(name):
    known = cidatf.predict(FORMAT1 / name, PROBE).class_names
    data = {"target": PROBE, "test": SOURCE, "source_test": SOURCE, "new_classes": ["4"]}
    run = cidatf.upgrade(
        FORMAT1 / name, output_dir="run", force=True, **data, **QUICK | {"effort": 0.1}
    )
    assert run.metrics["classes"] == [*known, "4"]
    assert run.metrics["source_test"]["after"] > 0.9
    assert lacking(RELEASED["metrics"]["twice"], run.metrics) == []
    scores = cidatf.evaluate("run", PROBE, quiet=True)
    assert scores["parent"]["classes"]["4"]["recall"] == 0
    assert "4" in cidatf.predict("run", f"{PROBE}[12:]").labels
    assert lacking(RELEASED["metrics"]["evaluate"], scores) == []


def test_a_released_model_is_scored_beside_its_stored_parent():
    classes = cidatf.evaluate(FORMAT1 / "twice", FAR, quiet=True)["parent"]["classes"]
    assert classes["3"]["recall"] == 0 and classes["0"]["recall"] > 0.9


def test_a_released_sequence_goes_on_with_its_settings_and_scores():
    tests = [SOURCE, f"{NEAR}[:24]", f"{FAR}[:24]"]
    run = cidatf.follow(
        FORMAT1 / "f2l", targets=tests[2:], tests=tests, output_dir="run", force=True, **QUICK
    )
    stored = json.loads((FORMAT1 / "f2l" / "metrics.json").read_text())
    first, *_ = stored["test"]["generalist"]["matrix"]
    assert run.metrics["recipe"] == "paper"
    assert run.metrics["test"]["generalist"]["matrix"][0] == [*first, None]
    assert run.metrics["memory_images"] == stored["memory_images"] + 24
    assert lacking(RELEASED["metrics"]["f2l"], run.metrics) == [
        "source." + n for n in stored["source"]
    ]


def test_the_released_functions_and_flags_remain():
    assert set(RELEASED["names"]) <= set(cidatf.__all__)
    for name, released in RELEASED["functions"].items():
        signature = inspect.signature(getattr(cidatf, name))
        assert list(signature.parameters)[: len(released["positional"])] == released["positional"]
        signature.bind(**released["options"])
    for name, flags in RELEASED["flags"].items():
        assert set(flags) <= set(app(name).FLAGS)


def test_the_released_results_and_columns_remain():
    answer = cidatf.predict(FORMAT1 / "twice", PROBE)
    assert answer.to_csv(2).splitlines()[0].split(",") == RELEASED["predict_columns"]
    options = {"targets": [NEAR], "trials": 2, "method": "bobu", "alignment": "mmd"}
    search = cidatf.tune(FORMAT1 / "frozen", output_dir="search", **options, **QUICK)
    assert lacking(RELEASED["metrics"]["tune"], search.metrics) == []
    for result in (answer, search):
        assert set(RELEASED["members"][type(result).__name__]) <= set(dir(result))
    task = {"model": FORMAT1 / "frozen", "target": NEAR, "new_classes": ["2"], "effort": 0.02}
    (row,) = cidatf.benchmark("out", tasks={"t": task}, methods={"m": {}}, seeds=[0], quiet=True)
    assert [name for name in row if name in RELEASED["benchmark_columns"]] == RELEASED[
        "benchmark_columns"
    ]
    assert Path("out/results.csv").read_text().startswith(",".join(row))


def test_the_released_serving_signatures_remain():
    (export,) = cidatf.export(FORMAT1 / "twice", force=True)
    signatures = tf.saved_model.load(export).signatures
    for name, released in RELEASED["signatures"].items():
        inputs, outputs = (
            {key: [spec.dtype.name, spec.shape.as_list()] for key, spec in specs.items()}
            for specs in (
                signatures[name].structured_input_signature[1],
                signatures[name].structured_outputs,
            )
        )
        assert inputs == released["inputs"]
        assert outputs | released["outputs"] == outputs
    assert all((export / name).is_file() for name in RELEASED["assets"])


def test_an_export_holds_each_weight_once():
    (export,) = cidatf.export(FORMAT1 / "frozen")
    stored = tf.train.list_variables(f"{export}/variables/variables")
    count = sum(np.prod(shape) for _, shape in stored if shape)
    assert count == cidatf.load(FORMAT1 / "frozen").inference_model().count_params()
