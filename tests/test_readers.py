import bz2
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cidatf import InputError, Predictions
from cidatf.config.learning import CidaConfig
from cidatf.data import files
from cidatf.data.photos import distinct
from cidatf.data.preprocessing import Preprocessing
from cidatf.data.readers import read
from cidatf.learn.inputs.start import Start
from tests.support import ROOT, digits, write_folder


@pytest.fixture
def pets():
    for name in ("cat/a b.png", "cat/c,d.PNG", "dog/é.png"):
        Path("pets", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(Path("pets", name), "PNG")


def rows_of(data, **options):
    domain = read("source", data, labeled=True, **options)
    return [(Path(i).name, label) for i, label in zip(domain.ids, domain.labels, strict=True)]


PETS = [("a b.png", "cat"), ("c,d.PNG", "cat"), ("é.png", "dog")]


def test_folders_ignore_what_operating_systems_leave(pets):
    for junk in (".DS_Store", "cat/._a.png", "dog/Thumbs.db", "__MACOSX/cat/a.png"):
        Path("pets", junk).parent.mkdir(parents=True, exist_ok=True)
        Path("pets", junk).write_text("junk")
    assert rows_of("pets") == PETS
    assert read("target", "pets", labeled=False).labels is None


@pytest.mark.parametrize(
    "text",
    [
        "cat/a b.png cat\ncat/c,d.PNG cat\ndog/é.png dog\n",
        "cat/a b.png 7\ncat/c,d.PNG 7\ndog/é.png 3",
        'path,label\ncat/a b.png,cat\n"cat/c,d.PNG",cat\ndog/é.png,dog\n',
        "\ufeffA;\r\n\r\nLabel;PATH\r\ncat;cat\\a b.png\r\n;\r\ncat;cat/c,d.PNG\r\ndog;dog/é.png",
        "My list\ncat/a b.png\tcat\n\ncat/c,d.PNG\t cat \ndog/é.png\tdog\n",
        '"cat/a b.png", "cat"\n"cat/c,d.PNG", "cat"\n"dog/é.png", "dog"\n',
    ],
)
def test_lists_as_people_save_them(pets, text):
    Path("pets/list.txt").write_bytes(text.encode())
    assert rows_of("pets/list.txt") == PETS


def test_lists_take_a_root_and_class_names(pets):
    Path("list.txt").write_text("cat/a b.png 1\ndog/é.png 0\n")
    Path("names.txt").write_text("hound\ntiger\n")
    assert rows_of("list.txt@root=pets@names=names.txt") == [
        ("a b.png", "tiger"),
        ("é.png", "hound"),
    ]


@pytest.mark.parametrize("name", ["=1+1", "-1", "'=x", "a,b", 'say "hi"', "@home", "<script>"])
def test_predictions_read_back_with_their_class_names(pets, name):
    text = Predictions(["pets/cat/c,d.PNG"], (name,), np.ones((1, 1)), np.zeros(1), 0.5).to_csv()
    assert not re.search(r'(^|,)"?[=+@-]', text, re.MULTILINE)
    Path("labels.csv").write_text(text)
    assert rows_of("labels.csv") == [("c,d.PNG", name)]


def test_array_files_agree_whatever_their_layout_and_range():
    images, labels = digits("01", each=3)
    numbers = labels.astype(int)
    np.savez("keras.npz", x_train=images[..., 0], y_train=numbers, x_test=images[:1], y_test=[0])
    np.savez("torch.npz", images=images.transpose(0, 3, 1, 2) / 127.5 - 1, y=np.eye(2)[numbers])
    with h5py.File("flat.h5", "w") as file:
        file["train/data"], file["train/target"] = images.reshape(6, -1) / 255, numbers
    for name in ("keras.npz", "torch.npz", "flat.h5@train"):
        domain = read("source", name, labeled=True)
        np.testing.assert_array_equal(domain.images, images)
        assert list(domain.labels) == list(labels)
    assert len(read("test", "keras.npz", labeled=True)) == 1


@pytest.mark.parametrize(
    ("selector", "expected"),
    [("@train[2:4]", [2, 3]), ("@[:30%]", [0, 1, 2]), ("@train[-1:]", [9])],
)
def test_slices(selector, expected):
    np.savez("a@b.npz", x_train=np.zeros((10, 4, 4), np.uint8), y_train=np.arange(10))
    assert (
        read("source", f"a@b.npz{selector}", labeled=True).labels.astype(int).tolist() == expected
    )


def test_sampled_rotations_turn_images_counterclockwise_and_keep_labels():
    images, labels = digits("0123", each=5)
    np.savez("d.npz", x=images, y=np.arange(len(labels)))
    domain = read("source", "d.npz@sample=7@rotate=90:90", labeled=True)
    expected = np.rot90(images[domain.labels.astype(int)], axes=(1, 2))
    assert len(domain) == 7
    np.testing.assert_array_equal(np.stack(domain.images), expected)


def test_tf_data_batched_or_not():
    images, labels = digits("01", each=3)
    dataset = tf.data.Dataset.from_tensor_slices((images, labels.astype(str)))
    for data in (dataset, dataset.batch(4)):
        domain = read("source", data, labeled=True)
        np.testing.assert_array_equal(domain.images, images)
        assert list(domain.labels) == list(labels)
    with pytest.raises(InputError, match="never ends"):
        read("source", dataset.repeat(), labeled=True)


def test_tfds_gives_class_names(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    images, labels = digits("01", each=3)
    tfds.dataset_builders.store_as_tfds_dataset(
        name="two_digits",
        version="1.0.0",
        features=tfds.features.FeaturesDict(
            {
                "image": tfds.features.Image(shape=(28, 28, 1)),
                "label": tfds.features.ClassLabel(names=["zero", "one"]),
            }
        ),
        split_datasets={
            "train": tf.data.Dataset.from_tensor_slices(
                {"image": images, "label": labels.astype(np.int64)}
            )
        },
        data_dir=tmp_path,
        disable_shuffling=True,
        download_config=tfds.download.DownloadConfig(try_download_gcs=False),
    )
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    domain = read("source", "tfds:two_digits@train[2:4]", labeled=True)
    assert list(domain.labels) == ["zero", "one"]
    np.testing.assert_array_equal(domain.images, images[2:4])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("pets/cat", "has no label"),
        ("pets@[9:]", "leaves none of the 3"),
        ("pets@[1;2]", "cannot read '@"),
        ("missing.csv", "line 2: 'bird.png' does not exist"),
        ("unlabeled.csv", "line 1: .* has no label"),
        ("scores.csv", "line 2: .* has no label"),
        ("cased.csv", "'Cat' and 'cat' differ only by case"),
        ("cp1252.csv", "not UTF-8"),
        ("broken.npz", "cannot read 'broken.npz'"),
        ("keys.npz", "found 'pictures'"),
        ("range.npz", "expected pixels in"),
    ],
)
def test_bad_data_is_named(pets, data, message):
    Path("missing.csv").write_text("pets/dog/é.png,dog\nbird.png,bird\n")
    Path("unlabeled.csv").write_text("pets/dog/é.png\n")
    Path("scores.csv").write_text("path,confidence\npets/dog/é.png,0.9\n")
    Path("cased.csv").write_text("pets/dog/é.png,Cat\npets/dog/é.png,cat\n")
    Path("cp1252.csv").write_text("pets/dog/é.png,dog\n", encoding="cp1252")
    Path("broken.npz").write_text("text")
    np.savez("keys.npz", pictures=np.zeros((2, 4, 4)))
    np.savez("range.npz", x=np.full((2, 4, 4), np.nan))
    with pytest.raises(InputError, match=f"^--source: .*{message}"):
        read("source", data, labeled=True)


