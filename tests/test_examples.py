"""The example store: what it keeps, what teaches, and what it survives."""

import dataclasses
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import apps.cida
import apps.edit
import cidatf
from cidatf.examples import store as stores
from cidatf.examples.labels import UNCLEAR, renamed
from cidatf.examples.store import EXAM, TEACH, ExampleStore, NewImage
from cidatf.learn.cida import tuned
from cidatf.learn.upgrade import CIDA
from cidatf.recipes import STORE
from tests.support import rows_of, true_label, write_folder, write_rows
from tests.textures import backbone, textures

SERVED, EXAMPLES = "savedmodels/base", Path("examples/base")
LEARN = {"effort": 0.02, "quiet": True, "report": False, "cache_dir": "cache"}
pytestmark = pytest.mark.usefixtures("light_exports")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A project with a model of three textures in service."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("project"))
        backbone().save("own.keras")
        write_folder("plant", textures(range(3), 20))
        cidatf.train("plant", "runs/base", backbone="own.keras", **LEARN)
        shutil.rmtree("plant")
    write_folder(folder / "june", textures(range(3), 20, seed=1, style=1))
    write_folder(folder / "july", textures(range(3), 20, seed=2, style=2))
    return folder


@pytest.fixture
def project(first):
    """A copy, so every test also shows that a project can be moved."""
    shutil.copytree(first, ".", dirs_exist_ok=True)


@pytest.fixture
def seen(monkeypatch):
    """What each upgrade's learner is given."""
    targets = []

    def watching(parent, target, recipe, session):
        targets.append(target)
        return tuned.upgrade(parent, target, recipe, session)

    monkeypatch.setitem(CIDA, "tuned", watching)
    return targets


def upgrade(name, model=SERVED, **options):
    return cidatf.upgrade(model, output_dir=f"runs/{name}", **LEARN | options)


def query(text, folder=EXAMPLES):
    database = sqlite3.connect(folder / "index.sqlite")
    try:
        return database.execute(text).fetchall()
    finally:
        database.close()


def counts(role):
    return dict(query(f"SELECT domain, count(*) FROM images WHERE role = '{role}' GROUP BY 1"))


def sheet(name, images, label=true_label, **options):
    picks = cidatf.review(SERVED, images, f"runs/{name}", quiet=True, cache_dir="cache", **options)
    return write_rows(f"{name}.csv", [row | {"label": label(row)} for row in rows_of(picks)])


def typed(target):
    """The labels of earlier domains that teach, less the source's 54."""
    return int(np.sum(target.stored.labels >= 0)) - 54


def test_a_first_run_says_where_it_keeps_its_images_and_ships_none(capsys):
    write_folder("plant/train", textures(range(2), 10))
    flags = ["--source=plant/train", "--output_dir=runs/base", "--effort=0.01", "--noreport"]
    assert apps.cida.main([*flags, "--image_size=16", "--force"]) == 0
    assert f"kept in {EXAMPLES}" in capsys.readouterr().out
    assert counts(TEACH) == {"plant": 18} and counts(EXAM) == {"plant": 2}
    files = [*EXAMPLES.glob("images/*.png")]
    assert len(files) == 20 and Image.open(files[0]).size == (16, 16)
    cidatf.follow(SERVED, targets=[textures(range(2), 9)[0]], output_dir="runs/f2l", **LEARN)
    folders = ("runs/base/model", "runs/f2l/model", "savedmodels")
    shipped = [file.name for folder in folders for file in Path(folder).rglob("*")]
    assert not [name for name in shipped if name.endswith(".png") or name == "memory.npz"]


def test_one_flag_keeps_none_in_a_run_and_its_descendants(project):
    before = query("SELECT * FROM images")
    run = upgrade("june", target="june", keep_examples=False, force=True)
    upgrade("july", run, target="july")
    assert query("SELECT * FROM images") == before
    assert "could not be checked" in " ".join(run.metrics["verdict"]["notes"])


