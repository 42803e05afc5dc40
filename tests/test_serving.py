import io
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import cidatf
from cidatf.data import files
from cidatf.storage.decoding import decode
from tests.support import QUICK, ROOT, digits, python, slanted

EXPORTING = QUICK | {"export": True}


@pytest.fixture(scope="module")
def export(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    shots = (digits("6", each=1)[0], ["séis"])
    options = {"output_dir": folder / "run", "export_dir": folder / "export", **EXPORTING}
    run = cidatf.upgrade(base, shots=shots, **options)
    return run.output_dir, Path(run.metrics["export"])


def test_plain_tensorflow_gives_what_predict_gives(export):
    run, saved_model = export
    kinds = ["L.png", "RGB.jpg", "L.jpg", "CMYK.jpg", "RGBA.png", "P.png", "RGB.bmp", "RGB.webp"]
    Path("images").mkdir()
    for index, image in enumerate(slanted(digits("0126", each=2))[0]):
        picture = Image.fromarray(image).resize((30 + 40 * index, 40 + 30 * index))
        picture.convert(kinds[index].split(".")[0]).save(f"images/{index}_{kinds[index]}")
    expected = cidatf.predict(run, "images")
    served = python(ROOT / "tests" / "serving_client.py", saved_model, *expected.paths)
    answer = json.loads(served.stdout)
    assert answer["labels"] == expected.labels
    np.testing.assert_allclose(answer["probabilities"], expected.probabilities, atol=5e-3)
    names = json.loads((saved_model / "assets" / "class_names.json").read_text())
    assert names == ["0", "1", "2", "séis"]


def test_the_pixels_signature(export):
    run, saved_model = export
    serve = tf.saved_model.load(saved_model).signatures["from_pixels"]
    for images, _ in (digits("012", each=2), slanted(digits("012", each=2))):
        expected = cidatf.predict(run, images).confidences
        np.testing.assert_allclose(serve(pixels=tf.constant(images))["confidence"], expected, 1e-4)


@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize("orientation", range(9))
def test_served_photos_stand_upright(orientation, endian):
    exif, encoded = Image.Exif(), io.BytesIO()
    exif.endian = endian
    exif.update({0x010F: "camera"} | ({0x0112: orientation} if orientation else {}))
    Image.fromarray(slanted(digits("2", each=1))[0][0]).save(encoded, "JPEG", exif=exif)
    Path("photo.jpg").write_bytes(encoded.getvalue())
    served = tf.function(decode)(tf.constant(encoded.getvalue()))
    np.testing.assert_allclose(served, files.decode(Path("photo.jpg")), atol=1)


def test_an_export_never_enters_another_lineage(export):
    folder = export[1].parent
    with pytest.raises(cidatf.InputError, match="unrelated model"):
        cidatf.train(digits("01", each=5), "run", export_dir=folder, **EXPORTING)
    assert not Path("run").exists()