def test_image_modes_give_the_same_pixels():
    grey = digits("3", each=1)[0][0, ..., 0]
    Path("modes").mkdir()
    for mode in ("L", "RGB", "RGBA", "P", "CMYK"):
        Image.fromarray(grey).convert(mode).save(f"modes/{mode}.tiff")
    Image.fromarray(grey.astype(np.uint16) * 257).save("modes/16bit.png")
    ink_on_nothing = np.stack([np.zeros_like(grey), 255 - grey], axis=2)
    Image.fromarray(ink_on_nothing).save("modes/transparent.png")
    prepared = Preprocessing(28, 1).load(read("images", "modes", labeled=False).images)
    np.testing.assert_array_equal(prepared[..., 0], np.broadcast_to(grey, (7, 28, 28)))


def test_heic_avif_webp_and_a_wrong_extension():
    wide = Image.fromarray(digits("3", each=1)[0][0, ..., 0]).resize((96, 64)).convert("RGB")
    for name, kind in (("a.AVIF", "AVIF"), ("b.webp", "WEBP"), ("c.jpg", "PNG")):
        wide.save(name, kind, quality=100)
        assert np.abs(files.decode(Path(name)) - np.asarray(wide, int)).mean() < 2
    # Nothing here writes HEIC, so this is a stored picture of a ramp from left to right.
    ramp = files.decode(ROOT / "tests" / "fixtures" / "ramp.heic")
    assert ramp.shape == (64, 96, 3) and np.abs(ramp - 2 * np.arange(96)[:, None]).mean() < 2