def test_every_label_and_a_sample_of_each_domain_teach_later_runs(project, seen):
    run = upgrade("june", target="june", shots=sheet("labels", "june", budget=6), force=True)
    assert counts(TEACH)["june"] + counts(EXAM)["june"] == 60
    assert len(seen[0].images) == counts(TEACH)["june"] and not run.metrics["verdict"]["notes"]
    shutil.rmtree("june")
    run = upgrade("july", target="july")
    assert typed(seen[1]) == 6 and len(seen[1].stored.labels) == 54 + counts(TEACH)["june"]
    assert any("on 'june'" in each["claim"] for each in run.metrics["service"]["claims"])


def test_the_exam_never_teaches(project, seen):
    upgrade("june", target="june", force=True)
    audit = sheet("audit", "july", audit=True, budget=12)
    cidatf.evaluate(SERVED, audit, quiet=True, cache_dir="cache")
    assert counts(EXAM)["july"] == 12
    run = upgrade("all", target="june,july", shots=["june", "july"], force=True)
    assert "in the exam" in " ".join(run.metrics["warnings"])
    taught = counts(TEACH)["june"] + counts(TEACH)["july"]
    assert len(seen[1].images) == len(seen[1].shot_rows) == taught < 120 - 12


def test_a_part_of_a_test_joins_the_exam_and_changes_no_weight(project):
    test = textures(range(3), 20, seed=5, style=1)
    keys = []
    for name, labels in (("true", test[1]), ("wrong", np.roll(test[1], 7))):
        run = upgrade(name, target="june", test=(test[0], labels), export=False, force=True)
        keys.append(run.metrics["service"]["key"])
    labeled = query("SELECT count(DISTINCT image) FROM labels")[0][0] - 60
    assert keys[0] == keys[1] and 15 < labeled < 45


def test_a_later_label_replaces_an_earlier_one_until_its_sheet_is_withdrawn(project, seen):
    right = sheet("right", "june", budget=6)
    wrong = write_rows("wrong.csv", [row | {"label": "2"} for row in rows_of(right)])
    for name, labels in (("right", right), ("wrong", wrong)):
        upgrade(name, target="june", shots=labels, force=True)
    upgrade("later", target="june", export=False)
    assert seen[-1].shot_labels.tolist() == [2] * 6
    shutil.rmtree("june")
    assert apps.edit.main([f"--model={SERVED}", "--withdraw=wrong.csv"]) == 0
    upgrade("july", target="july", export=False)
    stored = seen[-1].stored
    labels = np.bincount(stored.labels[stored.labels >= 0]) - 18
    truth = [true_label(row) for row in rows_of(right)]
    # Its labels of the class 2 were those of the other sheet too, and go with it.
    assert labels.tolist() == [truth.count("0"), truth.count("1"), 0]
    with pytest.raises(cidatf.InputError, match="holds no labels from"):
        cidatf.edit(SERVED, withdraw="wrong.csv")


def test_the_shots_of_a_run_that_was_rolled_back_wait_to_be_given_again(project, seen):
    labels = sheet("labels", "june", budget=6)
    upgrade("june", target="june", shots=labels, force=True)
    cidatf.rollback(SERVED, quiet=True)
    upgrade("july", target="july", export=False)
    # Nor do the images that only that model has learnt teach.
    assert len(seen[-1].stored.labels) == 54
    upgrade("again", target="june", shots=labels, seed=1, export=False, force=True)
    upgrade("july2", target="july", export=False)
    assert typed(seen[-1]) == 6


def test_the_shots_of_a_failed_run_teach_no_other(project, seen):
    swapped = sheet("bad", "june", lambda row: str((int(true_label(row)) + 1) % 3), budget=40)
    run = upgrade("bad", target="june", shots=swapped, test=textures(range(3), 20, 5, 1))
    assert run.verdict == "failed"
    upgrade("june", target="june", export=False)
    assert len(seen[-1].shot_rows) == 0
    assert query("SELECT verdict FROM batches WHERE kind = 'shots'") == [("failed",)]


