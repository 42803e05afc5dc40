"""`predict` and `evaluate` on more images than one part holds."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import apps.evaluate
import apps.predict
import cidatf
from cidatf.commands import streaming
from cidatf.features import bfloat16, preparation
from cidatf.storage.resumable import ResumableFile
from tests.support import QUICK, digits, rows_of, write_folder
from tests.textures import textures

DRAFT, LOG = Path("out.csv.unfinished"), Path("out.csv.unfinished.log")


@pytest.fixture
def answered(monkeypatch):
    """The sizes of the parts that a model was asked about. A part has 8 of the 36 images."""
    write_folder("images", digits("012", "test", each=12))
    sizes, own = [], streaming.Stream._answered
    monkeypatch.setattr(streaming, "_PART", 8)
    monkeypatch.setattr(
        streaming.Stream, "_answered", lambda self, part: sizes.append(len(part)) or own(self, part)
    )
    return sizes


def predict(model, *flags, output="out.csv"):
    return apps.predict.main([f"--model={model}", "--images=images", f"--output={output}", *flags])


def interrupt(model, *flags, after=3):
    with pytest.MonkeyPatch.context() as patch:
        append, parts = ResumableFile.append, iter(range(after))

        def failing(*arguments):
            if next(parts, None) is None:
                raise KeyboardInterrupt
            append(*arguments)

        patch.setattr(ResumableFile, "append", failing)
        assert predict(model, *flags) == 130


def test_the_same_command_resumes_and_gives_the_file_of_one_run(base, answered):
    assert predict(base, "--top_k=2", output="whole.csv") == 0
    interrupt(base, "--top_k=2")
    assert len(rows_of(DRAFT)) == 24 and not Path("out.csv").exists()
    # As a kill leaves them.
    for file, cut in ((DRAFT, "images/2/00"), (LOG, '{"bytes": 9')):
        file.write_text(file.read_text() + cut)
    answered.clear()
    assert predict(base, "--top_k=2") == 0
    assert answered == [8, 4]
    assert Path("out.csv").read_text() == Path("whole.csv").read_text()
    assert Path("out.csv").read_text() == cidatf.predict(base, "images").to_csv(top_k=2)
    assert [file.name for file in Path().glob("out*")] == ["out.csv"]


def test_another_model_starts_anew_and_a_changed_image_from_its_part(base, answered):
    renamed = cidatf.edit(base, "renamed", rename={"0": "nought"}, **_but_effort())
    interrupt(base)
    answered.clear()
    interrupt(renamed.output_dir)
    assert answered == [8] * 4 and rows_of(DRAFT)[0]["label"] == "nought"
    Path("images/0/0009.png").write_bytes(Path("images/1/0012.png").read_bytes())
    answered.clear()
    assert predict(renamed.output_dir) == 0
    assert answered == [8, 8, 8, 4] and rows_of("out.csv")[9]["label"] == "1"


def _but_effort():
    return {name: QUICK[name] for name in ("export", "quiet", "keep_examples")}


def test_an_unreadable_file_costs_its_own_row_even_before_a_kill(base, answered, capsys):
    cut = [*sorted(Path("images/0").iterdir())[:8], Path("images/2/0035.png")]
    for file in cut:
        file.write_bytes(file.read_bytes()[:60])
    interrupt(base)
    assert predict(base) == 2
    said = capsys.readouterr().err
    assert all(file.name in said for file in cut)
    assert len(rows_of("out.csv")) == 27
    assert predict(base, "--skip_bad_images", output="skipped.csv") == 0
    assert Path("skipped.csv").read_text() == Path("out.csv").read_text()
    assert apps.evaluate.main([f"--model={base}", "--test=images", "--output=scores.json"]) == 2
    assert '"images": 27' in Path("scores.json").read_text()
    assert "0035.png" in capsys.readouterr().err


def test_a_file_of_the_users_under_the_unfinished_name_stays(base, answered, capsys):
    for file in (DRAFT, LOG):
        file.write_text("my own notes")
        assert predict(base) == 2 and "did not write" in capsys.readouterr().err
        assert file.read_text() == "my own notes"
        file.unlink()


def test_python_gets_the_answers_batch_by_batch(base, answered):
    batches = cidatf.predict_batches(base, "images")
    first = next(batches)
    assert answered == [8]
    whole = cidatf.Predictions.joined([first, *batches])
    assert whole.to_csv() == cidatf.predict(base, "images").to_csv()


def test_products_in_bfloat16_are_those_of_rounded_numbers_and_leave_the_network_alone():
    keras.utils.set_random_seed(0)
    tokens = keras.Input((5, 16))
    attended = keras.layers.MultiHeadAttention(2, 8)(tokens, tokens)
    dense = keras.layers.Dense(4, "relu", bias_initializer="ones")
    network = keras.Model(tokens, [attended, dense(tokens)])
    inputs = np.random.default_rng(0).standard_normal((2, 5, 16), np.float32)
    exact = network(inputs)
    with bfloat16.products_of(network):
        fast = tf.function(lambda x: network(x), jit_compile=True)(tf.constant(inputs))
    rows, kernel = (np.float32(np.asarray(a).astype("bfloat16")) for a in (inputs, dense.kernel))
    np.testing.assert_allclose(fast[1], np.maximum(rows @ kernel + 1, 0), atol=1e-5)
    assert 0 < np.abs(fast[0] - exact[0]).max() < 0.02
    np.testing.assert_array_equal(network(inputs)[0], exact[0])


def test_rounding_tips_no_label_since_close_calls_are_settled_in_float32(photo_base, monkeypatch):
    """Half of the images lie on the boundary of two classes, where the least rounding decides."""
    model, (images, _) = cidatf.load(photo_base), textures(range(2), 12, seed=5)
    left, right = images[:12].astype(float), images[12:].astype(float)
    for _ in range(12):
        middle = (left + right) / 2
        is_left = (
            np.array(model.predict(middle.astype(np.uint8)).labels)[:, None, None, None] == "0"
        )
        left, right = np.where(is_left, middle, left), np.where(is_left, right, middle)
    given, extract, passes = np.uint8([*left, *right, *images]), preparation.extract, []

    def rounding(backbone, preprocessing, pictures, in_bfloat16):
        passes.append((in_bfloat16, len(pictures)))
        for batch in extract(backbone, preprocessing, pictures):
            yield batch.astype("bfloat16").astype(batch.dtype) if in_bfloat16 else batch

    monkeypatch.setattr(preparation, "extract", rounding)
    monkeypatch.setattr(bfloat16, "is_fast", lambda: True)
    monkeypatch.setattr(type(model.space), "bears_bfloat16", True)
    fast = cidatf.predict(photo_base, given, quiet=True)
    assert passes[0] == (True, 48) and not passes[1][0] and passes[1][1] <= 24
    assert fast.labels == cidatf.predict(photo_base, given, exact_features=True, quiet=True).labels