def test_the_digit_sets_own_formats():
    colour = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
    grey, labels = colour[..., :1], np.array([0, 9, 3, 1])
    column, one_hot = labels[:, None], np.eye(10)[labels]
    cell = np.empty((2, 2), object)
    cell[0, 0], cell[0, 1] = grey.transpose(0, 3, 1, 2) / 255, column
    cell[1, 0], cell[1, 1] = cell[0, 0][:2], column[:2]
    layouts = {
        "svhn": ({"X": np.moveaxis(colour, 0, 3), "y": np.where(column, column, 10)}, colour),
        "mnist": (
            {"train_32": grey[..., 0], "train_28": grey[:, 4:], "label_train": one_hot},
            grey,
        ),
        "mnistm": ({"train": colour, "test": colour[:2], "label_train": one_hot}, colour),
        "syn": ({"train_data": colour, "train_label": labels}, colour),
        "usps": ({"dataset": cell}, grey),
    }
    for name, (arrays, _) in layouts.items():
        scipy.io.savemat(f"{name}.mat", arrays)
    lines = (
        f"{label + 1} " + " ".join(f"{i}:{v / 127.5 - 1:.6f}" for i, v in enumerate(image.flat, 1))
        for image, label in zip(grey, labels, strict=True)
    )
    Path("usps.bz2").write_bytes(bz2.compress("\n".join(lines).encode()))
    expected = {f"{name}.mat": images for name, (_, images) in layouts.items()}
    for file, images in (expected | {"usps.bz2": grey}).items():
        domain = read("source", file, labeled=True)
        np.testing.assert_array_equal(domain.images, images, file)
        assert domain.labels.tolist() == ["0", "9", "3", "1"]
    assert len(read("test", "usps.mat", labeled=True)) == 2


def test_offices_images_level_and_other_spellings(pets):
    Path("office").mkdir()
    Path("pets").rename("office/images")
    assert rows_of("office") == rows_of("office/images") == PETS
    assert {label for _, label in rows_of("office", renames={"dog": "cat"})} == {"cat"}


def test_parts_share_no_image():
    np.save("x.npy", np.zeros((50, 4, 4), np.uint8))
    seen, held, other = (
        set(read("test", f"x.npy@part={part}", labeled=False, seed=seed).ids)
        for part, seed in (("0:70", 1), ("70:100", 1), ("70:100", 2))
    )
    assert (len(seen), len(held), len(seen | held)) == (35, 15, 50)
    assert held != other


def test_a_huge_image_is_refused_before_it_is_decoded():
    Image.new("1", (9000, 9000)).save("huge.png")
    with pytest.raises(InputError, match="more than 64,000,000 pixels"):
        files.decode(Path("huge.png"))


def test_size_and_channels_follow_the_source():
    colour = (np.random.default_rng(0).integers(256, size=(2, 50, 40, 3), dtype=np.uint8), "ab")
    for data, expected in ((digits("01", each=2), (28, 28, 1)), (colour, (40, 40, 3))):
        config = CidaConfig(source=write_folder(f"f{expected[0]}", data), output_dir="run")
        assert Start.read(config, "cida").architecture.preprocessing.shape == expected


@given(st.lists(st.integers(0, 255), min_size=1, max_size=30), st.randoms())
def test_distinct_images_do_not_depend_on_order(values, random):
    images = np.array(values, np.uint8)[:, None, None, None] * np.ones((1, 2, 2, 1), np.uint8)
    rows, places = distinct(images)
    np.testing.assert_array_equal(images[rows][places], images)
    assert len(rows) == len(set(values))
    shuffled = images[random.sample(range(len(values)), len(values))]
    np.testing.assert_array_equal(shuffled[distinct(shuffled)[0]], images[rows])


def test_thinning_keeps_a_share_of_the_named_classes_and_hands_on_no_label():
    np.savez("d.npz", x=np.zeros((900, 4, 4), "u1"), y=np.arange(900) % 3)
    labeled = read("target", "d.npz@thin=0:0+1:20", labeled=True)
    counts = [np.sum(labeled.labels == name) for name in "012"]
    assert counts[0] == 0 and 35 < counts[1] < 85 and counts[2] == 300
    unlabeled = read("target", "d.npz@thin=0:0+1:20", labeled=False)
    assert unlabeled.labels is None and list(unlabeled.ids) == list(labeled.ids)