def test_the_labels_of_a_comparison_teach_the_next_run(project, seen):
    shots = textures([3], 2, seed=4, style=1)
    write_folder("june", textures([3], 15, seed=3, style=1))
    first = upgrade("first", target="june", shots=shots, force=True)
    cidatf.rollback(SERVED, quiet=True)
    run = upgrade("june", first, target="june", shots=shots)
    assert run.held
    rows = [row | {"label": true_label(row)} for row in rows_of("runs/june/compare.csv")]
    cidatf.promote(run, write_rows("compare.csv", rows), quiet=True, cache_dir="cache")
    upgrade("again", run, target="june", export=False, force=True)
    in_exam = query(
        "SELECT count(*) FROM labels JOIN images ON digest = image "
        "WHERE role = 'exam' AND domain = 'june'"
    )[0][0]
    assert len(seen[-1].shot_rows) == 2 + len(rows) - in_exam > 4


def test_labels_follow_an_edit_and_its_rollback(project, seen):
    cidatf.edit(SERVED, "runs/swap", rename="0=1,1=0", retire="2", quiet=True)
    upgrade("june", target="june", export=False)
    cidatf.rollback(SERVED, quiet=True)
    upgrade("back", target="june", export=False)
    edited, back = (target.stored for target in seen)
    # Positions stay, so the image that was a "0" is still of the first class.
    assert np.bincount(back.labels).tolist() == [18] * 3
    assert np.array_equal(edited.labels, back.labels[back.labels < 2])


NAMES = st.sampled_from("abcd")


@given(st.permutations("abcd"), NAMES)
def test_a_rename_that_the_model_never_had_is_undone(names, name):
    edit = ("key", dict(zip("abcd", names, strict=True)))
    assert renamed(renamed(name, [], [edit]), [edit], []) == name


def test_a_label_is_unclear_after_a_split_or_an_undone_merge():
    assert renamed("cup", [], [("key", {"cup": UNCLEAR})]) == UNCLEAR
    assert renamed("dish", [("key", {"cup": "dish", "mug": "dish"})], []) == UNCLEAR
    assert renamed("cup", [], [("key", {"cup": None})]) is None


def test_a_domain_is_retired_or_deleted_and_so_is_a_class(project, seen):
    upgrade("june", target="june", force=True)
    upgrade("week", target="july", domain="june", force=True)
    assert set(counts(TEACH)) == {"plant", "june"}
    cidatf.edit(SERVED, retire_domain="june", quiet=True)
    rows = {row["name"]: row for row in cidatf.inspect(SERVED)["examples"]["domains"]}
    assert rows["june"]["retired"] and [rows["plant"][n] for n in ("teach", "exam")] == [54, 6]
    upgrade("next", target=textures(range(3), 5, seed=9)[0], export=False)
    assert len(seen[-1].stored.labels) == 54
    with pytest.raises(cidatf.InputError, match="no domain 'juen'; there are 'plant', 'june'"):
        cidatf.edit(SERVED, delete_domain="june,juen")
    assert "june" in counts(TEACH)
    cidatf.edit(SERVED, delete_domain="june", delete_class="1", quiet=True, cache_dir="cache")
    assert "june" not in counts(TEACH) and counts(TEACH)["plant"] == 36
    assert len([*EXAMPLES.glob("images/*")]) == query("SELECT count(*) FROM images")[0][0]


def test_a_model_without_its_store_goes_on_and_an_earlier_test_starts_one(project, seen):
    shutil.rmtree("examples")
    run = upgrade("june", target="june", export=False)
    assert seen[0].stored is None and "could not be checked" in run.metrics["verdict"]["notes"][0]
    write_folder("plant", textures(range(3), 8, seed=7))
    upgrade("checked", target="june", source_test="plant", export=False)
    run = upgrade("july", target="july", export=False)
    assert counts(EXAM)["plant"] == 24 and "earlier" in run.metrics["verdict"]["checks"]


