"""Files and folders as cameras and data sets leave them: read as they are meant, or refused."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, TiffImagePlugin

import cidatf
from cidatf.config.values import RESIZES
from cidatf.data import files
from cidatf.data.domain import objects
from cidatf.data.preprocessing import Preprocessing
from cidatf.data.ranges import PixelRange
from cidatf.data.readers import read
from cidatf.service.formats import decoding
from cidatf.service.formats.readme import readme
from tests.support import digits
from tests.textures import textures, write_textures

PHOTO = np.asarray(Image.fromarray(textures([1], 1)[0][0]).resize((61, 47)))


def served(file):
    return decoding.decode(decoding.checked(tf.constant([Path(file).read_bytes()]))[0]).numpy()


@pytest.mark.parametrize("shape", [(1200, 1600), (1024, 1024), (480, 640), (784, 784)])
def test_a_grey_frame_is_one_image(shape):
    frame = np.asarray(Image.fromarray(PHOTO[..., 0]).resize(shape[::-1]))
    np.testing.assert_array_equal(
        read("images", frame, labeled=False).images, frame[None, ..., None]
    )


@pytest.mark.parametrize("each", [1, 30, 100])
def test_flattened_images_stay_a_batch(each):
    images = digits("01", each=each)[0]
    found = read("images", images.reshape(len(images), -1), labeled=False)
    np.testing.assert_array_equal(found.images, images)


def test_three_planes_are_one_image_to_a_model_of_colour(base, photo_base):
    model, planes = cidatf.load(photo_base), PHOTO.transpose(2, 0, 1)
    for found in model.predict(planes), cidatf.predict(photo_base, planes):
        np.testing.assert_allclose(
            found.probabilities, model.predict(PHOTO).probabilities, atol=1e-3
        )
    assert len(cidatf.load(base).predict(planes).labels) == 3


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_further_pages_are_refused(suffix):
    first, *others = map(Image.fromarray, textures(range(3), 1)[0])
    first.save(file := Path(f"pages.{suffix}"), save_all=True, append_images=others)
    assert "several pages or frames" in files.fault(file, None)
    if suffix != "tif":
        with pytest.raises(tf.errors.InvalidArgumentError, match="several frames"):
            served(file)


def test_a_preview_is_no_page():
    picture = Image.fromarray(PHOTO)
    picture.save("a.tif", save_all=True, append_images=[picture.resize((8, 6))])
    np.testing.assert_array_equal(files.decode(Path("a.tif")), PHOTO)


def test_an_alpha_of_zeros_hides_nothing():
    pixels, prepare = np.dstack([PHOTO, 0 * PHOTO[..., 0]]), Preprocessing(16, 3)
    Image.fromarray(pixels).save("a.png")
    found = prepare.load(objects([PHOTO, pixels, Path("a.png"), served("a.png")]))
    assert (found == found[0]).all()
    np.testing.assert_array_equal(files.picture_of(Path("a.png")), PHOTO)


def tiff(values, planar=1, sample_format=1):
    """Of three channels, in one strip or one for each."""
    height, width, _ = values.shape
    strips = [*values.transpose(2, 0, 1)] if planar == 2 else [values]
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    sizes = [strip.nbytes for strip in strips]
    tags.update({256: width, 257: height, 258: (8 * values.itemsize,) * 3, 259: 1, 262: 2, 277: 3})
    tags.update({273: tuple(np.cumsum([0, *sizes[:-1]]).tolist()), 278: height, 279: tuple(sizes)})
    tags.update({284: planar, 339: (sample_format,) * 3})
    data = tags.tobytes(8)
    return b"II*\0\x08\0\0\0" + data + b"".join(strip.tobytes() for strip in strips)


def test_deep_colour_is_read_right_or_refused_with_its_cause():
    twelve, header = PHOTO.astype(">u2") * 16, "P6 61 47 {}\n".format
    for content, cause in (
        (tiff(PHOTO.astype("<u2") * 257, planar=2), "separate planes"),
        (tiff(PHOTO.astype("<f4") / 255, sample_format=3), "float colour"),
        (header(65535).encode() + twelve.astype(">u2").tobytes(), "fewer bits in use"),
        (header(4080).encode() + twelve.astype(">u2").tobytes(), None),
        (tiff(PHOTO.astype("<u2") * 257), None),
    ):
        (file := Path("deep")).write_bytes(content)
        if cause:
            assert cause in files.fault(file, None)
        else:
            np.testing.assert_array_equal(files.decode(file), PHOTO)


def prepared_by_readme(how, file):
    (code,) = re.findall(r"```python\n(.*?)\npixels = ", readme(how, "onnx", False), re.DOTALL)
    exec(code, names := {})
    return names["prepare"](file)


def assert_readme_agrees(how, file):
    gaps = prepared_by_readme(how, file) - how.load(objects([Path(file)]))[0]
    assert np.abs(gaps).max() <= 1 and np.abs(gaps).mean() < 0.1


@pytest.mark.parametrize("crops", [False, True])
@pytest.mark.parametrize("resize", RESIZES)
def test_an_exports_readme_resizes_as_the_model_does(resize, crops):
    rng = np.random.default_rng(0)
    how = Preprocessing.of(22, 14, 1 if crops else 3, resize, crops)
    for shape in (49, 49, 3), (15, 103, 4), (98, 30, 3), (9, 7, 3):
        Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8)).save("a.png")
        assert_readme_agrees(how, "a.png")


@pytest.mark.parametrize("side", [20, 39, 90, 700])
def test_an_exports_readme_reduces_as_a_student_does(side):
    Image.fromarray(PHOTO).resize((side + 9, side)).save("a.jpg")
    assert_readme_agrees(Preprocessing(16, 3, reduces=True), "a.jpg")


@pytest.mark.parametrize(
    ("span", "white"),
    [
        (None, 65535),
        (PixelRange(0, 4095), 4095),
        (PixelRange(0, 4095), 65535),
        (PixelRange(100, 900, stated=True), 1023),
        (PixelRange(0, 1), 1),
        (PixelRange(0, 4095), 1),
    ],
)
def test_an_exports_readme_reads_deep_files_as_the_model_does(span, white):
    how, values = Preprocessing(16, 3, span), PHOTO / PHOTO.max() * white
    if white == 1:
        Image.fromarray(values[..., 0].astype("f4")).save("a.tif")
        return assert_readme_agrees(how, "a.tif")
    for channels in 1, 3:
        Path("a.png").write_bytes(tf.io.encode_png(values[..., :channels].astype("u2")).numpy())
        assert_readme_agrees(how, "a.png")


def test_an_exports_readme_guesses_no_range():
    Image.fromarray(PHOTO[..., 0].astype("u2") * 16).save(file := io.BytesIO(), "PNG")
    with pytest.raises(ValueError, match="which of this image's values is white"):
        prepared_by_readme(Preprocessing(16, 3), file)


def test_the_root_of_a_data_set_is_refused_with_what_to_give():
    images = textures([0], 3)[0]
    write_textures("mvtec", images, ["train/good", "test/crack", "ground_truth/crack"])
    write_textures("export", images, ["data"] * 3)
    Path("export/labels.json").write_text(json.dumps({"labels": {}}))
    for root, advice in ("mvtec", "name one, as mvtec/train"), ("export", "labels.json"):
        with pytest.raises(cidatf.InputError, match=advice):
            read("source", root, labeled=True)
    assert read("source", "mvtec/train/good", labeled=True).class_names() == ["good"]
    with pytest.raises(cidatf.InputError, match="has no label"):
        read("source", "export/data", labeled=True)


@pytest.mark.parametrize("separator", ",;\t")
def test_a_column_of_splits_is_read_as_an_array_files_are(separator):
    paths = write_textures("images", *textures([0, 1], 2))
    splits = ["train", "Test", "Train", "val"]
    rows = [["Split", "label", "image"], *zip(splits, "0011", map(str, paths), strict=True)]
    Path("a.csv").write_text("A title\n\n" + "\n".join(map(separator.join, rows)))
    for flag, place, wanted in ("source", "", [0, 2]), ("test", "", [1]), ("source", "@val", [3]):
        found = read(flag, f"a.csv{place}", labeled=True)
        assert [*found.images] == [paths[row] for row in wanted]
    with pytest.raises(cidatf.InputError, match="name one of 'test', 'train', 'val'"):
        read("source", "a.csv@dev", labeled=True)
