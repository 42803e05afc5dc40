"""Images of more than 8 bits, arrays, and what the export makes of each kind of file."""

import contextlib
import io
import json
import struct
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import scipy.io
import tensorflow as tf
from PIL import Image, PngImagePlugin

import cidatf
from cidatf import InputError
from cidatf.data import files
from cidatf.data.preprocessing import Preprocessing
from cidatf.data.ranges import PixelRange
from cidatf.data.readers import read
from cidatf.service.formats.decoding import checked, decode
from tests.support import FORMAT1, QUICK
from tests.textures import textures, write_textures

IMAGES, LABELS = textures([0, 1], 12)
GREY = IMAGES[..., 0] // 2 + IMAGES[..., 1] // 2
SMALL = QUICK | {"image_size": 16}
SERVED = ("JPEG", "MPO", "PNG", "GIF", "BMP", "WEBP")
MODES = ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "CMYK", "YCbCr", "I;16", "I;16B", "F")
TRACED = tf.function(
    lambda file: decode(checked(file[None])[0]), input_signature=[tf.TensorSpec([], tf.string)]
)


def gap(encoded, served=TRACED, settled=None):
    """The largest difference between the pixels of `predict` and of the export, on white."""
    Path("image").write_bytes(encoded)
    theirs, ours = served(encoded).numpy(), files.decode(Path("image"), settled)
    assert theirs.shape[:2] == ours.shape[:2]
    first, second = (Preprocessing(16, 3).load([pixels]).astype(int) for pixels in (theirs, ours))
    return np.abs(first - second).max()


def encodings(kind, mode, rng):
    """A random picture of an odd size, saved in each way that this format and mode allow."""
    height, width = rng.integers(9, 30, size=2)
    blocks = Image.fromarray(rng.integers(256, size=(4, 4, 4), dtype="u1")).resize((width, height))
    if mode.startswith("I;16"):
        deep = np.asarray(blocks.convert("L"), "u2") * 257
        pictures = [Image.fromarray(deep.astype(">u2" if "B" in mode else "<u2"))]
    elif mode == "P":
        pictures = [blocks.convert("RGB").quantize(n) for n in (2, 4, 16, 200)] + [
            blocks.quantize(9)
        ]
    else:
        pictures = [(blocks if "A" in mode else blocks.convert("RGB")).convert(mode)]
    for picture in pictures:
        exif, xmp = Image.Exif(), f'<x tiff:Orientation="{rng.integers(2, 9)}"/>'
        exif[0x0112], text = int(rng.integers(2, 9)), PngImagePlugin.PngInfo()
        text.add_itxt("XML:com.adobe.xmp", xmp)
        by_xmp = {"xmp": xmp.encode(), "pnginfo": text}
        frames = {"save_all": True, "append_images": [picture.rotate(180)]}
        ways = [{}, {"exif": exif}, by_xmp, {"exif": exif} | by_xmp, frames]
        ways += [
            {"progressive": True, "lossless": True},
            {"transparency": picture.getpixel((0, 0))},
        ]
        for options in ways:
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                picture.save(file := io.BytesIO(), kind, **options)
                yield file.getvalue(), options


@pytest.mark.parametrize("kind", [*SERVED, "TIFF", "PPM", "AVIF"])
def test_the_export_agrees_with_predict_or_refuses_as_documented(kind):
    rng, tried, wrong = np.random.default_rng(0), 0, []
    for mode in MODES:
        for encoded, options in encodings(kind, mode, rng):
            tried += 1
            is_clear_gif = kind == "GIF" and "transparency" in Image.open(io.BytesIO(encoded)).info
            is_animated = (
                kind != "MPO" and getattr(Image.open(io.BytesIO(encoded)), "n_frames", 1) > 1
            )
            if kind not in SERVED or is_clear_gif or is_animated:
                with pytest.raises(tf.errors.InvalidArgumentError):
                    TRACED(encoded)
            elif (difference := gap(encoded)) > 2:
                wrong.append((mode, [*options], int(difference)))
    assert tried > 10 and wrong == []


