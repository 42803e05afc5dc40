"""Wrong labels, copies, and images that show one thing."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cidatf
from cidatf.checks.estimates import Sample, wilson
from cidatf.data.domain import Domain, objects
from cidatf.data.groups import groups_of
from cidatf.data.photos import is_marked, marks_of
from cidatf.data.readers import read
from cidatf.learn.inputs.source import Source
from cidatf.model.folder import ModelFolder
from tests.support import QUICK, digits, rows_of, true_label, write_rows
from tests.textures import mottled, textures, write_textures


def test_a_check_lists_flipped_labels_and_copies_first_and_its_sheet_is_the_whole_set(photo_base):
    images, labels = mottled(textures(range(4), 25, seed=1))
    flipped = np.arange(3, 100, 10)
    given = labels.copy()
    given[flipped] = (labels[flipped] + 1) % 4
    paths = write_textures("set", images, given)
    shutil.copy(paths[0], "set/2/twin.jpg")
    Image.open(paths[50]).save("set/2/again.png")
    rows = rows_of(cidatf.review(photo_base, "set", "check", check=True, quiet=True))
    names = [Path(row["path"]).name for row in rows]
    assert len(rows) == 102 and names[:2] == ["twin.jpg", "000.jpg"]
    assert {paths[n].name for n in flipped} == set(names[2:12])
    assert any("a near copy of 050.jpg" in r["drawn_from"] for r in rows if "again" in r["path"])
    assert all(row["label"] == true_label(row) for row in rows)
    own = QUICK | {"backbone": photo_base.parent / "own.keras"}
    with pytest.raises(cidatf.InputError, match=r"000\.jpg' and .*twin\.jpg' are one image in two"):
        cidatf.train("set", "refused", **own)
    mended = write_rows("mended.csv", [row | {"label": row["guess"]} for row in rows], ";")
    assert cidatf.train(mended, "run", **own).metrics["source"]["held_out_accuracy"] == 1


def test_files_that_were_trained_on_are_no_test_when_saved_anew(photo_base):
    images, labels = mottled(textures(range(4), 24, seed=1))
    paths = write_textures("set", images[::2], labels[::2])
    options = QUICK | {"backbone": photo_base.parent / "own.keras"}
    run = cidatf.train("set", "run", **options)
    learnt = set(cidatf.evaluate(run, "set", quiet=True)["shots_among_images"])
    write_textures("test", images[1::2], labels[1::2])
    for path in paths:
        Image.open(path).save(f"test/{path.parent.name}/anew{path.name}", quality=90)
    left_out = cidatf.evaluate(run, "test", quiet=True)["shots_among_images"]
    originals = {name.replace("test", "set").replace("anew", "") for name in left_out}
    assert all("anew" in name for name in left_out) and originals <= learnt
    assert len(left_out) > 0.9 * len(learnt) > 20


def test_parts_under_a_fixed_camera_are_no_copies_of_a_shot():
    scene = mottled(textures([0], 1))[0].astype(int)
    parts = np.clip(
        scene + np.random.default_rng(0).integers(-3, 4, (20, *scene.shape[1:])), 0, 255
    )
    images = read(
        "test", write_textures("set", parts.astype("u1"), np.zeros(20, int)), labeled=False
    )
    marks = marks_of(images.take(slice(1)))
    assert is_marked(images, marks).tolist() == [True] + [False] * 19


def listed(header="path,label,group", line="{path},{label},{group}"):
    paths = write_textures("set", *textures(range(2), 40))
    rows = (
        line.format(path=path, label=path.parent.name, group=f"{'pP'[n % 2]}art {n // 4}")
        for n, path in enumerate(paths)
    )
    Path("list.csv").write_text("\n".join([header, *rows]))
    return "list.csv"


@pytest.mark.parametrize(
    "form",
    [
        (),
        ("Group ID;File;grade", "{group};{path};{label}"),
        ("x\n\npath\tGROUP\tclass", "{path}\t{group}\t{label}"),
    ],
)
def test_a_group_stays_on_one_side_of_every_split(form, photo_base):
    name = listed(*form)
    parts = [read("test", f"{name}@part={part}", labeled=True) for part in ("0:70", "70:100")]
    assert [len(part) for part in parts] == [56, 24] and not {*parts[0].groups} & {*parts[1].groups}
    architecture = ModelFolder(photo_base).architecture
    whole = read("source", name, labeled=True)
    prepared = architecture.preprocessing.load(whole.images)
    source = Source.of(
        Domain("", prepared, whole.ids, whole.labels, groups=whole.groups), architecture, 0
    )
    assert len(source.held_out) == 8 and not {*source.train.groups} & {*source.held_out.groups}


def test_a_lone_column_named_group_holds_the_labels():
    domain = read("source", listed("path,group", "{path},{label}"), labeled=True)
    assert domain.class_names() == ["0", "1"] and domain.groups is None


def test_a_group_that_was_trained_on_is_no_test(photo_base, capsys):
    rows = rows_of(listed())
    shots = write_rows("./shots.csv", [rows[0], rows[40]])
    run = cidatf.upgrade(photo_base, shots=shots, output_dir="run", **QUICK)
    scores = cidatf.evaluate(run, "list.csv", quiet=True)
    assert scores["images"] <= 72 and "share a group" in capsys.readouterr().err
    assert {rows[n]["path"] for n in (1, 2, 3, 41)} <= set(scores["shots_among_images"])


def test_near_copies_are_grouped_and_similar_digits_are_not():
    images, labels = digits("01", each=100)
    noisy = np.clip(images[:20] + np.random.default_rng(0).normal(0, 2, images[:20].shape), 0, 255)
    whole = np.concatenate([images, noisy.astype(np.uint8)])
    groups = groups_of(Domain("", whole, objects(whole), objects([*labels, *labels[:20]])))
    assert np.array_equal(groups[200:], groups[:20]) and groups.max() >= 190


def test_an_interval_counts_the_images_of_a_group_once():
    right = (np.arange(40) < 30).repeat(5)
    found = Sample.plain(200).clustered(np.arange(200) // 5).share(right)
    assert found == pytest.approx(wilson(0.75, 40))