def test_the_store_keeps_out_of_other_peoples_folders(project):
    shutil.rmtree("examples")
    EXAMPLES.mkdir(parents=True)
    (EXAMPLES / "notes.txt").write_text("mine")
    for place in (EXAMPLES, f"{SERVED}/examples"):
        with pytest.raises(cidatf.InputError, match="--examples_dir"):
            upgrade("refused", target="june", examples_dir=place)
    upgrade("june", target="june", export=False)
    assert [file.name for file in EXAMPLES.iterdir()] == ["notes.txt"]
    assert len([*Path("examples").glob("base-*/index.sqlite")]) == 1


def test_a_store_of_ones_own_choice_is_found_again(project, seen):
    shutil.move(EXAMPLES, "elsewhere")
    upgrade("june", target="june", examples_dir="elsewhere", force=True)
    shutil.rmtree("runs")
    upgrade("july", target="july")
    assert not EXAMPLES.exists() and len(np.unique(seen[-1].stored.domains)) == 2


def add(store, domain, count, rng):
    ranks, pixels = rng.random(count), rng.integers(256, size=(count, 4, 4, 1), dtype=np.uint8)
    roles = np.where(ranks < STORE.exam_share, EXAM, TEACH).tolist()
    with store.opened("lineage") as contents:
        images = zip(pixels, roles, ranks, strict=True)
        contents.add_images([NewImage(p, domain, role, rank, "") for p, role, rank in images])
        contents.trim()


@pytest.mark.parametrize("name", ["week {}", "one site"])
def test_it_has_stopped_growing_after_200_batches(name, monkeypatch):
    monkeypatch.setattr(
        stores, "STORE", dataclasses.replace(STORE, most_a_domain=30, most_in_all=150)
    )
    store, rng, sizes = ExampleStore(Path("store")), np.random.default_rng(0), []
    for week in range(200):
        add(store, name.format(week), 10, rng)
        sizes.append(len([*store.path.glob("images/*")]))
    assert sizes[150] == sizes[-1] == (300 if "{" in name else 60)


def test_it_survives_two_runs_at_once_and_one_that_breaks_off():
    store = ExampleStore(Path("store"))
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(lambda n: add(store, f"site {n}", 20, np.random.default_rng(n)), range(4))]
    with pytest.raises(KeyboardInterrupt), store.opened("lineage") as contents:
        contents.add_images([NewImage(np.zeros((4, 4, 1), np.uint8), "cut", TEACH, 0.5, "")])
        contents.delete_images([*contents.images()][:30])
        raise KeyboardInterrupt
    add(store, "later", 5, np.random.default_rng(9))
    listed = {digest for (digest,) in query("SELECT digest FROM images", store.path)}
    assert len(listed) == 85 and listed == {file.stem for file in store.path.glob("images/*")}


def test_a_damaged_example_costs_only_itself(project, seen):
    ((digest,),) = query("SELECT digest FROM images WHERE role = 'teach' LIMIT 1")
    (EXAMPLES / f"images/{digest}.png").write_bytes(b"")
    run = upgrade("june", target="june")
    assert len(seen[0].stored.labels) == 53 and digest in run.metrics["warnings"][0]


def test_a_test_that_is_withdrawn_can_teach(project, seen):
    cidatf.evaluate(SERVED, "june", quiet=True, cache_dir="cache")
    assert counts(EXAM)["june"] > 15
    cidatf.edit(SERVED, withdraw="june", quiet=True)
    upgrade("june", shots="june", export=False)
    assert len(seen[0].shot_rows) == 60


def test_a_finetuned_backbone_keeps_out_of_its_exam(project, seen):
    options = {"backbone": "own.keras", "finetune": True, "export": False, "force": True}
    cidatf.upgrade(source="july", target="june", output_dir="runs/tuned", **options, **LEARN)
    ((exam,),) = query(
        "SELECT count(*) FROM images WHERE role = 'exam' AND domain = 'june'",
        Path("examples/tuned"),
    )
    assert exam and len(seen[0].images) == 60 - exam


def test_the_store_is_not_put_among_the_images_that_are_read(project):
    shutil.rmtree("examples")
    shutil.move("june", "examples")
    with pytest.raises(cidatf.InputError, match="would lie in 'examples'"):
        upgrade("june", target="examples")