def test_bitmaps_and_orientations_that_pillow_does_not_write():
    rng = np.random.default_rng(0)
    for bits, height, masks in ((4, 5, ()), (8, -5, ()), (32, 5, (0xFF0000, 0xFF00, 0xFF))):
        extra = struct.pack("<3I", *masks) if masks else rng.bytes(4 << bits)
        info = struct.pack("<IiiHHI20x", 40, 7, height, 1, bits, 3 * bool(masks)) + extra
        assert gap(b"BM" + struct.pack("<8xI", 14 + len(info)) + info + rng.bytes(140)) == 0
    # The directory lies far into the EXIF block, and the orientation is a long.
    tiff = b"MM\0*" + struct.pack(">I9000xHHHIII", 9008, 1, 0x0112, 4, 1, 6, 0)
    Image.fromarray(IMAGES[0]).save(file := io.BytesIO(), "JPEG", exif=b"Exif\0\0" + tiff)
    assert gap(file.getvalue()) <= 2 and TRACED(file.getvalue()).shape[0] == 48


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_12_bit_png_is_read_in_the_models_range_or_refused_by_both(channels):
    values = np.dstack([IMAGES[0].astype("u2") * 16, np.full(GREY[0].shape, 65535, "u2")])
    encoded, settled = tf.io.encode_png(values[..., :channels]).numpy(), PixelRange(0, 4095)
    assert gap(encoded, lambda file: decode(file, settled), settled) <= 1
    np.testing.assert_allclose(
        files.decode(Path("image"), settled)[..., 0], IMAGES[0, ..., 0], atol=1
    )
    with pytest.raises(InputError, match="--pixel_range"):
        files.decode(Path("image"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="--pixel_range"):
        TRACED(encoded)


def write_deep(folder, values, suffix):
    for index, (image, label) in enumerate(zip(values, LABELS, strict=True)):
        Path(folder, str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"{folder}/{label}/{index:02}.{suffix}")
    return folder


@pytest.mark.parametrize(
    ("values", "high"),
    [(GREY.astype("u2") * 4, 1023), (GREY.astype("i4"), 255), (GREY.astype("f4") / 255, 1)],
    ids=["10 bits", "small integers", "floats"],
)
def test_the_range_of_files_is_settled_by_the_source(values, high):
    paths = read("source", write_deep("deep", values, "tif"), labeled=True).images
    settled = files.range_of_files(paths)
    assert settled == PixelRange(0, high)
    np.testing.assert_allclose(files.decode(paths[0], settled)[..., 0], GREY[0], atol=1)


def test_a_model_keeps_its_range_and_a_flag_sets_it():
    run = cidatf.train(
        write_deep("deep", GREY.astype("u2") * 16, "png"), "run", force=True, **SMALL
    )
    manifest = json.loads(Path("run/model/manifest.json").read_text())
    assert manifest["pixel_range"]["high"] == 4095
    Image.fromarray(GREY[0].astype("u2")).save("dim.png")
    signed = write_deep("signed", GREY.astype("i4") * 8 - 1000, "tif")
    for images, eight_bit, options in [
        ("deep", GREY, {}),
        ("dim.png", np.rint(GREY[:1] / 16.06).astype("u1"), {}),
        (signed, GREY, {"pixel_range": "-1000..1040"}),
    ]:
        answer, expected = cidatf.predict(run, images, **options), cidatf.predict(run, eight_bit)
        np.testing.assert_allclose(answer.probabilities, expected.probabilities, atol=0.02)
    for job in (lambda: cidatf.train(signed, "no", **SMALL), lambda: cidatf.predict(run, signed)):
        with pytest.raises(InputError, match=r"(?s)signed.*values run from -.*--pixel_range"):
            job()


def test_cached_features_follow_the_range():
    folder, model = write_deep("deep", GREY.astype("u2") * 16, "png"), FORMAT1 / "frozen"
    right, dark = (cidatf.predict(model, folder, pixel_range=f"0..{n}") for n in (4080, 65535))
    np.testing.assert_allclose(right.unknown, cidatf.predict(model, GREY).unknown, atol=1e-3)
    assert np.abs(right.unknown - dark.unknown).max() > 0.01
    with pytest.raises(InputError, match="--pixel_range"):
        cidatf.predict(model, folder)


def test_a_float_image_reads_alike_alone_and_in_a_batch():
    batch = np.concatenate([IMAGES[:1] // 2 + 128, IMAGES[1:]]) / 127.5 - 1
    model = cidatf.load(cidatf.train((batch, LABELS), "run", **SMALL), force=True)
    together = model.predict(batch).probabilities
    np.testing.assert_allclose(model.predict(batch[0]).probabilities, together[:1], atol=1e-4)
    unsettled = FORMAT1 / "twice"
    with pytest.raises(InputError, match=r"in -1\.\.1, but image 0 alone in 0\.\.1"):
        cidatf.predict(unsettled, batch)
    assert len(cidatf.predict(unsettled, batch, pixel_range="-1..1").labels) == 24


def test_each_whole_set_keeps_its_own_range():
    np.savez("unit.npz", x=IMAGES / 255, y=LABELS)
    for settled in (PixelRange(-1, 1), PixelRange(0, 255)):
        domain = read("target", "unit.npz@[:2]", labeled=False, pixel_range=settled)
        np.testing.assert_array_equal(domain.images, IMAGES[:2])


def test_labels_and_splits_of_array_files():
    pixels = np.zeros((32, 32, 3, 2), "u1")
    scipy.io.savemat("own.mat", {"X": pixels, "y": [[0], [10]]})
    assert list(read("source", "own.mat", labeled=True).labels) == ["0", "10"]
    np.savez("both.npz", x_train=IMAGES, y_train=LABELS, x_test=IMAGES[:3], y_test=LABELS[:3])
    assert len(read("source_test", "both.npz", labeled=True)) == 3


def test_a_keras_dataset_keeps_its_class_names_through_later_steps():
    write_textures("pets", IMAGES[:2], ["cat", "dog"])
    dataset = keras.utils.image_dataset_from_directory("pets", shuffle=False, verbose=False)
    for later in (dataset.prefetch(2), dataset.map(lambda x, y: (x / 255, y)).cache().prefetch(1)):
        assert list(read("source", later, labeled=True).labels) == ["cat", "dog"]


def test_huge_and_damaged_array_files_are_named():
    header = {"descr": "|u1", "fortran_order": False, "shape": (10**6, 999, 999, 3)}
    with zipfile.ZipFile("claim.npz", "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    with h5py.File("claim.h5", "w") as file:
        file.create_dataset("x", header["shape"], "u1", chunks=(1, 9, 9, 3))
    np.savez_compressed("torn.npz", x=IMAGES)
    whole = Path("torn.npz").read_bytes()
    Path("torn.npz").write_bytes(whole[:100] + bytes(200) + whole[300:])
    Path("torn.h5").write_bytes(Path("claim.h5").read_bytes()[:900])
    for name in ("claim.npz", "claim.h5", "torn.npz", "torn.h5"):
        cause = "bytes, and the limit is" if "claim" in name else ""
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read("source", name, labeled=False)
