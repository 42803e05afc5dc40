import base64
import contextlib
import io
import itertools
import json
import re
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2
from tensorflow_serving.config import model_server_config_pb2

import cidatf
from cidatf import limits
from cidatf.data import files
from cidatf.service.formats.decoding import checked, decode
from tests.support import QUICK, ROOT, digits, python, slanted, write_folder
from tests.textures import textures

EXPORTING = QUICK | {"export": True}


@pytest.fixture(scope="module")
def export(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    shots = (digits("6", each=1)[0], ["séis"])
    options = {"output_dir": folder / "run", "export_dir": folder / "export", **EXPORTING}
    run = cidatf.upgrade(base, shots=shots, **options | {"effort": 0.2})
    return run.output_dir, Path(run.metrics["export"])


@pytest.mark.slow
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


def test_the_versions_of_one_backbone_share_its_file(photo_base):
    (first,) = cidatf.export(photo_base, quiet=True)
    images, labels = textures([4], 3)
    run = cidatf.upgrade(
        photo_base, shots=(images, labels), output_dir="run", force=True, **EXPORTING
    )
    second = Path(run.metrics["export"])
    shards = zip(
        *(sorted(each.glob("variables/*.data-*")) for each in (first, second)), strict=True
    )
    assert [old.samefile(new) for old, new in shards] == [True, False]
    serve = tf.saved_model.load(second).signatures["from_pixels"]
    expected = cidatf.predict(run, images, force=True).probabilities
    np.testing.assert_allclose(
        serve(pixels=tf.constant(images))["probabilities"], expected, atol=1e-3
    )


TRACED_DECODE = tf.function(decode, input_signature=[tf.TensorSpec([], tf.string)])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_served_photos_stand_upright(kind):
    picture = Image.fromarray(slanted(digits("2", each=1))[0][0])
    for orientation, endian in itertools.product(range(9), "<>"):
        exif = Image.Exif()
        exif.endian = endian
        exif.update({0x010F: "camera"} | ({0x0112: orientation} if orientation else {}))
        picture.save("photo", kind, exif=exif, lossless=True)
        served = TRACED_DECODE(Path("photo").read_bytes())
        np.testing.assert_allclose(served[..., :3], files.decode(Path("photo")), atol=1)
        assert served.shape[0] == (40 if orientation > 4 else 36)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in ("JPEG", "PNG", "GIF", "BMP", "WEBP")),
        ("WEBP", {"lossless": True}),
        ("WEBP", {"exif": b"II*"}),
    ],
)
def test_the_export_refuses_by_the_header_an_image_past_the_limit(kind, options, monkeypatch):
    monkeypatch.setattr(limits, "MOST_PIXELS", 300 * 200)
    within, past = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (300, 200)).save(within, kind, **options)
    Image.new("RGB", (300, 201)).save(past, kind, **options)
    assert decode(checked(tf.constant([within.getvalue()]))[0]).shape[:2] == (200, 300)
    with pytest.raises(tf.errors.InvalidArgumentError, match="more than 60,000 pixels"):
        checked(tf.constant([within.getvalue(), past.getvalue()]))


def test_the_pixel_limit_survives_the_export(export):
    Image.new("1", (9000, 9000)).save("huge.png")
    serve = tf.saved_model.load(export[1]).signatures["serving_default"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="more than 64,000,000 pixels"):
        serve(image_bytes=tf.constant([Path("huge.png").read_bytes()]))


def test_an_export_never_enters_another_lineage(export):
    folder = export[1].parent
    with pytest.raises(cidatf.InputError, match="unrelated model"):
        cidatf.train(digits("01", each=5), "run", export_dir=folder, **EXPORTING)
    assert not Path("run").exists()


@pytest.mark.slow
def test_saved_model_cli_gives_the_labels_that_predict_gives(export):
    run, saved_model = export
    expected = cidatf.predict(run, write_folder("images", digits("012", each=1)))
    np.save("files.npy", [Path(path).read_bytes() for path in expected.paths])
    python(
        *("-m", "tensorflow.python.tools.saved_model_cli", "run", f"--dir={saved_model}"),
        *("--tag_set=serve", "--signature_def=serving_default"),
        *("--inputs=image_bytes=files.npy", "--outdir=answer"),
    )
    labels = np.load("answer/label.npy", allow_pickle=True)
    assert [label.decode() for label in labels] == expected.labels == ["0", "1", "2"]


def test_the_warm_up_requests_are_answered(export):
    signatures = tf.saved_model.load(export[1]).signatures
    records = tf.data.TFRecordDataset(export[1] / "assets.extra" / "tf_serving_warmup_requests")
    answered = set()
    for record in records.as_numpy_iterator():
        request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
        inputs = {name: tf.constant(tf.make_ndarray(t)) for name, t in request.inputs.items()}
        assert (
            signatures[request.model_spec.signature_name](**inputs)["probabilities"].shape[1] == 4
        )
        answered.add(request.model_spec.signature_name)
    assert answered == {"serving_default", "from_pixels"}


def test_the_model_configs_parse():
    page = (ROOT / "savedmodels" / "README.md").read_text()
    (pinned,) = re.findall(r"```protobuf\n(.*?)```", page, re.DOTALL)
    shipped = (ROOT / "savedmodels" / "models.config").read_text()
    shipped, pinned = (
        text_format.Parse(
            text, model_server_config_pb2.ModelServerConfig()
        ).model_config_list.config
        for text in (shipped, pinned)
    )
    assert [model.base_path for model in shipped] == ["/models/generalist", "/models/specialist"]
    assert pinned[0].model_version_policy.specific.versions == [2]


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="TF Serving is not on PATH")
@pytest.mark.slow
def test_the_real_server(export):
    run, saved_model = export
    expected = cidatf.predict(run, write_folder("images", digits("012", each=1)))
    with (
        socket.create_server(("127.0.0.1", 0)) as rest,
        socket.create_server(("127.0.0.1", 0)) as rpc,
    ):
        rest_port, rpc_port = rest.getsockname()[1], rpc.getsockname()[1]
    flags = [f"--rest_api_port={rest_port}", f"--port={rpc_port}", "--model_name=digits"]
    files = [{"b64": base64.b64encode(Path(p).read_bytes()).decode()} for p in expected.paths]
    url = f"http://127.0.0.1:{rest_port}/v1/models/digits:predict"
    command = ["tensorflow_model_server", *flags, f"--model_base_path={saved_model.parent}"]
    answers = []
    with subprocess.Popen(command) as server:
        try:
            for _ in range(60):
                with contextlib.suppress(OSError):
                    reply = urllib.request.urlopen(
                        url, json.dumps({"instances": files}).encode(), 10
                    )
                    answers = json.load(reply)["predictions"]
                    break
                time.sleep(1)
        finally:
            server.kill()
    assert [answer["label"] for answer in answers] == expected.labels
